package rollout

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Fleet's defaults for automatic partitions.
const (
	autoPartitionThreshold = 200
	autoPartitionSize      = "25%"
)

// Wave is a wave with its limits as counts. It is stored.
type Wave struct {
	Name string `json:"name"`
	// Clusters is not stored: a rollout has a member for each. Size counts them.
	Clusters []string `json:"-"`
	Size     int      `json:"size"`
	// Selection is the clusters, present or future, that passing the gate clears.
	Selection
	// Approval means that it waits for a person, at its own Gate or at an earlier wave's.
	Approval      bool              `json:"approval,omitempty"`
	Gate          Gate              `json:"gate,omitzero"`
	MaxConcurrent int               `json:"maxConcurrent"`
	MaxFailed     int               `json:"maxFailed"`
	MinReady      int               `json:"minReady"`
	Soak          duration.Duration `json:"soak,omitempty"`
	// Checks counts those that are run.
	Checks int `json:"checks,omitempty"`
}

// Selection picks a wave's clusters from those that no earlier wave has.
type Selection struct {
	Criteria target.Criteria `json:"clears,omitzero"`
	// Through, if set, is the last name of an automatic partition.
	Through string `json:"through,omitempty"`
}

// Selects reports whether a cluster is picked.
func (s Selection) Selects(c target.Cluster) bool {
	return s.Criteria.Matches(c) && (s.Through == "" || c.Name <= s.Through)
}

// Prove takes away the approval, soak and checks of a wave to which nothing is new. A cluster that is not ready still fails it.
func (w *Wave) Prove() {
	w.Approval, w.MinReady, w.Soak, w.Checks = false, 0, 0, 0
}

// Strategy is a bundle's rolloutStrategy.
type Strategy struct {
	Bundle string
	bundle.RolloutStrategy
}

// Arrange puts each cluster in one wave: by the source's policy, else by the
// bundles' rolloutStrategy, else all in one with no gate. Clusters come in name order.
// Some means that they are only part of the source's, so that a wave may have fewer than it needs ready.
func Arrange(policy source.Rollout, strategies []Strategy, clusters []target.Cluster, some bool) (Plan, []problem.Problem) {
	switch {
	case len(policy.Waves) > 0:
		return declared(policy, clusters, some)
	case policy.OnFailure == source.Undo:
		policy.Waves = []source.Wave{{Name: "all"}}
		return declared(policy, clusters, some)
	case len(strategies) > 0:
		return partitioned(strategies[0], clusters), disagreements(strategies)
	default:
		return Plan{Waves: []Wave{Ungated("all", names(clusters))}}, nil
	}
}

// Ungated returns a wave that starts on all its clusters at once, and always passes.
func Ungated(name string, clusters []string) Wave {
	n := len(clusters)
	return Wave{Name: name, Clusters: clusters, Size: n, Selection: Selection{Criteria: target.All()}, MaxConcurrent: n, MaxFailed: n}
}

// CatchUp puts the clusters that are behind in one wave with no gate. It works
// on no more at once than the strictest of their own waves, sized among all, would.
func CatchUp(policy source.Rollout, behind, all []target.Cluster) Plan {
	wave := Ungated("catch-up", names(behind))
	for _, spec := range policy.Waves {
		var members, concerned []string
		members, all = take(all, criteria(spec))
		if concerned, behind = take(behind, criteria(spec)); len(concerned) > 0 && spec.MaxConcurrent != nil {
			wave.MaxConcurrent = min(wave.MaxConcurrent, max(1, scale(spec.MaxConcurrent, len(members), 0, false)))
		}
	}
	return Plan{Waves: []Wave{wave}}
}

// DeclaredWaveOf returns the declared wave that a cluster is in, or the zero one for those left over.
func DeclaredWaveOf(waves []source.Wave, cluster target.Cluster) source.Wave {
	for _, w := range waves {
		if criteria(w).Matches(cluster) {
			return w
		}
	}
	return source.Wave{}
}

func criteria(w source.Wave) target.Criteria {
	if w.Empty() {
		return target.All()
	}
	return w.Criteria
}

func declared(policy source.Rollout, rest []target.Cluster, some bool) (Plan, []problem.Problem) {
	plan, specs := Plan{Tolerant: true, UndoOnFailure: policy.OnFailure == source.Undo}, policy.Waves
	var problems []problem.Problem
	for i, spec := range append(slices.Clone(specs), source.Wave{Name: source.RestWave}) {
		var members []string
		if members, rest = take(rest, criteria(spec)); i == len(specs) && len(members) == 0 {
			break
		}
		n := len(members)
		wave := Wave{
			Name: spec.Name, Clusters: members, Size: n, Selection: Selection{Criteria: criteria(spec)},
			Approval: spec.Asks() != nil, Soak: spec.Soak, Checks: len(spec.Checks),
			MaxConcurrent: max(1, scale(spec.MaxConcurrent, n, n, false)),
			MaxFailed:     scale(spec.MaxFailed, n, 0, false),
			// The last wave opens no other, so by default it has nothing to prove.
			MinReady: scale(spec.MinReady, n, min(1, len(rest)), true),
		}
		if some {
			wave.MinReady = min(wave.MinReady, n)
		}
		if wave.MinReady > n {
			problems = append(problems, problem.Problem{
				Severity: problem.Error, Field: fmt.Sprintf("rollout.waves[%d]", i),
				Message: fmt.Sprintf("the wave %s has %d clusters, and needs %d ready to pass", spec.Name, n, wave.MinReady),
				Fix:     "check its selector, or lower its minReady",
			})
		}
		plan.Waves = append(plan.Waves, wave)
	}
	return plan, problems
}

