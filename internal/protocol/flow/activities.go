package flow

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// The hub's activities, with what each takes → returns. All are safe to repeat.
// Those marked local only read and write the store, and the timeline shows their names alone.
const (
	ActivityQueue    = "ReadQueue"      // local: Source → Queue
	ActivityBegin    = "ReadRequest"    // local: Rollout → Begun
	ActivityFetch    = "Fetch"          // Rollout → Fetched
	ActivityPlan     = "Plan"           // Rollout → Plan
	ActivityNote     = "NoteStep"       // local: Note
	ActivityOpens    = "LookUpWindow"   // local: WaveOf → time.Time, zero if the window is open
	ActivityRecord   = "Record"         // Record → Recorded
	ActivityAwait    = "Await"          // Record → []int, the positions that came online
	ActivityReport   = "RecordOutcome"  // local: []Report, of one wave → Tally
	ActivityTally    = "CountClusters"  // local: WaveOf → Tally
	ActivitySoak     = "Soak"           // Soak → Tally
	ActivityCheck    = "Check"          // WaveOf → Tally
	ActivityPass     = "PassGate"       // local: WaveOf
	ActivityComplete = "LookUpRemovals" // local: Rollout → []int, the positions with removals due
	ActivityFinish   = "RecordEnd"      // local: Finish → Finish, as it was recorded
	ActivityNotify   = "Notify"         // Notice, for one receiver
)

// Queue is a source's rollouts that have not ended, oldest first.
type Queue struct {
	Rollouts []Queued `json:"rollouts,omitempty"`
	// LetFinish means that a newer revision waits for a running rollout.
	LetFinish bool        `json:"letFinish,omitempty"`
	Timing    wire.Timing `json:"timing"`
}

// Queued is a rollout that has not ended.
type Queued struct {
	Number int             `json:"number"`
	Kind   api.RolloutKind `json:"kind"`
	// Obsolete marks a catch-up that waits for approval of removals that are no longer pending.
	Obsolete bool `json:"obsolete,omitempty"`
}

// Begun is what a rollout starts from. It may have been started before, and lost.
type Begun struct {
	// Ended means that there is nothing to do.
	Ended     bool            `json:"ended,omitempty"`
	Kind      api.RolloutKind `json:"kind"`
	Commit    string          `json:"commit,omitempty"`
	Paused    bool            `json:"paused,omitempty"`
	Approvals []api.Approval  `json:"approvals,omitempty"`
	// Receivers counts those that are notified.
	Receivers int         `json:"receivers,omitempty"`
	Timing    wire.Timing `json:"timing"`
}

// Fetched is a rollout's revision.
type Fetched struct {
	Commit string `json:"commit,omitempty"`
	// End, if set, is how the rollout must end. The problems are in the store.
	End *End `json:"end,omitempty"`
}

// End is how a rollout ends.
type End struct {
	State api.RolloutState `json:"state"`
	Step  string           `json:"step"`
	// Undo asks for what the rollout recorded to be taken back.
	Undo bool `json:"undo,omitempty"`
}

// Finish records a rollout's end, unless one is recorded already.
type Finish struct {
	Rollout Rollout `json:"rollout"`
	End
	// Untold, in the result, counts the receivers if it was this call that ended the rollout.
	Untold int `json:"untold,omitempty"`
}

// Plan is the outline of a stored plan. Its clusters are numbered from zero in
// wave order, and workflows pass these positions, so that no input grows with the fleet.
type Plan struct {
	// End, if set, is how the rollout must end.
	End     *End        `json:"end,omitempty"`
	Changes api.Changes `json:"changes"`
	// Objection says why the removals need approval.
	Objection      string `json:"objection,omitempty"`
	Waves          []Wave `json:"waves,omitempty"`
	MaxFailedWaves int    `json:"maxFailedWaves,omitempty"`
	MaxUnavailable int    `json:"maxUnavailable,omitempty"`
	Tolerant       bool   `json:"tolerant,omitempty"`
	UndoOnFailure  bool   `json:"undoOnFailure,omitempty"`
}

// Wave is the clusters from First on, and the gate after them.
type Wave struct {
	Name          string            `json:"name"`
	First         int               `json:"first"`
	Clusters      int               `json:"clusters"`
	Approval      bool              `json:"approval,omitempty"`
	MaxConcurrent int               `json:"maxConcurrent"`
	MaxFailed     int               `json:"maxFailed"`
	MinReady      int               `json:"minReady,omitempty"`
	Soak          duration.Duration `json:"soak,omitempty"`
	Checks        int               `json:"checks,omitempty"`
}

