package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// resolved is a goal's final values.
type resolved struct {
	values map[string]any
	// hash covers all that Helm would consume with them.
	hash digest.Digest
	// secrets are the strings that came from Secrets, and secretValues all that did.
	secrets      []string
	secretValues map[string]any
	// versions has, for each object, the version that its watch must show for this to be current.
	versions map[kube.Ref]string
}

// resolve merges the goal's values with those it names in the cluster. With an
// error it still returns what it could read, which is never fit to deploy.
func (e *Engine) resolve(ctx context.Context, g *goal) (*resolved, error) {
	v := &resolved{versions: map[kube.Ref]string{}}
	var first error
	if v.values, first = values.Parse(g.spec.Values); first != nil {
		return v, permanent(wire.ReasonValuesUnparsable, "the assignment's own values cannot be parsed")
	}
	// Each object is read once, so that two keys of it are of one version.
	type answer struct {
		data map[string][]byte
		err  error
	}
	answers := map[kube.Ref]answer{}
	for _, from := range g.spec.ValuesFrom {
		a, asked := answers[refOf(from)]
		if c, copied := g.copyOf(from); copied {
			a.data = c.Data
		} else if !asked {
			a.data, a.err = e.readObject(ctx, g, refOf(from), v)
			answers[refOf(from)] = a
		}
		layer, err := layerOf(from, a.data, a.err)
		if first == nil {
			first = err
		}
		if from.Kind == assignment.Secret {
			v.secrets = append(v.secrets, mask.Strings(layer)...)
			v.secretValues = values.Merge(v.secretValues, layer)
		}
		v.values = values.Merge(v.values, layer)
	}
	if first == nil {
		v.hash, first = g.input(v).Hash()
	}
	return v, first
}

// layerOf turns the reading of one object into values. Unreadable is never empty, even if optional.
func layerOf(from assignment.ValuesRef, data map[string][]byte, readErr error) (map[string]any, error) {
	ref := refOf(from)
	text, hasKey := data[from.Key]
	var absent error
	switch {
	case apierrors.IsNotFound(readErr):
		absent = permanent(wire.ReasonValuesMissing, "%s does not exist", ref)
	case apierrors.IsForbidden(readErr):
		return nil, permanent(wire.ReasonValuesForbidden, "%s may not be read: %w", ref, readErr)
	case readErr != nil:
		return nil, fmt.Errorf("read %s: %w", ref, readErr)
	case !hasKey:
		absent = permanent(wire.ReasonValuesMissing, "%s has no key %q", ref, from.Key)
	}
	layer, err := values.Parse(text)
	switch {
	case err != nil && from.Kind == assignment.Secret:
		// The parser's own words may quote the text.
		return nil, permanent(wire.ReasonValuesUnparsable, "key %q of %s is not a YAML map", from.Key, ref)
	case err != nil:
		return nil, permanent(wire.ReasonValuesUnparsable, "key %q of %s is not a YAML map: %w", from.Key, ref, err)
	case absent == nil && len(layer) == 0:
		absent = permanent(wire.ReasonValuesEmpty, "key %q of %s holds no values", from.Key, ref)
	}
	if from.Optional {
		return layer, nil
	}
	return layer, absent
}

// readObject reads a Secret or ConfigMap as the goal's account, and notes its version in v.
func (e *Engine) readObject(ctx context.Context, g *goal, ref kube.Ref, v *resolved) (map[string][]byte, error) {
	if e.valuesFeeds[ref.Kind] == nil {
		return nil, fmt.Errorf("valuesFrom of the kind %s was %w", ref.Kind, assignment.ErrNotUnderstood)
	}
	v.versions[ref] = e.watchedVersion(ref)
	if err := e.Helm.CheckNamespace(ctx, g.bounds, ref.Namespace); err != nil {
		return nil, err
	}
	account, err := e.accountOf(ctx, g)
	if err != nil {
		return nil, err
	}
	clients := e.Clients
	if account != "" {
		if clients, err = clients.Impersonate(e.Namespace, account); err != nil {
			return nil, err
		}
	}
	object, data, err := getData(ctx, clients, ref)
	if err != nil {
		return nil, err
	}
	e.valuesFeeds[ref.Kind]().Put(object)
	v.versions[ref] = object.GetResourceVersion()
	return data, nil
}

func getData(ctx context.Context, clients *kube.Clients, ref kube.Ref) (metav1.Object, map[string][]byte, error) {
	core := clients.Typed.CoreV1()
	if ref.Kind == string(assignment.Secret) {
		secret, err := core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, nil, err
		}
		return secret, secret.Data, nil
	}
	configMap, err := core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	data := configMap.BinaryData
	if data == nil {
		data = map[string][]byte{}
	}
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	return configMap, data, nil
}

func (e *Engine) watchedVersion(ref kube.Ref) string {
	seen, _ := e.valuesFeeds[ref.Kind]().Get(types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name})
	return seen.version
}

// valuesChanged reports whether an object that the owner read may have changed since.
func (o *owner) valuesChanged() bool {
	for ref, version := range o.values.versions {
		if o.engine.watchedVersion(ref) != version {
			return true
		}
	}
	o.engine.mu.Lock()
	defer o.engine.mu.Unlock()
	return o.valuesTouched
}

// touchReaders makes those who take values from these objects read them again,
// without waiting for a watch to say so. The caller holds mu.
func (e *Engine) touchReaders(objects map[kube.Ref]bool) {
	for ref := range objects {
		for _, o := range e.readers.owners[ref] {
			o.valuesTouched, o.standing = true, standing{}
			o.indexWaits()
			o.wake()
		}
	}
}

func (e *Engine) pickValues(kind assignment.Kind, object metav1.Object) (valuesVersion, bool) {
	ref := kube.Ref{Kind: string(kind), Namespace: object.GetNamespace(), Name: object.GetName()}
	e.mu.Lock()
	defer e.mu.Unlock()
	return valuesVersion{ref: ref, version: object.GetResourceVersion()}, len(e.readers.owners[ref]) > 0
}

func (e *Engine) wakeReaders(before, after valuesVersion) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, ref := range []kube.Ref{before.ref, after.ref} {
		for _, o := range e.readers.owners[ref] {
			o.wake()
		}
	}
}
