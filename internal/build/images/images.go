// Package images resolves a source's container images to a tag and a digest. It only
// lists tags and asks for a manifest's headers, which registries do not count as pulls.
// Only Verify reads manifests: those of signatures.
//
// An error that retrying cannot mend is a problem.Problem.
package images

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/oci"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const (
	// tagsPerPage is the most that every large registry accepts. Some give 100 unless asked.
	tagsPerPage = 1000
	listedTags  = 5
)

var errNotRepository = permanent("this is not a repository", "write it as registry.example.com/acme/web")

// URL returns what an image's credential must cover.
func URL(image source.Image) string { return "oci://" + imageref.FullRepository(image.Repository) }

// Resolve returns each image with its tag and digest as they are now, ordered by name.
// It asks for one at a time, and no more after a failure.
func Resolve(ctx context.Context, wanted []source.Image, creds credential.Lookup) ([]source.Image, error) {
	var resolved []source.Image
	for _, image := range wanted {
		found, err := resolve(ctx, image, creds)
		if err != nil {
			return nil, about(image, err)
		}
		resolved = append(resolved, found)
	}
	slices.SortFunc(resolved, func(a, b source.Image) int { return cmp.Compare(a.Name, b.Name) })
	return resolved, nil
}

// Verify tells a verifier of each resolved image, by its digest.
func Verify(ctx context.Context, resolved []source.Image, creds credential.Lookup, verifier *signature.Verifier) error {
	for _, image := range resolved {
		err := verifier.Artifact(signature.Image, image.Repository+":"+image.Tag, image.Digest, func() (signature.Cosigned, error) {
			repo, err := oci.Open(ctx, imageref.FullRepository(image.Repository), creds)
			if err != nil {
				return signature.Cosigned{}, errNotRepository
			}
			return oci.Signatures(ctx, repo, image.Digest)
		})
		if err != nil {
			return about(image, err)
		}
	}
	return nil
}

func about(image source.Image, err error) error {
	return outbound.About(fmt.Sprintf("image %s (%s)", image.Name, URL(image)), err)
}

func resolve(ctx context.Context, image source.Image, creds credential.Lookup) (source.Image, error) {
	if image.Digest != "" {
		return image, nil
	}
	repo, err := oci.Open(ctx, imageref.FullRepository(image.Repository), creds)
	if err != nil {
		return image, errNotRepository
	}
	if image.Semver != "" {
		repo.TagListPageSize = tagsPerPage
		tags, err := oci.Tags(ctx, repo)
		if err != nil {
			return image, oci.Explain(err, permanent("the registry has no such repository", "check its name and, if it is private, the credential"))
		}
		if image.Tag, err = highest(tags, image.Semver); err != nil {
			return image, err
		}
	}
	manifest, err := repo.Resolve(ctx, image.Tag)
	if err != nil {
		return image, oci.Explain(err, permanent("the registry has no tag "+image.Tag, "push the image first, or check the repository and the tag"))
	}
	image.Semver, image.Digest = "", manifest.Digest.String()
	return image, nil
}

// highest returns the tag with the highest version in a range, in whatever order the tags come.
func highest(tags []string, wanted string) (string, error) {
	constraint, err := semver.NewConstraint(wanted)
	if err != nil {
		return "", permanent(fmt.Sprintf("%q is not a version range", wanted), "write one such as ~1.2 or >=1.0.0 <2.0.0")
	}
	type candidate struct {
		tag     string
		version *semver.Version
	}
	var candidates []candidate
	for _, tag := range tags {
		// Strictly, or a tag such as 20260101 would be the highest version.
		if version, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); err == nil {
			candidates = append(candidates, candidate{tag, version})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(b.version.Compare(a.version), cmp.Compare(a.tag, b.tag)) })
	var newest []string
	for _, c := range candidates {
		if constraint.Check(c.version) {
			return c.tag, nil
		}
		if len(newest) < listedTags {
			newest = append(newest, c.tag)
		}
	}
	fix := "the newest are " + strings.Join(newest, ", ")
	if len(newest) == 0 {
		fix = "tag the image with a version such as 1.2.3, or follow one tag with tag"
	}
	return "", permanent(fmt.Sprintf("no tag matches %q", wanted), fix)
}

func permanent(message, fix string) error {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}
