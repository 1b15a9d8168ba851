package revision

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Trial is one variant of a bundle, assigned to a cluster made up for it.
type Trial struct {
	// Outcome has no assignment if the values cannot be had without a real cluster.
	Outcome
	// Customization names the one that applies. It is empty for the root's options alone.
	Customization string
	// Cluster is set by a caller that tries a real one.
	Cluster string
	// Guessed is set where the values depend on the cluster, so that a chart may fail here and not on a real one.
	Guessed bool
	// Doubtful is set where the bundle may be meant for no such cluster.
	Doubtful bool
}

// Lint returns every problem that shows without knowing the clusters, and the
// variants that have none, for the caller to render.
func (r *Revision) Lint() ([]problem.Problem, []Trial) {
	slips, _ := r.unknownDependencies()
	problems := slices.Concat(r.problems, slips)
	var trials []Trial
	for _, b := range r.bundles {
		for _, faults := range b.Faults {
			problems = append(problems, faults...)
		}
		for _, layers := range b.foreseeable() {
			trial, faults := r.try(b, layers)
			if len(faults) == 0 {
				trials = append(trials, trial)
			}
			for _, p := range faults {
				if trial.Doubtful {
					p = trial.Qualify(p)
				}
				problems = append(problems, p)
			}
			if len(layers) > 0 || !trial.Doubtful {
				problems = append(problems, r.contests(sampleCluster(b, layers))...)
			}
		}
	}
	return problem.Sort(problems), trials
}

// Unchecked is something of a bundle that cannot be judged from its source alone.
type Unchecked struct {
	Bundle        string `json:"bundle"`
	Customization string `json:"customization,omitempty"`
	Reason        string `json:"reason"`
	// Fix, if set, says how to have it checked.
	Fix string `json:"fix,omitempty"`
}

// Unchecked lists the dependencies on other sources, and the files that were only outlined.
func (r *Revision) Unchecked() []Unchecked {
	_, unchecked := r.unknownDependencies()
	for _, b := range r.bundles {
		for _, file := range slices.Sorted(maps.Keys(b.locked)) {
			unchecked = append(unchecked, Unchecked{Bundle: b.Name, Reason: "no age key here decrypts " + file, Fix: "Set SOPS_AGE_KEY_FILE"})
		}
	}
	return unchecked
}

// Qualify says in a problem of rendering which trial found it. A doubtful trial's is only a warning.
func (t Trial) Qualify(p problem.Problem) problem.Problem {
	switch {
	case t.Doubtful:
		p.Severity, p.Message = problem.Warning, "where no customization names a chart or kustomization: "+p.Message
	case t.Cluster != "":
		p.Message = "on cluster " + t.Cluster + ": " + p.Message
	case t.Customization != "":
		p.Message = "with customization " + t.Customization + ": " + p.Message
	}
	return p
}

func (r *Revision) try(b *resolved, layers []int) (Trial, []problem.Problem) {
	trial := Trial{Outcome: Outcome{Bundle: b.Name, Dir: b.Dir}, Doubtful: b.incomplete(layers)}
	for _, layer := range layers {
		trial.Customization = cmp.Or(b.Customization(layer).Name, b.Field(layer, ""))
	}
	v := r.variant(b, layers)
	if len(v.faults) > 0 {
		return trial, v.faults
	}
	trial.Guessed = v.values.PerCluster()
	output, err := v.values.Run(r.context(sampleCluster(b, layers)))
	switch {
	case errors.Is(err, values.ErrThisCluster):
	case err != nil:
		return trial, []problem.Problem{v.place(b, problem.From(err))}
	default:
		trial.Outcome = v.assign(b, output, nil)
	}
	if p := trial.Problem; p != nil && !trial.Guessed {
		return trial, []problem.Problem{*p}
	}
	trial.Problem = nil
	return trial, nil
}

