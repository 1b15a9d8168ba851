package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// establishTimeout is Helm's own for CRDs.
	establishTimeout = time.Minute
	// schemaLag is how long an API server may go on judging objects by a CRD's former schema.
	schemaLag = 5 * time.Second
)

// define writes CRDs, and waits until their kinds are served.
func (r *run) define(ctx context.Context, definitions []*object) error {
	before := mapped(definitions, generationOf)
	if err := eachByKind(ctx, definitions, r.writeObject); err != nil {
		return err
	}
	if !slices.Equal(before, mapped(definitions, generationOf)) {
		r.schemasChanged = time.Now()
	}
	return r.establish(ctx, filtered(definitions, isCRD))
}

func generationOf(o *object) int64 {
	if o.live == nil {
		return 0
	}
	return o.live.GetGeneration()
}

// establish waits until the API server serves the kinds of CRDs that were just written.
func (c *call) establish(ctx context.Context, crds []*object) error {
	for _, o := range crds {
		err := poll(ctx, establishTimeout, func(ctx context.Context) (bool, error) {
			if !answered(o.live) && !c.awaitAnswer(ctx, o) {
				if err := c.read(ctx, o); err != nil {
					return false, err
				}
			}
			if status, _ := condition(o.live, "Established"); status != "True" {
				if status, why := condition(o.live, "NamesAccepted"); status == "False" {
					return false, permanent(wire.ReasonInvalidObject, "its names are not accepted: %s", why)
				}
				return false, nil
			}
			// Discovery learns of a kind a moment later, and siblings' charts ask it.
			for gvk := range manifest.Definitions([]*unstructured.Unstructured{o.live}) {
				if _, err := c.clients.Resource(ctx, gvk); err != nil {
					return false, nil
				}
			}
			return true, nil
		})
		if err != nil {
			return fmt.Errorf("wait for %s to be established: %w", o.ref, err)
		}
	}
	c.unknown.Clear()
	return nil
}

// answered reports whether the API server has established a CRD, or refused its names.
func answered(crd *unstructured.Unstructured) bool {
	established, _ := condition(crd, "Established")
	accepted, _ := condition(crd, "NamesAccepted")
	return established == "True" || accepted == "False"
}

// awaitAnswer watches a CRD for a moment, and sets o.live if it sees it answered. Each read
// of a large CRD costs the API server a tenth of a second, so polling would delay the answer.
func (c *call) awaitAnswer(ctx context.Context, o *object) bool {
	if o.live == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	events, err := c.api(o).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", o.ref.Name).String(), ResourceVersion: o.live.GetResourceVersion(),
	})
	if err != nil {
		return false // An account may have the right to read, and not to watch.
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		live, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type != watch.Modified {
			return false
		}
		if answered(live) {
			o.live = live
			return true
		}
	}
	return false
}

// writeObject writes one of the revision's objects. One of a kind whose CRD has
// just changed is written strictly until the API server knows the new schema,
// for the old one would drop its new fields.
func (r *run) writeObject(ctx context.Context, o *object) error {
	if _, ownKind := r.defined[o.desired.GroupVersionKind()]; ownKind && time.Since(r.schemasChanged) < schemaLag {
		strict := o.strict
		o.strict = true
		err := poll(ctx, schemaLag-time.Since(r.schemasChanged), func(ctx context.Context) (bool, error) {
			return r.write(ctx, o, r.Spec.Helm.Force) == nil, nil
		})
		if o.strict = strict; err == nil {
			return nil
		}
	}
	return r.write(ctx, o, r.Spec.Helm.Force)
}
