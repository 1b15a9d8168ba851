// Package flow names the hub's workflows and activities, and defines what they
// take and return. All of it enters Temporal's histories, so it holds names,
// digests, counts and reasons: never manifests, values or error texts.
package flow

import (
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// TaskQueue is where workers take the hub's workflows and activities. A release whose workflows cannot
// replay those of the last takes a new one, and adds the old one to RetiredQueues.
const TaskQueue = "slipway-2"

// RetiredQueues returns the task queues of earlier releases. What still runs on one is ended, and goes on from the store.
func RetiredQueues() []string { return []string{"slipway"} }

// ClusterQueue is where one cluster's agent takes its activities.
func ClusterQueue(workspace, cluster string) string { return "cluster/" + workspace + "/" + cluster }

// The workflows.
const (
	// WorkflowSource takes a rollout.SourceID. It starts the source's rollouts, and ends when idle.
	WorkflowSource = "Source"
	// WorkflowRollout takes a rollout.ID.
	WorkflowRollout = "Rollout"
	// WorkflowBatch takes a Batch of a large rollout, and returns a Remainder.
	WorkflowBatch = "Batch"
	// WorkflowNotify takes a Notice.
	WorkflowNotify = "Notify"
	// WorkflowAsk takes an Ask, and returns a Failure for each cluster that did not answer.
	// Recorded histories fix its name, which is that of its first question.
	WorkflowAsk = "Diff"
)

// SignalWake tells a source's or a rollout's workflow to read the store again. It is the only
// message that they take, and carries nothing: whoever can reach Temporal cannot open a gate.
const SignalWake = "wake"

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

// SourceWorkflowID is such as source/default/shop.
func SourceWorkflowID(id rollout.SourceID) string { return "source/" + id.Workspace + "/" + id.Name }

// RolloutWorkflowID is such as rollout/default/shop/7.
func RolloutWorkflowID(id rollout.ID) string { return "rollout/" + id.Workspace + "/" + id.String() }
