package flow

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Queue is a source's rollouts that have not ended, oldest first.
type Queue struct {
	Rollouts []Queued `json:"rollouts,omitempty"`
	// LetFinish means that a newer version waits for a running rollout.
	LetFinish bool        `json:"letFinish,omitempty"`
	Timing    wire.Timing `json:"timing"`
}

// Queued is a rollout that has not ended.
type Queued struct {
	Number int          `json:"number"`
	Kind   rollout.Kind `json:"kind"`
	// Gated, Urgent and Background are its traits.
	Gated      bool `json:"gated,omitempty"`
	Urgent     bool `json:"urgent,omitempty"`
	Background bool `json:"background,omitempty"`
	// Begun, AwaitsVersion and Steered are as in rollout.Rollout. Idle means that it waits for a person.
	Begun         bool `json:"begun,omitempty"`
	AwaitsVersion bool `json:"awaitsVersion,omitempty"`
	Steered       int  `json:"steered,omitempty"`
	Idle          bool `json:"idle,omitempty"`
	// Obsolete means that it waits for approval of removals that are no longer pending.
	Obsolete bool `json:"obsolete,omitempty"`
}

// Begun is what a rollout's workflow starts from. The rollout may have been started before, and lost.
type Begun struct {
	Traits        rollout.Traits `json:"traits"`
	AwaitsVersion bool           `json:"awaitsVersion,omitempty"`
	Commit        string         `json:"commit,omitempty"`
	Orders        Orders         `json:"orders"`
	// Receivers counts those that are notified.
	Receivers int         `json:"receivers,omitempty"`
	Timing    wire.Timing `json:"timing"`
}

// Orders is what the store holds of all that a rollout has been told.
type Orders struct {
	Ended  bool `json:"ended,omitempty"`
	Paused bool `json:"paused,omitempty"`
	// Approved are the IDs of the gates that are open.
	Approved    []string `json:"approved,omitempty"`
	SkipWindows bool     `json:"skipWindows,omitempty"`
	SkipSoaks   bool     `json:"skipSoaks,omitempty"`
	// Partial counts the approvals that have left their gates closed.
	Partial int `json:"partial,omitempty"`
}

// Made is the result of making a rollout's version.
type Made struct {
	Commit string `json:"commit,omitempty"`
	// End, if set, is how the rollout must end. The problems are in the store.
	End *rollout.End `json:"end,omitempty"`
}

// Planned is a rollout's plan, and how far it has been carried out.
type Planned struct {
	// End, if set, is how the rollout must end.
	End *rollout.End `json:"end,omitempty"`
	// Plan has its limits and counts alone.
	Plan     rollout.Plan      `json:"plan"`
	Tallies  []rollout.Tally   `json:"tallies,omitempty"`
	Verdicts []rollout.Verdict `json:"verdicts,omitempty"`
	Soak     rollout.Soak      `json:"soak,omitzero"`
}

// Note stores what a rollout is doing, and what it waits for.
type Note struct {
	Rollout rollout.ID     `json:"rollout"`
	Step    string         `json:"step"`
	Gate    rollout.Gate   `json:"gate,omitzero"`
	Closed  rollout.Closed `json:"closed,omitzero"`
}

// SoakUntil begins the soak of a wave that has been delivered.
type SoakUntil struct {
	rollout.WaveID
	Until time.Time `json:"until"`
}

// Judgement stores a wave's verdict.
type Judgement struct {
	rollout.WaveID
	Verdict rollout.Verdict `json:"verdict"`
	// Deletions are as in rollout.Clearance.
	Deletions []digest.Digest `json:"deletions,omitempty"`
}

// Finish records a rollout's end, unless one is recorded already.
type Finish struct {
	Rollout rollout.ID  `json:"rollout"`
	End     rollout.End `json:"end"`
}

// Finished is a rollout's end as it was recorded.
type Finished struct {
	rollout.End
	// Receivers counts those that are notified.
	Receivers int `json:"receivers,omitempty"`
}

// Event is a moment in a rollout that receivers hear of.
type Event string

// The events.
const (
	EventStarted  Event = "started"
	EventApproval Event = "approval"
	EventEnded    Event = "ended"
)

// Notice tells a rollout's receivers of an event.
type Notice struct {
	Rollout rollout.ID `json:"rollout"`
	Event   Event      `json:"event"`
	Step    string     `json:"step"`
	// Receivers is their count, and Receiver the one that an activity tells.
	Receivers int `json:"receivers"`
	Receiver  int `json:"receiver,omitempty"`
}

// SourceRun is the input of WorkflowSource. A rollout.SourceID will do for a first run.
type SourceRun struct {
	rollout.SourceID
	// Running are the rollouts that the run before has left open.
	Running []Queued    `json:"running,omitempty"`
	Timing  wire.Timing `json:"timing,omitzero"`
}
