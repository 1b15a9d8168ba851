package revision

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Promote makes a revision that has just been loaded another source's, as if that had fetched the same.
// Bundles that are named after their source take the new one's name, and dependsOn follows them.
func (r *Revision) Promote(to source.Source) error {
	if err := checkSource(to); err != nil {
		return err
	}
	renamed := map[string]string{}
	for _, b := range r.bundles {
		renamed[b.Name] = r.nameUnder(b, to.Name)
	}
	rename := func(name *string) { *name = cmp.Or(renamed[*name], *name) }
	renameIn := func(problems []problem.Problem) {
		for i := range problems {
			rename(&problems[i].Bundle)
		}
	}
	renameIn(r.problems)
	for _, b := range r.bundles {
		rename(&b.Name)
		for i := range b.Config.DependsOn {
			rename(&b.Config.DependsOn[i].Name)
		}
		if b.Broken != nil {
			rename(&b.Broken.Bundle)
		}
		for _, faults := range b.Faults {
			renameIn(faults)
		}
	}
	to.Spec.Chart = r.Source.Spec.Chart
	r.Source = to
	slices.SortStableFunc(r.bundles, func(a, b *resolved) int { return cmp.Compare(a.Name, b.Name) })
	r.breakDuplicates()
	return nil
}

// nameUnder returns the name that a bundle would have in another source.
func (r *Revision) nameUnder(b *resolved, sourceName string) string {
	if len(r.Source.Spec.Chart) > 0 {
		return sourceName
	}
	if b.Config.Name != "" {
		return b.Name
	}
	// A source that lists its bundles names each after its config file too.
	for _, place := range []string{b.Dir, strings.TrimSuffix(b.File.File, path.Ext(b.File.File))} {
		if b.Name == bundle.Name(path.Join(r.Source.Name, place)) {
			return bundle.Name(path.Join(sourceName, place))
		}
	}
	return b.Name
}