// WaveOf names a wave of a rollout by its index.
type WaveOf struct {
	Rollout Rollout `json:"rollout"`
	Wave    int     `json:"wave"`
}

// Place names a cluster of a rollout by its position.
type Place struct {
	Rollout  Rollout `json:"rollout"`
	Position int     `json:"position"`
}

// Note stores what a rollout is doing, and what it has been told.
type Note struct {
	Rollout   Rollout          `json:"rollout"`
	State     api.RolloutState `json:"state"`
	Step      string           `json:"step"`
	Gate      string           `json:"gate,omitempty"`
	Approvals []api.Approval   `json:"approvals,omitempty"`
	Closed    Closed           `json:"closed,omitzero"`
}

// Closed is a wave that waits for its window. It is zero if none does.
type Closed struct {
	Wave  int       `json:"wave"`
	Until time.Time `json:"until"`
}

// Batch is some clusters of one wave, and what to do on them.
type Batch struct {
	WaveOf
	Positions []int `json:"positions"`
	// Limit is how many are worked on at once.
	Limit int `json:"limit"`
	// Remove uninstalls, where otherwise the batch delivers.
	Remove bool `json:"remove,omitempty"`
	// Approved are the adoptions that a person has seen, and let go on.
	Approved []Adoption  `json:"approved,omitempty"`
	Timing   wire.Timing `json:"timing"`
}

// Adoption is the bundles of one cluster that would change objects which Fleet installed.
type Adoption struct {
	Position int      `json:"position"`
	Bundles  []string `json:"bundles"`
}

// Remainder is the part of a batch that must be run again.
type Remainder struct {
	// Held were not started, because the rollout is paused or its window closed.
	Held []int `json:"held,omitempty"`
	// Adoptions wait for approval. Each includes the bundles that were approved before.
	Adoptions []Adoption `json:"adoptions,omitempty"`
}

// Record writes the assignments of some clusters.
type Record struct {
	WaveOf
	Positions []int `json:"positions"`
	// Remove asks for their removals instead.
	Remove bool `json:"remove,omitempty"`
}

// Recorded accounts for a Record's clusters. Those that it leaves out need no
// work, or are not to be started because too many have failed.
type Recorded struct {
	Tasks   []Task `json:"tasks,omitempty"`
	Offline []int  `json:"offline,omitempty"`
	// Held is as in Remainder.
	Held []int `json:"held,omitempty"`
}

// Task is work for one cluster's agent: a delivery or removals.
type Task struct {
	Position int               `json:"position"`
	Cluster  string            `json:"cluster"`
	Delivery wire.Delivery     `json:"delivery,omitzero"`
	Removals wire.Removals     `json:"removals,omitzero"`
	Timeout  duration.Duration `json:"timeout"`
}

// Report stores how a task went.
type Report struct {
	Place
	Generation int64       `json:"generation"`
	Remove     bool        `json:"remove,omitempty"`
	Result     wire.Result `json:"result"`
	// Reason, if set, is why there is no Result.
	Reason wire.Reason `json:"reason,omitempty"`
}

// Succeeded reports whether the agent answered, and failed nothing.
func (r Report) Succeeded() bool { return r.Reason == "" && len(r.Result.Failed) == 0 }

// Soak judges a wave's ready clusters by what they have reported since From.
type Soak struct {
	WaveOf
	From time.Time `json:"from"`
	// Watch makes it go on until more have failed than the wave allows, or it is cancelled.
	Watch bool `json:"watch,omitempty"`
}

// Tally is how a wave's clusters stand.
type Tally struct {
	Wave     int                 `json:"wave"`
	Clusters map[api.Outcome]int `json:"clusters"`
	// Failures are the first few failed clusters.
	Failures []Failure `json:"failures,omitempty"`
}

// Failure is a failed cluster, with bundles and reasons such as "web: Unhealthy".
type Failure struct {
	Cluster string `json:"cluster"`
	Why     string `json:"why"`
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
	Rollout Rollout `json:"rollout"`
	Event   Event   `json:"event"`
	Step    string  `json:"step"`
	// Receivers is their count, and Receiver the one that an activity tells.
	Receivers int `json:"receivers"`
	Receiver  int `json:"receiver,omitempty"`
}

// Diff has agents compare a plan with their live objects.
type Diff struct {
	Workspace string      `json:"workspace"`
	Clusters  []DiffTask  `json:"clusters"`
	Timing    wire.Timing `json:"timing"`
}

// DiffTask is one cluster's part in a Diff.
type DiffTask struct {
	Cluster string           `json:"cluster"`
	Request wire.DiffRequest `json:"request"`
}
