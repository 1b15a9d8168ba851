package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Member is one cluster's part in a rollout. Every cluster of a plan has one,
// so a rollout accounts for them all. It is stored.
type Member struct {
	ID        MemberID `json:"-"`
	ClusterID string   `json:"-"`
	Cluster   string   `json:"-"`
	Wave      int      `json:"-"`
	Outcome   Outcome  `json:"-"`

	// To is where a catch-up takes the cluster. If it is zero, the record is delivered as it is.
	To Position `json:"to,omitzero"`
	// Seen is the cluster as the plan found it.
	Seen Seen `json:"seen"`
	// Removals are the plan's. No others are carried out.
	Removals []assignment.Release `json:"removals,omitempty"`

	// Generation is that of the record which its turn wrote, and zero before its turn.
	Generation int64 `json:"generation,omitempty"`
	// Had is where an undo of a gated rollout takes the cluster back to.
	Had Position `json:"had,omitzero"`
	// Causes say why it failed.
	Causes []Cause `json:"causes,omitempty"`
}

// Seen is a cluster's position and generations at one moment.
type Seen struct {
	At       Position `json:"at,omitzero"`
	Recorded int64    `json:"recorded,omitempty"`
	Reported int64    `json:"reported,omitempty"`
}

// Reached reports whether the rollout has written the cluster's record.
func (m Member) Reached() bool { return m.Generation != 0 }

// Outrun reports whether the cluster was left alone because it is Ahead or Lost, by the hub's judgement or its agent's.
func (m Member) Outrun() bool {
	return slices.ContainsFunc(m.Causes, func(c Cause) bool { return c.Bundle == "" && c.Reason == wire.ReasonSuperseded })
}

// RemovalsDue returns the removals that are both in the member's plan and still
// pending, unless the cluster has been given another set since.
func (m Member) RemovalsDue(record Record) []assignment.Removal {
	if record.Generation != m.Generation {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(record.Retiring), func(r assignment.Removal) bool {
		return !slices.Contains(m.Removals, r.Release)
	})
}

// Outcome is how a cluster stands in a rollout.
type Outcome string

// The outcomes.
const (
	// OutcomePending means not started on, and so it stays if the rollout stops first.
	OutcomePending Outcome = "Pending"
	OutcomeRunning Outcome = "Running"
	OutcomeReady   Outcome = "Ready"
	OutcomeFailed  Outcome = "Failed"
	OutcomeOffline Outcome = "Offline"
	// OutcomePaused means paused, or outside its schedule.
	OutcomePaused Outcome = "Paused"
	// OutcomeStopped means that the rollout ended, or lost the cluster, before it had a result.
	OutcomeStopped Outcome = "Stopped"
)

// Final reports whether the cluster has a result, and so gets no other turn.
func (o Outcome) Final() bool { return o == OutcomeReady || o == OutcomeFailed }

// outcomes is every outcome, in the order in which they are shown.
func outcomes() []Outcome {
	return []Outcome{OutcomeReady, OutcomeRunning, OutcomeFailed, OutcomeOffline, OutcomePaused, OutcomeStopped, OutcomePending}
}

// Cause is one thing that went wrong on a cluster, or is waited for there.
type Cause struct {
	// Failed is false for something that is still being waited for.
	Failed bool `json:"failed"`
	// Bundle is empty for a cause that concerns the whole cluster.
	Bundle  string              `json:"bundle,omitempty"`
	Reason  wire.Reason         `json:"reason,omitempty"`
	Message string              `json:"message,omitempty"`
	Objects []wire.ObjectStatus `json:"objects,omitempty"`
	Diff    string              `json:"diff,omitempty"`
}

// CauseOf words a release's status as a cause.
func CauseOf(status wire.ReleaseStatus, failed bool) Cause {
	return Cause{
		Failed: failed, Bundle: status.Bundle, Reason: status.Reason,
		Message: status.Message, Objects: status.Objects, Diff: status.Diff,
	}
}

// Tally counts members by their outcomes.
type Tally map[Outcome]int

// Plus returns the sum of two tallies.
func (t Tally) Plus(other Tally) Tally {
	sum := Tally{}
	for _, outcome := range outcomes() {
		sum[outcome] = t[outcome] + other[outcome]
	}
	return sum
}

// String reads like "2 of 4 clusters ready, 1 failed, 1 offline".
func (t Tally) String() string {
	all, rest := 0, ""
	for _, outcome := range outcomes() {
		all += t[outcome]
		if n := t[outcome]; n > 0 && outcome != OutcomeReady {
			rest += fmt.Sprintf(", %d %s", n, strings.ToLower(string(outcome)))
		}
	}
	if all == 0 {
		return "no cluster is concerned"
	}
	return fmt.Sprintf("%d of %s ready%s", t[OutcomeReady], Count(all, "cluster"), rest)
}

// Count reads like "1 cluster" or "2 clusters".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
