package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// hook is one of a revision's hooks, at one event.
type hook struct {
	*helmrelease.Hook

	// id names the hook and the event in a revision's progress.
	id string
}

// hooksAt returns the hooks of an event, in Helm's order: by weight, then name, then kind.
func hooksAt(all []*helmrelease.Hook, event helmrelease.HookEvent) []hook {
	var hooks []hook
	alike := map[string]int{}
	for _, h := range all {
		if slices.Contains(h.Events, event) {
			name := fmt.Sprintf("%s %s %s", event, h.Kind, h.Name)
			alike[name]++
			hooks = append(hooks, hook{Hook: h, id: fmt.Sprintf("%s %d", name, alike[name])})
		}
	}
	slices.SortStableFunc(hooks, func(a, b hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks
}

func (h hook) deletedAt(policy helmrelease.HookDeletePolicy) bool {
	return slices.Contains(h.DeletePolicies, policy) || len(h.DeletePolicies) == 0 && policy == helmrelease.HookBeforeHookCreation
}

// stillPassed returns the ids, in another rendering of an assignment, of the hooks that passed in the one
// before. A hook is the same if its name is, or if only its name differs, as one with a random suffix does.
func stillPassed(passed []string, before, after []hook) []string {
	has := func(hooks []hook, id string) bool {
		return slices.ContainsFunc(hooks, func(h hook) bool { return h.id == id })
	}
	nameless := func(h hook) string { return strings.ReplaceAll(h.Manifest, h.Name, "") }
	renamed := filtered(before, func(h hook) bool { return slices.Contains(passed, h.id) && !has(after, h.id) })
	var still []string
	for _, h := range after {
		i := slices.IndexFunc(renamed, func(other hook) bool { return nameless(other) == nameless(h) })
		switch {
		case slices.Contains(passed, h.id):
			still = append(still, h.id)
		case i >= 0 && !has(before, h.id):
			still, renamed = append(still, h.id), slices.Delete(renamed, i, i+1)
		}
	}
	return still
}

// suffixLength is that of the names that the API server generates.
const suffixLength = 5

// objectsOfHook returns a hook's objects. One with only a generateName gets a
// name that every attempt at the revision agrees on, so that a retry finds it.
func (r *run) objectsOfHook(ctx context.Context, h hook) ([]*object, error) {
	objects, err := r.locate(ctx, h.Manifest+"\n")
	if err != nil {
		return nil, err
	}
	revision := r.record.Release
	for i, o := range objects {
		if o.ref.Name == "" {
			prefix := o.desired.GetGenerateName()
			prefix = prefix[:min(len(prefix), validation.DNS1123LabelMaxLength-suffixLength)]
			unique := digest.Of(fmt.Appendf(nil, "%s %d %d %s %d", r.Release, revision.Version, revision.Info.LastDeployed.Unix(), h.id, i))
			o.ref.Name = prefix + string(unique[:suffixLength])
			o.desired.SetName(o.ref.Name)
		}
		// The items of a List have no annotation of their own, by which the guard would know them.
		events := strings.Join(mapped(h.Events, helmrelease.HookEvent.String), ",")
		o.desired.SetAnnotations(merged(map[string]string{helmrelease.HookAnnotation: events}, o.desired.GetAnnotations()))
	}
	return objects, nil
}
