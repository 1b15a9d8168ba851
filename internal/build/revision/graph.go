package revision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func (r *Revision) breakBundle(b *resolved, field, message, fix string) {
	p := b.Problem(problem.Error, field, message, fix)
	b.Broken = cmp.Or(b.Broken, &p)
	r.problems = append(r.problems, p)
}

// breakDuplicates breaks all the bundles that share a name. The bundles are in order.
func (r *Revision) breakDuplicates() {
	for i := 1; i < len(r.bundles); i++ {
		a, b := r.bundles[i-1], r.bundles[i]
		if a.Name != b.Name {
			continue
		}
		message := fmt.Sprintf("the bundles of %s and %s are both named %s", cmp.Or(a.File.File, a.Dir), cmp.Or(b.File.File, b.Dir), a.Name)
		r.breakBundle(a, "name", message, "give one of them another name")
		r.breakBundle(b, "name", message, "give one of them another name")
	}
}

// satisfies reports whether d, a dependency of from, selects the bundle to.
// A selector never selects its own bundle.
func satisfies(d assignment.Dependency, from, to *resolved, labels map[string]string) bool {
	if d.Name != "" && d.Name != to.Name || d.Name == "" && from == to {
		return false
	}
	return d.Selector == nil || target.Selects(d.Selector, labels)
}

// breakCycles breaks each bundle that depends on itself, however indirectly.
func (r *Revision) breakCycles() {
	needs := map[*resolved][]*resolved{}
	for _, to := range r.bundles {
		labels := r.labels(to)
		for _, from := range r.bundles {
			if slices.ContainsFunc(from.Config.DependsOn, func(d assignment.Dependency) bool { return satisfies(d, from, to, labels) }) {
				needs[from] = append(needs[from], to)
			}
		}
	}
	for _, b := range r.bundles {
		if cycle := cycleThrough(b, needs); cycle != nil {
			r.breakBundle(b, "dependsOn", "dependency cycle: "+strings.Join(cycle, " → "), "remove one of these dependencies")
		}
	}
}

// cycleThrough returns the names along the shortest way from start back to it, or nil.
func cycleThrough(start *resolved, needs map[*resolved][]*resolved) []string {
	reachedFrom := map[*resolved]*resolved{}
	for queue := []*resolved{start}; len(queue) > 0 && reachedFrom[start] == nil; queue = queue[1:] {
		for _, next := range needs[queue[0]] {
			if reachedFrom[next] == nil {
				reachedFrom[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	if reachedFrom[start] == nil {
		return nil
	}
	names := []string{start.Name}
	for b := reachedFrom[start]; b != start; b = reachedFrom[b] {
		names = append(names, b.Name)
	}
	names = append(names, start.Name)
	slices.Reverse(names)
	return names
}
