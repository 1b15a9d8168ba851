package plan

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
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Fleet's defaults for automatic partitions.
const (
	autoPartitionThreshold = 200
	autoPartitionSize      = "25%"
)

// Wave is a wave with its clusters, and its limits as counts. It is stored.
type Wave struct {
	Name string `json:"name"`
	// Clusters is not stored: a rollout has a row for each.
	Clusters []string `json:"-"`
	// Clears selects the clusters, present or future, that passing the gate clears.
	Clears        target.Criteria   `json:"clears,omitzero"`
	Approval      bool              `json:"approval,omitempty"`
	MaxConcurrent int               `json:"maxConcurrent"`
	MaxFailed     int               `json:"maxFailed"`
	MinReady      int               `json:"minReady"`
	Soak          duration.Duration `json:"soak,omitempty"`
}

// Target returns Clears under the wave's name.
func (w Wave) Target() target.Target { return target.Target{Name: w.Name, Criteria: w.Clears} }

// Schedule is a plan's waves, in order.
type Schedule struct {
	Waves []Wave `json:"waves"`
	// MaxFailedWaves is how many gates may fail before the rollout stops.
	MaxFailedWaves int `json:"maxFailedWaves,omitempty"`
	// MaxUnavailable, unless it is zero, stops the rollout when so many clusters have failed over all waves.
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// Tolerant means that a rollout succeeds with failures that its gates allow.
	// Otherwise they only decide whether it goes on.
	Tolerant bool `json:"tolerant,omitempty"`
}

// Exhausted reports whether too many clusters have failed, by wave, for any more of one wave's to be started on.
func (s Schedule) Exhausted(wave int, outcomes map[int]map[api.Outcome]int) bool {
	failed := 0
	for _, clusters := range outcomes {
		failed += clusters[api.OutcomeFailed]
	}
	return outcomes[wave][api.OutcomeFailed] > s.Waves[wave].MaxFailed || (s.MaxUnavailable > 0 && failed >= s.MaxUnavailable)
}

// Arrange puts each cluster in one wave: by the source's policy, else by the
// bundles' rolloutStrategy, else all in one with no gate. Clusters come in name order.
func Arrange(policy source.Rollout, strategies []revision.Strategy, clusters []target.Cluster) (Schedule, []problem.Problem) {
	switch {
	case len(policy.Waves) > 0:
		return declared(policy.Waves, clusters)
	case policy.OnFailure == source.Undo:
		return declared([]source.Wave{{Name: "all"}}, clusters)
	case len(strategies) > 0:
		return partitioned(strategies[0], clusters), disagreements(strategies)
	default:
		return Schedule{Waves: []Wave{Ungated("all", names(clusters))}}, nil
	}
}

// Ungated returns a wave that starts on all its clusters at once, and always passes.
func Ungated(name string, clusters []string) Wave {
	return Wave{Name: name, Clusters: clusters, MaxConcurrent: len(clusters), MaxFailed: len(clusters)}
}

// CatchUp puts the clusters that are behind in one wave with no gate. It works
// on no more at once than the strictest of their own waves, sized among all, would.
func CatchUp(policy source.Rollout, behind, all []target.Cluster) Schedule {
	wave := Ungated("catch-up", names(behind))
	for _, spec := range policy.Waves {
		var members, concerned []string
		members, all = take(all, criteria(spec))
		if concerned, behind = take(behind, criteria(spec)); len(concerned) > 0 && spec.MaxConcurrent != nil {
			wave.MaxConcurrent = min(wave.MaxConcurrent, max(1, scale(spec.MaxConcurrent, len(members), 0, false)))
		}
	}
	return Schedule{Waves: []Wave{wave}}
}

// WaveOf returns the declared wave that a cluster is in, or the zero one for those left over.
func WaveOf(waves []source.Wave, cluster target.Cluster) source.Wave {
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

func declared(specs []source.Wave, rest []target.Cluster) (Schedule, []problem.Problem) {
	schedule := Schedule{Tolerant: true}
	var problems []problem.Problem
	for i, spec := range append(slices.Clone(specs), source.Wave{Name: source.RestWave}) {
		var members []string
		if members, rest = take(rest, criteria(spec)); i == len(specs) && len(members) == 0 {
			break
		}
		n := len(members)
		wave := Wave{
			Name: spec.Name, Clusters: members, Clears: criteria(spec), Approval: spec.Approval, Soak: spec.Soak,
			MaxConcurrent: max(1, scale(spec.MaxConcurrent, n, n, false)),
			MaxFailed:     scale(spec.MaxFailed, n, 0, false),
			// The last wave opens no other, so by default it has nothing to prove.
			MinReady: scale(spec.MinReady, n, min(1, len(rest)), true),
		}
		if wave.MinReady > n {
			problems = append(problems, problem.Problem{
				Severity: problem.Error, Field: fmt.Sprintf("rollout.waves[%d]", i),
				Message: fmt.Sprintf("the wave %s has %d clusters, and needs %d ready to pass", spec.Name, n, wave.MinReady),
				Fix:     "check its selector, or lower its minReady",
			})
		}
		schedule.Waves = append(schedule.Waves, wave)
	}
	return schedule, problems
}

// partitioned follows Fleet, in which a failed cluster keeps one of the
// maxUnavailable places: with all of them taken, nothing more is updated.
func partitioned(s revision.Strategy, clusters []target.Cluster) Schedule {
	var waves []Wave
	overall := fleetLimit(s.MaxUnavailable, len(clusters))
	add := func(name string, members []string, clears target.Criteria, own *intstr.IntOrString) {
		if len(members) == 0 {
			return
		}
		wave := Ungated(cmp.Or(name, fmt.Sprintf("partition-%d", len(waves)+1)), members)
		wave.Clears = clears
		if limit := min(overall, fleetLimit(cmp.Or(own, s.MaxUnavailable), len(members))); limit < len(members) {
			wave.MaxConcurrent, wave.MaxFailed = max(1, limit), max(0, limit-1)
		}
		waves = append(waves, wave)
	}

	rest := clusters
	for _, p := range s.Partitions {
		var members []string
		members, rest = take(rest, p.Criteria)
		add(p.Name, members, p.Criteria, p.MaxUnavailable)
	}
	if size := autoSize(s, len(clusters)); size > 0 {
		for chunk := range slices.Chunk(names(rest), size) {
			add("", chunk, target.Criteria{}, nil)
		}
	} else if len(waves) > 0 {
		add(source.RestWave, names(rest), target.All(), nil)
	} else {
		add("all", names(rest), target.All(), nil)
	}

	schedule := Schedule{Waves: waves}
	if overall < len(clusters) {
		schedule.MaxUnavailable = max(1, overall)
	}
	if s.MaxUnavailablePartitions != nil {
		schedule.MaxFailedWaves = fleetLimit(s.MaxUnavailablePartitions, len(waves))
	}
	return schedule
}

// autoSize returns the size of automatic partitions, or zero for none.
func autoSize(s revision.Strategy, clusters int) int {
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

func disagreements(strategies []revision.Strategy) []problem.Problem {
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
