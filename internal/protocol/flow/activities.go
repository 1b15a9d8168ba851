package flow

import (
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Activity names an activity by what it takes and returns, so that the compiler checks both its callers and its code.
type Activity[In, Out any] string

// None is the result of an activity that has none.
type None struct{}

// The hub's activities that only read and write the store. Workflows run them as local activities. All are safe to repeat.
const (
	ReadQueue  Activity[rollout.SourceID, Queue] = "ReadQueue"
	Begin      Activity[rollout.ID, Begun]       = "Begin"
	ReadOrders Activity[rollout.ID, Orders]      = "ReadOrders"
	NoteStep   Activity[Note, None]              = "NoteStep"
	// LookUpWindow returns when a wave's window opens, or zero if it is open.
	LookUpWindow Activity[rollout.WaveID, time.Time] = "LookUpWindow"
	// RecordOutcomes takes reports of one wave.
	RecordOutcomes Activity[[]Report, Progress]       = "RecordOutcomes"
	CountClusters  Activity[rollout.WaveID, Progress] = "CountClusters"
	// BeginSoak returns when the soak ends, which is as it was first told.
	BeginSoak     Activity[SoakUntil, time.Time] = "BeginSoak"
	RecordVerdict Activity[Judgement, None]      = "RecordVerdict"
	// Complete returns the members whose removals are due.
	Complete  Activity[rollout.ID, []int] = "Complete"
	RecordEnd Activity[Finish, Finished]  = "RecordEnd"
)

// The hub's other activities. All are safe to repeat.
const (
	// MakeVersion fetches, if the rollout does.
	MakeVersion Activity[rollout.ID, Made]    = "MakeVersion"
	MakePlan    Activity[rollout.ID, Planned] = "Plan"
	Record      Activity[Turns, Recorded]     = "Record"
	// AwaitOnline returns the members that came online.
	AwaitOnline Activity[Turns, []int] = "AwaitOnline"
	// WatchHealth goes on until more of a wave's clusters have failed than it allows, or it is cancelled.
	WatchHealth Activity[rollout.WaveID, Progress] = "WatchHealth"
	JudgeHealth Activity[rollout.WaveID, Progress] = "JudgeHealth"
	RunChecks   Activity[rollout.WaveID, Progress] = "RunChecks"
	// AwaitEnd waits until a rollout's workflow has closed, and returns whether it was terminated.
	AwaitEnd Activity[rollout.ID, bool] = "AwaitEnd"
	// Notify tells one receiver.
	Notify Activity[Notice, None] = "Notify"
)

// The agent's activities. Package wire describes them.
const (
	StageValues Activity[wire.Delivery, None]        = wire.ActivityStageValues
	Apply       Activity[wire.Delivery, wire.Result] = wire.ActivityApply
	Remove      Activity[wire.Removals, wire.Result] = wire.ActivityRemove
	Compare     Activity[wire.DiffRequest, None]     = wire.ActivityDiff
	Inspect     Activity[wire.InspectRequest, None]  = wire.ActivityInspect
	Repair      Activity[wire.RepairRequest, None]   = wire.ActivityRepair
)

// ErrorEnded is the type of the error with which an activity refuses to work for a rollout that has ended.
const ErrorEnded = "Ended"
