package rig

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/check"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// policy is a rollout policy in the rig's own terms, so that the rules are judged without the hub's code.
type policy struct {
	// Waves take the clusters whose label "ring" is their name. With none, there is one wave with no gate.
	Waves []wave
	// Partitions gives the waves by Fleet's rolloutStrategy, in which one gate may fail. They have only names.
	Partitions bool
	// Undo is onFailure: undo, and Finish is onNewRevision: finish.
	Undo, Finish bool
	Exempt       []string
	// Freeze is closed to every wave.
	Freeze span
	// MaxRemovals and MaxPercent limit removals. Zero means the default.
	MaxRemovals, MaxPercent int
}

type wave struct {
	Name     string
	Approval bool
	Soak     time.Duration
	Check    bool
	// MaxConcurrent is zero for all. The rules do not allow for a MaxFailed above zero.
	MaxConcurrent, MaxFailed int
	// Closed is the one time of day at which the wave's window is not open.
	Closed span
}

// span is some whole minutes, counted from the start of the controlled clock. The zero span is empty.
type span struct{ From, To time.Duration }

// epoch is where testing/synctest starts its clock.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (s span) holds(t time.Time) bool { return t.Sub(epoch) >= s.From && t.Sub(epoch) < s.To }

func (s span) format(layout string) (from, to string) {
	return epoch.Add(s.From).Format(layout), epoch.Add(s.To).Format(layout)
}

// waves returns the waves, of which there is always one.
func (p policy) waves() []wave {
	if len(p.Waves) == 0 {
		return []wave{{}}
	}
	return p.Waves
}

// index returns the place of the wave with a name.
func (p policy) index(name string) int {
	return max(0, slices.IndexFunc(p.Waves, func(w wave) bool { return w.Name == name }))
}

func (p policy) closed(wave int, t time.Time) bool {
	return p.Freeze.holds(t) || p.waves()[wave].Closed.holds(t)
}

// block returns the source's rollout block.
func (p policy) block() source.Rollout {
	block := source.Rollout{UndoExempt: p.Exempt}
	if p.Undo {
		block.OnFailure = source.Undo
	}
	if p.Finish {
		block.OnNewRevision = source.Finish
	}
	if p.Freeze != (span{}) {
		from, to := p.Freeze.format("2006-01-02T15:04")
		block.Freezes = []window.Freeze{{From: from, To: to}}
	}
	if p.MaxRemovals > 0 {
		block.Removals.MaxReleases = &p.MaxRemovals
	}
	if p.MaxPercent > 0 {
		block.Removals.MaxPercent = &p.MaxPercent
	}
	if !p.Partitions {
		for _, w := range p.Waves {
			block.Waves = append(block.Waves, w.declared())
		}
	}
	return block
}

func (w wave) declared() source.Wave {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"ring": w.Name}}
	declared := source.Wave{Name: w.Name, Criteria: target.Criteria{ClusterSelector: selector}, Approval: w.Approval, Soak: duration.Duration(w.Soak)}
	if w.Check {
		declared.Checks = []check.Check{{HTTP: &check.HTTP{URL: "http://" + checkHost + "/${ .ClusterName }"}}}
	}
	if w.MaxConcurrent > 0 {
		declared.MaxConcurrent = new(intstr.FromInt(w.MaxConcurrent))
	}
	declared.MaxFailed = new(intstr.FromInt(w.MaxFailed))
	if w.Closed != (span{}) {
		closes, opens := w.Closed.format("15:04")
		declared.Windows = []window.Window{{From: opens, To: closes}}
	}
	return declared
}

// strategy returns the rolloutStrategy of each fleet.yaml.
func (p policy) strategy() string {
	if !p.Partitions {
		return ""
	}
	text := "rolloutStrategy:\n  maxUnavailablePartitions: 1\n  partitions:\n"
	for _, w := range p.Waves {
		text += fmt.Sprintf("    - {name: %s, maxUnavailable: 0, clusterSelector: {matchLabels: {ring: %[1]s}}}\n", w.Name)
	}
	return text
}
