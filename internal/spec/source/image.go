package source

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway-cd/slipway/internal/base/imageref"
)

// defaultImageInterval is longer than Git's, since registries count requests.
const defaultImageInterval = time.Minute

var (
	// imageName is what a template can write after a dot.
	imageName   = regexp.MustCompile(`^[a-zA-Z]\w{0,62}$`)
	imageTag    = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	imageDigest = regexp.MustCompile(`^(sha256:[a-f0-9]{64}|sha512:[a-f0-9]{128})$`)
	// fullRepository is the grammar of the OCI distribution specification, after a host.
	fullRepository = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)+$`)
)

// Image is a container image that a source deploys. It has Semver or Tag.
// A resolved one, as a revision holds it, has Tag and Digest.
type Image struct {
	// Name is what values call the image: a letter, then letters, digits and `_`.
	Name string `json:"name"`
	// Repository is the image with no tag, such as `registry.example.com/acme/web`. Two images cannot have the same one.
	Repository string `json:"repository"`
	// Semver is a range of versions, in which the highest tag wins. Only tags such as `1.4.2` and `v1.4.2` count. A tag
	// with a suffix counts only if the range has one, as `^1.4.0-0` does.
	Semver string `json:"semver,omitempty"`
	// Tag takes the place of Semver. When the tag moves, its new digest rolls out.
	Tag string `json:"tag,omitempty"`
	// Digest fixes what Tag means, so that no registry is asked.
	Digest string `json:"digest,omitempty"`
}

// Version is tag@digest, or as much of that as is known, or the range.
func (i Image) Version() string {
	if i.Digest == "" {
		return cmp.Or(i.Tag, i.Semver)
	}
	return i.Tag + "@" + i.Digest
}

// Ref is repository:version. That of a resolved image is what a container names.
func (i Image) Ref() string { return i.Repository + ":" + i.Version() }

// ParseImage reads NAME=REPOSITORY:TAG, with an optional @DIGEST, or with a range that could not be a tag.
// Its error quotes nothing, since a password may have been put before the host.
func ParseImage(text string) (Image, error) {
	name, ref, _ := strings.Cut(text, "=")
	image := Image{Name: name}
	image.Repository, image.Tag, image.Digest = imageref.Split(ref)
	if image.Tag == "" {
		return Image{}, errors.New("write NAME=REPOSITORY:TAG or NAME=REPOSITORY:TAG@DIGEST, as in web=registry.example.com/web:1.4.0")
	}
	if _, err := semver.NewConstraint(image.Tag); err == nil && !imageTag.MatchString(image.Tag) {
		image.Semver, image.Tag = image.Tag, ""
	}
	var f faults
	image.validate(&f, "")
	return image, errors.Join(f...)
}

// WithImages returns the spec with each of the images in place of the one of its name, or added.
func (s Spec) WithImages(images []Image) Spec {
	s.Images = slices.Clone(s.Images)
	for _, image := range images {
		if at := slices.IndexFunc(s.Images, func(i Image) bool { return i.Name == image.Name }); at >= 0 {
			s.Images[at] = image
		} else {
			s.Images = append(s.Images, image)
		}
	}
	return s
}

// ImageInterval returns how often a poll asks the registries of the source's images.
func (s Spec) ImageInterval() time.Duration {
	return cmp.Or(s.PollingInterval.Std(), defaultImageInterval)
}

// ValidateImages reports every field of a source's images that is wrong, a line each.
func ValidateImages(images []Image) error {
	var f faults
	for n, image := range images {
		prefix := fmt.Sprintf("images[%d].", n)
		image.validate(&f, prefix)
		for earlier, other := range images[:n] {
			switch {
			case other.Name == image.Name:
				f.add(prefix+"name", "images[%d] has the same name: rename one", earlier)
			case imageref.FullRepository(other.Repository) == imageref.FullRepository(image.Repository):
				f.add(prefix+"repository", "images[%d] has the same repository, so a manifest could mean either: keep one", earlier)
			}
		}
	}
	return errors.Join(f...)
}

func (i Image) validate(f *faults, prefix string) {
	if !imageName.MatchString(i.Name) {
		f.add(prefix+"name", "start it with a letter, and use only letters, digits and _, so that ${ .Images.NAME } can read it")
	}
	if !fullRepository.MatchString(imageref.FullRepository(i.Repository)) {
		f.add(prefix+"repository", "write it as registry.example.com/acme/web, in lower case, with no scheme, login or tag")
	}
	switch {
	case (i.Semver == "") == (i.Tag == ""):
		f.add(prefix+"tag", "give exactly one of semver and tag")
	case i.Semver != "":
		if _, err := semver.NewConstraint(i.Semver); err != nil {
			f.add(prefix+"semver", "this is not a version range: write one such as ~1.2 or >=1.0.0 <2.0.0")
		}
	case !imageTag.MatchString(i.Tag):
		f.add(prefix+"tag", "a tag has up to 128 letters, digits, dots, dashes and _")
	}
	switch {
	case i.Digest == "":
	case !imageDigest.MatchString(i.Digest):
		f.add(prefix+"digest", "write it as sha256: and 64 hexadecimal digits")
	case i.Semver != "":
		f.add(prefix+"digest", "a range cannot have a digest: give its tag")
	}
}
