// Package flow names the hub's workflows and activities, and defines what they
// take and return. All of it enters Temporal's histories, so it holds names,
// digests, counts and reasons: never manifests, values or error texts.
package flow

import (
	"strconv"

	"go.temporal.io/sdk/temporal"
)

// TaskQueue is where workers take the hub's workflows and activities.
const TaskQueue = "slipway"

// ClusterQueue is where one cluster's agent takes its activities.
func ClusterQueue(workspace, cluster string) string { return "cluster/" + workspace + "/" + cluster }

// The workflows.
const (
	// WorkflowSource takes a Source. It orders the source's rollouts, and ends when idle.
	WorkflowSource = "Source"
	// WorkflowRollout takes a Rollout.
	WorkflowRollout = "Rollout"
	// WorkflowBatch takes a Batch of a large rollout, and returns a Remainder.
	WorkflowBatch = "Batch"
	// WorkflowNotify takes a Notice.
	WorkflowNotify = "Notify"
	// WorkflowDiff takes a Diff, and returns a Failure for each cluster that did not answer.
	WorkflowDiff = "Diff"
)

// The messages that workflows take.
const (
	// SignalWake tells a source's workflow that the store has work for it,
	// and a rollout that the window it waits for has moved.
	SignalWake = "wake"
	// SignalSupersede tells a rollout the number of the one that takes over.
	SignalSupersede = "supersede"
	// UpdateApprove takes an api.Approval.
	UpdateApprove = "approve"
	// UpdatePause takes a Pause.
	UpdatePause = "pause"
	// UpdateAbort takes the name of whoever asks.
	UpdateAbort = "abort"
)

// ErrorRefused is the type of the error with which a rollout rejects an update.
const ErrorRefused = "Refused"

// The search attributes of rollouts.
var (
	AttributeWorkspace = temporal.NewSearchAttributeKeyKeyword("SlipwayWorkspace")
	AttributeSource    = temporal.NewSearchAttributeKeyKeyword("SlipwaySource")
	AttributeCommit    = temporal.NewSearchAttributeKeyKeyword("SlipwayCommit")
	AttributeState     = temporal.NewSearchAttributeKeyKeyword("SlipwayState")
)

// Attributes lists the search attributes that a Temporal namespace must have.
func Attributes() []temporal.SearchAttributeKeyKeyword {
	return []temporal.SearchAttributeKeyKeyword{AttributeWorkspace, AttributeSource, AttributeCommit, AttributeState}
}

// Source names a source.
type Source struct {
	Workspace string `json:"workspace"`
	Name      string `json:"source"`
}

// WorkflowID is such as source/default/shop.
func (s Source) WorkflowID() string { return "source/" + s.Workspace + "/" + s.Name }

// Rollout returns the name of one of the source's rollouts.
func (s Source) Rollout(number int) Rollout { return Rollout{Source: s, Number: number} }

// Rollout names a rollout.
type Rollout struct {
	Source
	Number int `json:"number"`
}

// String is such as shop/7.
func (r Rollout) String() string { return r.Name + "/" + strconv.Itoa(r.Number) }

// WorkflowID is such as rollout/default/shop/7.
func (r Rollout) WorkflowID() string { return "rollout/" + r.Workspace + "/" + r.String() }

// Pause pauses or resumes a rollout.
type Pause struct {
	Paused bool   `json:"paused"`
	By     string `json:"by"`
}