// contests finds the releases that two bundles would claim on a cluster that the source selects.
func (r *Revision) contests(c target.Cluster) []problem.Problem {
	var problems []problem.Problem
	claims := map[assignment.Release]*resolved{}
	for _, b := range r.bundles {
		layers, selected := b.Match(c, true, nil)
		if !selected || b.Broken != nil {
			continue
		}
		release := r.variant(b, layers).release
		if first, taken := claims[release]; taken {
			problems = append(problems, *b.contest(first, release).Problem)
		}
		claims[release] = b
	}
	return problems
}

// foreseeable lists the sets of customizations worth trying with no cluster at
// hand: none, and each one that can apply, with those that apply wherever it does.
func (b *resolved) foreseeable() [][]int {
	if b.Broken != nil {
		return nil
	}
	var everywhere []int
	var sets [][]int
	for layer := range b.Customizations() {
		if bundle.MatchesAll(b.Customization(layer).Criteria) {
			everywhere = append(everywhere, layer)
		}
	}
	if len(everywhere) == 0 && !b.SelectedByCustomizations() {
		sets = append(sets, nil)
	}
	for layer := range b.Customizations() {
		set := []int{layer}
		if b.Config.TargetCustomizationMode == bundle.AllMatches {
			set = slices.Compact(slices.Sorted(slices.Values(append(set, everywhere...))))
		} else if len(everywhere) > 0 && everywhere[0] < layer {
			break
		}
		excluded := slices.ContainsFunc(set, func(l int) bool { return b.Customization(l).DoNotDeploy })
		if !excluded && !b.Customization(layer).Empty() {
			sets = append(sets, set)
		}
	}
	return sets
}

// incomplete reports whether the layers leave out the chart or kustomization
// that another customization names, and so may be meant for no cluster.
func (b *resolved) incomplete(layers []int) bool {
	names := func(layer int) bool {
		o := b.Layer(layer)
		return o.Helm.Chart != "" || o.Kustomize.Dir != ""
	}
	// A customization with overlays is meant for raw manifests.
	decides := func(layer int) bool { return names(layer) || len(b.Layer(layer).YAML.Overlays) > 0 }
	if names(bundle.Root) || slices.ContainsFunc(layers, decides) {
		return false
	}
	if o := b.Options(layers); len(b.chart(o.Helm.ChartRef()).Files) > 0 {
		return false
	}
	for layer := range b.Customizations() {
		if names(layer) {
			return true
		}
	}
	return false
}

// sampleCluster makes up a cluster that the customizations match.
func sampleCluster(b *resolved, layers []int) target.Cluster {
	c := target.Cluster{Workspace: "default", Name: "example", Labels: map[string]string{}}
	var criteria []target.Criteria
	if len(b.Config.OverrideTargets) > 0 {
		criteria = append(criteria, b.Config.OverrideTargets[0].Criteria)
	}
	for _, layer := range layers {
		criteria = append(criteria, b.Customization(layer).Criteria)
	}
	for _, each := range criteria {
		c.Name = cmp.Or(each.ClusterName, c.Name)
		satisfy(each.ClusterSelector, c.Labels)
		if each.ClusterGroup != "" || each.ClusterGroupSelector != nil {
			group := target.Group{Name: each.ClusterGroup, Labels: map[string]string{}}
			satisfy(each.ClusterGroupSelector, group.Labels)
			c.Groups = append(c.Groups, group)
		}
	}
	return c
}

func satisfy(selector *metav1.LabelSelector, labels map[string]string) {
	if selector == nil {
		return
	}
	for _, e := range selector.MatchExpressions {
		switch e.Operator {
		case metav1.LabelSelectorOpIn:
			labels[e.Key] = e.Values[0]
		case metav1.LabelSelectorOpExists:
			labels[e.Key] = "example"
		default: // a cluster without the label meets the others
		}
	}
	for key, value := range selector.MatchLabels {
		labels[key] = value
	}
}
