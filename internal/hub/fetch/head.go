package fetch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Head returns what HeadOf would say of a fetch now. Its images may be as old as the source's ImageInterval.
func (f *Fetcher) Head(ctx context.Context, src store.Source) (string, error) {
	a, err := f.access(ctx, src.ID.Workspace, src.Source)
	if err != nil {
		return "", err
	}
	var commit string
	if src.Spec.Repo != "" {
		commit, err = f.git.Head(ctx, a.git)
	} else {
		commit, err = a.latestChart(ctx, src.Spec)
	}
	if err != nil {
		return "", err
	}
	resolved, err := f.polled.resolve(ctx, src, a)
	if err != nil {
		return "", err
	}
	return HeadOf(commit, ListImages(resolved)), nil
}

// HeadOf joins all that a poll looks at: a commit or a chart's version, and Fetched.Images.
func HeadOf(commit, images string) string { return strings.TrimSpace(commit + " " + images) }

// ListImages has a word for each image, such as web=1.2.0@sha256:….
func ListImages(resolved []source.Image) string {
	var words []string
	for _, image := range resolved {
		words = append(words, image.Name+"="+image.Version())
	}
	return strings.Join(words, " ")
}

// listedImages is how many images the subject of a rollout names.
const listedImages = 3

// NewImages names the images that differ between two values of Fetched.Images, as in "image web 1.2.0 (9f86d081)".
// It is empty if none is new. The digest is there because a tag may have moved.
func NewImages(before, after string) string {
	known := strings.Fields(before)
	var changed []string
	for word := range strings.FieldsSeq(after) {
		if slices.Contains(known, word) {
			continue
		}
		name, version, _ := strings.Cut(word, "=")
		tag, digest, _ := strings.Cut(version, "@")
		_, hex, _ := strings.Cut(digest, ":")
		changed = append(changed, fmt.Sprintf("%s %s (%.8s)", name, tag, hex))
	}
	switch more := len(changed) - listedImages; {
	case len(changed) == 0:
		return ""
	case len(changed) == 1:
		return "image " + changed[0]
	case more > 0:
		changed = append(changed[:listedImages], fmt.Sprintf("and %d more", more))
	}
	return "images " + strings.Join(changed, ", ")
}
