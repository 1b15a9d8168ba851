package revision

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

func matchLabelField(dependency int, key string) string {
	return fmt.Sprintf("dependsOn[%d].selector.matchLabels.%s", dependency, key)
}

// dependencyTemplates returns the values of the selectors' matchLabels that hold a template, by field.
func dependencyTemplates(dependencies []assignment.Dependency) map[string]string {
	texts := map[string]string{}
	for i, d := range dependencies {
		if d.Selector == nil {
			continue
		}
		for key, text := range d.Selector.MatchLabels {
			if values.HoldsTemplate(text) {
				texts[matchLabelField(i, key)] = text
			}
		}
	}
	return texts
}

// fillDependencies puts in what the templates printed for one cluster.
func fillDependencies(dependencies []assignment.Dependency, printed map[string]string) ([]assignment.Dependency, error) {
	if len(printed) == 0 {
		return dependencies, nil
	}
	filled := slices.Clone(dependencies)
	for i, d := range dependencies {
		if d.Selector == nil {
			continue
		}
		filled[i].Selector = d.Selector.DeepCopy()
		for _, key := range slices.Sorted(maps.Keys(d.Selector.MatchLabels)) {
			text, ok := printed[matchLabelField(i, key)]
			if !ok {
				continue
			}
			if err := checkLabelValue(matchLabelField(i, key), text); err != nil {
				return nil, err
			}
			filled[i].Selector.MatchLabels[key] = text
		}
	}
	return filled, nil
}

func checkLabelValue(field, value string) error {
	if len(validation.IsValidLabelValue(value)) == 0 {
		return nil
	}
	message := fmt.Sprintf("%q is not a valid label value", value)
	return atField(problem.Error, field, message, "use at most 63 letters, digits, dashes, dots and underscores")
}

// unknownDependencies finds the dependencies that no bundle of this source satisfies.
// One that looks like a slip for such a bundle is a warning. The others may be met by another source.
func (r *Revision) unknownDependencies() (slips []problem.Problem, elsewhere []Unchecked) {
	var labels []map[string]string
	for _, b := range r.bundles {
		labels = append(labels, r.labels(b))
	}
	for _, from := range r.bundles {
		for i, d := range from.Config.DependsOn {
			found := false
			for at, to := range r.bundles {
				found = found || satisfies(d, from, to, labels[at])
			}
			if found {
				continue
			}
			field := fmt.Sprintf("dependsOn[%d]", i)
			switch meant := r.meantBundle(from, d.Name); {
			case d.Selector != nil:
				elsewhere = append(elsewhere, Unchecked{Bundle: from.Name, Reason: "the selector of " + field + " holds a template, or matches no bundle of this source"})
			case meant == "":
				elsewhere = append(elsewhere, Unchecked{Bundle: from.Name, Reason: "it depends on " + d.Name + ", which another source must provide"})
			default:
				message := fmt.Sprintf("this source, %s, has no bundle %s", r.Source.Name, d.Name)
				slips = append(slips, from.Problem(problem.Warning, field, message, fmt.Sprintf("did you mean %q?", meant)))
			}
		}
	}
	return slips, elsewhere
}

// meantBundle returns the bundle, other than from, that a name misspells or gives without the source's name.
// The source's name does not count towards a likeness, or the like bundles of two sources would pass for each other.
func (r *Revision) meantBundle(from *resolved, name string) string {
	prefix := r.Source.Name + "-"
	rest, prefixed := strings.CutPrefix(name, prefix)
	for _, b := range r.bundles {
		ownRest, ownPrefixed := strings.CutPrefix(b.Name, prefix)
		alike := prefixed == ownPrefixed && problem.Suggest(rest, []string{ownRest}) != ""
		if b != from && (alike || rest == ownRest) {
			return b.Name
		}
	}
	return ""
}