// partitioned follows Fleet, in which a failed cluster keeps one of the
// maxUnavailable places: with all of them taken, nothing more is updated.
func partitioned(s Strategy, clusters []target.Cluster) Plan {
	var waves []Wave
	overall := fleetLimit(s.MaxUnavailable, len(clusters))
	add := func(name string, members []string, selection Selection, own *intstr.IntOrString) {
		if len(members) == 0 {
			return
		}
		wave := Ungated(cmp.Or(name, fmt.Sprintf("partition-%d", len(waves)+1)), members)
		wave.Selection = selection
		if limit := min(overall, fleetLimit(cmp.Or(own, s.MaxUnavailable), len(members))); limit < len(members) {
			wave.MaxConcurrent, wave.MaxFailed = max(1, limit), max(0, limit-1)
		}
		waves = append(waves, wave)
	}

	rest := clusters
	for _, p := range s.Partitions {
		var members []string
		members, rest = take(rest, p.Criteria)
		add(p.Name, members, Selection{Criteria: p.Criteria}, p.MaxUnavailable)
	}
	if size := autoSize(s, len(clusters)); size > 0 {
		for chunk := range slices.Chunk(names(rest), size) {
			add("", chunk, Selection{Criteria: target.All(), Through: chunk[len(chunk)-1]}, nil)
		}
	} else if len(waves) > 0 {
		add(source.RestWave, names(rest), Selection{Criteria: target.All()}, nil)
	} else {
		add("all", names(rest), Selection{Criteria: target.All()}, nil)
	}

	plan := Plan{Waves: waves}
	if overall < len(clusters) {
		plan.MaxUnavailable = max(1, overall)
	}
	if s.MaxUnavailablePartitions != nil {
		plan.MaxFailedWaves = fleetLimit(s.MaxUnavailablePartitions, len(waves))
	}
	return plan
}

// autoSize returns the size of automatic partitions, or zero for none.
func autoSize(s Strategy, clusters int) int {
	threshold := autoPartitionThreshold
	if s.AutoPartitionThreshold != nil {
		threshold = *s.AutoPartitionThreshold
	}
	if len(s.Partitions) > 0 || threshold <= 0 || clusters < threshold {
		return 0
	}
	return fleetLimit(cmp.Or(s.AutoPartitionSize, new(intstr.FromString(autoPartitionSize))), clusters)
}

// fleetLimit resolves a checked limit as Fleet does: a percentage is at least 1, and nil is all.
// Unlike Kubernetes, Fleet takes a count in quotes and a percentage with a fraction.
func fleetLimit(limit *intstr.IntOrString, n int) int {
	if limit == nil {
		return n
	}
	text, isPercentage := strings.CutSuffix(limit.String(), "%")
	amount, _ := strconv.ParseFloat(text, 64)
	if isPercentage {
		amount = max(1, amount*float64(n)/100)
	}
	return int(min(float64(n), max(0, amount)))
}

func disagreements(strategies []Strategy) []problem.Problem {
	var problems []problem.Problem
	for _, s := range strategies[1:] {
		if !reflect.DeepEqual(s.RolloutStrategy, strategies[0].RolloutStrategy) {
			problems = append(problems, problem.Problem{
				Severity: problem.Warning, Bundle: s.Bundle, Field: "rolloutStrategy",
				Message: "a source rolls out as a whole, and follows the strategy of " + strategies[0].Bundle,
				Fix:     "make them the same, or give the source a rollout block",
			})
		}
	}
	return problems
}

// scale resolves a count or a percentage that has been validated.
func scale(value *intstr.IntOrString, of, unset int, roundUp bool) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(value, of, roundUp)
	if err != nil {
		return unset
	}
	return n
}

func take(clusters []target.Cluster, c target.Criteria) (taken []string, rest []target.Cluster) {
	for _, cluster := range clusters {
		if c.Matches(cluster) {
			taken = append(taken, cluster.Name)
		} else {
			rest = append(rest, cluster)
		}
	}
	return taken, rest
}

func names(clusters []target.Cluster) []string {
	all, _ := take(clusters, target.All())
	return all
}
