package flow

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Workflows name clusters by their indexes in the stored plan, so that no input grows with the fleet's names.

// Batch is some members of one wave, and what to do on them.
type Batch struct {
	rollout.WaveID
	Members []int `json:"members"`
	// Limit is how many are worked on at once.
	Limit int `json:"limit"`
	// Remove uninstalls, where otherwise the batch delivers.
	Remove bool `json:"remove,omitempty"`
	// Approved are the holds that a person has seen, and let go on.
	Approved []Hold      `json:"approved,omitempty"`
	Timing   wire.Timing `json:"timing"`
}

// Hold is the releases that one member's agent holds until a person has seen what they would do.
type Hold struct {
	Member int `json:"member"`
	// Releases includes those that were approved before.
	Releases []wire.Failure `json:"releases"`
	// Failing means that another release has failed there. The member has no result until the
	// approval, so it cannot count against the wave's limit, and no further member is started instead.
	Failing bool `json:"failing,omitempty"`
}

// Remainder is the part of a batch that must be run again.
type Remainder struct {
	// Held were not started, because the rollout is paused, its window closed, or the remainder is Failing.
	Held []int `json:"held,omitempty"`
	// Asking wait for approval.
	Asking []Hold `json:"asking,omitempty"`
}

// Failing reports whether a member that waits for approval is.
func (r Remainder) Failing() bool {
	return slices.ContainsFunc(r.Asking, func(h Hold) bool { return h.Failing })
}

// Stopped reports whether no further member may be started for now.
func (r Remainder) Stopped() bool { return len(r.Held) > 0 || r.Failing() }

// Turns are the members of one wave whose turn has come.
type Turns struct {
	rollout.WaveID
	Members []int `json:"members"`
	// Remove asks for their removals, in place of their assignments.
	Remove bool `json:"remove,omitempty"`
}

// Recorded accounts for some Turns. The members that it leaves out need no
// work, or are not to be started because too many have failed.
type Recorded struct {
	Tasks   []Task `json:"tasks,omitempty"`
	Offline []int  `json:"offline,omitempty"`
	// Held is as in Remainder.
	Held []int `json:"held,omitempty"`
}

// Task is work for one member's agent: a delivery or removals.
type Task struct {
	Member   int               `json:"member"`
	Cluster  string            `json:"cluster"`
	Delivery wire.Delivery     `json:"delivery,omitzero"`
	Removals wire.Removals     `json:"removals,omitzero"`
	Timeout  duration.Duration `json:"timeout"`
}

// Report stores how a task went.
type Report struct {
	Member     rollout.MemberID `json:"member"`
	Generation int64            `json:"generation"`
	Remove     bool             `json:"remove,omitempty"`
	Result     wire.Result      `json:"result"`
	// Reason, if set, is why there is no Result.
	Reason wire.Reason `json:"reason,omitempty"`
}

// Succeeded reports whether the agent answered, and failed nothing.
func (r Report) Succeeded() bool { return r.Reason == "" && len(r.Result.Failed) == 0 }

// Progress is how a wave's members stand.
type Progress struct {
	Wave  int           `json:"wave"`
	Tally rollout.Tally `json:"tally"`
	// Failures are the first few failed clusters.
	Failures []Failure `json:"failures,omitempty"`
	// Again are the reported members that need another turn, because an undo or a retry gave them a newer set meanwhile.
	Again []int `json:"again,omitempty"`
}

// Failure is a failed cluster, with bundles and reasons such as "web: Unhealthy".
type Failure struct {
	Cluster string `json:"cluster"`
	Why     string `json:"why"`
}
