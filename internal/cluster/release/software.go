package release

import (
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// maxImages bounds what a report says of one release.
const maxImages = 200

// ShownImages returns images in order, with one mask.Hidden in place of the secret ones and of any beyond the limit.
func ShownImages(images []string, secret func(image string) bool) []string {
	shown := slices.DeleteFunc(slices.Clone(images), secret)
	if shown = shown[:min(len(shown), maxImages)]; len(shown) < len(images) {
		shown = append(shown, mask.Hidden)
	}
	return shown
}

// softwareOf returns the software of an open record that has these objects.
func (c *call) softwareOf(r *record.Record, objects []*unstructured.Unstructured) *wire.Software {
	doubtful, remembered := c.mayHideSecrets(r), mask.Of(r.Ledger.Secrets...)
	return software(r, objects, func(image string) bool { return doubtful || c.secrets.In(image) || remembered.In(image) })
}

// storedSoftware is softwareOf for a record whose manifest is yet to be parsed. It is nil if that fails, or r is nil.
func (c *call) storedSoftware(r *record.Record) *wire.Software {
	if r == nil {
		return nil
	}
	objects, err := manifest.Parse(r.Release.Manifest)
	if err != nil {
		return nil
	}
	return c.softwareOf(r, objects)
}

// draftSoftware hides what the draft's diff does.
func (c *call) draftSoftware(d *draft) *wire.Software {
	return software(d.record, desiredOf(d.objects), func(image string) bool {
		return c.secrets.In(image) || c.traced.doubtful[strings.TrimSpace(image)]
	})
}

func software(r *record.Record, objects []*unstructured.Unstructured, secret func(string) bool) *wire.Software {
	found := &wire.Software{Images: ShownImages(kube.Images(objects...), secret)}
	if c := r.Release.Chart; isRealChart(c) {
		found.Chart, found.ChartVersion = c.Metadata.Name, c.Metadata.Version
	}
	for _, o := range objects {
		// A claim counts even if it stays: the Secret with its data's password would not.
		ref := kube.RefOf(o)
		if statefulKind(ref) && !r.Ledger.Keep.Resources && (ref.GroupKind() == manifest.Claim || !keptByPolicy(o)) {
			found.Stateful++
		}
	}
	return found
}

// isRealChart is false of the chart that Slipway, or Fleet, makes up for plain manifests.
func isRealChart(c *chart.Chart) bool {
	if c == nil || c.Metadata == nil {
		return false
	}
	madeUp := strings.HasPrefix(strings.TrimPrefix(c.Metadata.Version, "v"), "0.0.0+") && len(c.Templates)+len(c.Metadata.Dependencies) == 0
	return !madeUp
}
