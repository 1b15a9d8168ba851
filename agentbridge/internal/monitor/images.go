package monitor

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

// images is what an object names, as of one version of it.
type images struct {
	names   []string
	version string
	// followed is false of an object whose manifest names none.
	followed bool
}

func imagesIn(manifest *unstructured.Unstructured) images {
	names := kube.Images(manifest)
	return images{names: names, followed: len(names) > 0}
}

// see takes nil for an object that is gone.
func (i *images) see(live *unstructured.Unstructured) {
	switch {
	case !i.followed:
	case live == nil:
		i.names = nil
	default:
		i.names, i.version = kube.Images(live), live.GetResourceVersion()
	}
}

// Images returns those that the live objects name, sorted, and whether any object is followed. It makes no request.
func (m *Monitor) Images() (all []string, known bool) {
	for _, o := range m.objects {
		if !o.images.followed {
			continue
		}
		// A release whose upgrade has failed is not inspected, though its objects may have been written.
		if cached, ok := o.feed.Get(o.name()); ok && cached.version != o.images.version && cached.version != o.seen {
			if live, err := cached.object.unpack(); err == nil {
				o.images.see(live)
			}
		}
		all = append(all, o.images.names...)
	}
	slices.Sort(all)
	return slices.Compact(all), len(m.objects) > 0
}
