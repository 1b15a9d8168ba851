package api

import (
	"strconv"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// RolloutKind says why a rollout runs.
type RolloutKind string

// The kinds of rollout.
const (
	// KindDeploy is asked for by `deploy`.
	KindDeploy RolloutKind = "deploy"
	// KindFollow rolls out what a poll, a webhook, `apply` or `source sync` finds new.
	KindFollow RolloutKind = "follow"
	// KindPromote rolls out a version that has succeeded in another source.
	KindPromote RolloutKind = "promote"
	// KindInputs rolls out a change of clusters' values, labels or groups, or of downstreamResources.
	KindInputs RolloutKind = "inputs"
	// KindCatchUp brings clusters that are new, back or in another wave to what passed their wave.
	KindCatchUp RolloutKind = "catch-up"
	KindRetry   RolloutKind = "retry"
	KindUndo    RolloutKind = "undo"
	// KindRollback returns releases to a kept version, and KindPin holds them as they are. Both leave a Pin.
	KindRollback RolloutKind = "rollback"
	KindPin      RolloutKind = "pin"
	// KindRemove removes the source.
	KindRemove RolloutKind = "remove"
)

// RolloutState is how far a rollout has come.
type RolloutState string

// The states of a rollout.
const (
	RolloutPending          RolloutState = "Pending"
	RolloutRunning          RolloutState = "Running"
	RolloutAwaitingApproval RolloutState = "AwaitingApproval"
	RolloutPaused           RolloutState = "Paused"
	RolloutSucceeded        RolloutState = "Succeeded"
	RolloutFailed           RolloutState = "Failed"
	RolloutAborted          RolloutState = "Aborted"
	RolloutSuperseded       RolloutState = "Superseded"
)

// Ended reports whether the state is final.
func (s RolloutState) Ended() bool {
	return s == RolloutSucceeded || s == RolloutFailed || s == RolloutAborted || s == RolloutSuperseded
}

// Rollout is a rollout's record. People name it like shop/7.
type Rollout struct {
	Source string       `json:"source"`
	Number int          `json:"number"`
	Kind   RolloutKind  `json:"kind"`
	State  RolloutState `json:"state"`
	// Step says in a line what it is doing or waiting for, or how it ended.
	Step string `json:"step,omitempty"`
	// GateID names the gate that it waits at, for Approve.
	GateID string `json:"gateId,omitempty"`
	// Quorum is set while it waits at a gate that names its approvers.
	Quorum *Quorum `json:"quorum,omitempty"`
	// Commit is a Git commit or a chart's version.
	Commit  string `json:"commit,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Of is the rollout that this one retries, undoes or rolls back to.
	Of int `json:"of,omitempty"`
	// Promotes names the rollout of another source whose version it takes, such as staging/7.
	Promotes string `json:"promotes,omitempty"`
	// UndoneBy is the latest undo of this one. An automatic undo is named here
	// by the time that this one has ended.
	UndoneBy int `json:"undoneBy,omitempty"`
	// SameAs is set if it was superseded because it brought the same as an earlier rollout. That one's outcome is its own.
	SameAs  int       `json:"sameAs,omitempty"`
	By      string    `json:"by"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Reason is what was given for a rollback, a pin or a promotion.
	Reason string `json:"reason,omitempty"`
	// PausedBy is set while it is paused.
	PausedBy string `json:"pausedBy,omitempty"`
	// Page is its address in the console, and URL that of its workflow in the Temporal UI.
	Page string `json:"page,omitempty"`
	URL  string `json:"url,omitempty"`
	// BadInput means that it failed on the source's settings or files, before any cluster was touched.
	BadInput bool `json:"badInput,omitempty"`
	// Problems are the errors and warnings of fetching and reading the source.
	Problems []problem.Problem `json:"problems,omitempty"`
	// Applied says what it has applied to the hub, if its source manages workspaces.
	Applied string `json:"applied,omitempty"`
	// NewWarnings are those of ignored input that the last revision did not have. The rollout asks about them.
	NewWarnings []problem.Problem `json:"newWarnings,omitempty"`
	Changes     Changes           `json:"changes"`
	Waves       []Wave            `json:"waves,omitempty"`
	Approvals   []Approval        `json:"approvals,omitempty"`
	// Signatures are the first hundred that a policy had verified for what it brings.
	Signatures []Signature `json:"signatures,omitempty"`
	// Settings, in the answer to a Deploy alone, are those of the source that it has changed.
	Settings []SettingChange `json:"settings,omitempty"`
	// Offline names the clusters that were passed over until they are back.
	Offline []string `json:"offline,omitempty"`
	// Paused names those that were passed over because they are paused, or outside their schedules.
	Paused []string `json:"paused,omitempty"`
	// Removals lists the first hundred of Changes.Remove.
	Removals []Removal `json:"removals,omitempty"`
	// ToChange is what GetChanges returns. Only the CLI fills it in.
	ToChange []WaveChanges `json:"toChange,omitempty"`
	// Causes groups what failed and, while it runs, what is being waited for.
	Causes   []Cause          `json:"causes,omitempty"`
	Clusters []RolloutCluster `json:"clusters,omitempty"`
}

// Name returns the rollout's name, such as shop/7.
func (r Rollout) Name() string { return r.Source + "/" + strconv.Itoa(r.Number) }

// Signature says who signed a commit, a chart or an image.
type Signature struct {
	// Kind is commit, submodule, gitChart, chart or image.
	Kind string `json:"kind"`
	// Name is the repository, the chart or the image.
	Name string `json:"name"`
	// Digest is a commit's hash, or a manifest's digest.
	Digest string `json:"digest"`
	// Tag is set if this Git tag of the commit was signed, and not the commit itself.
	Tag string `json:"tag,omitempty"`
	// Signer is the key's name in the policy, and Key its fingerprint.
	Signer string `json:"signer"`
	Key    string `json:"key"`
}

// StartedRollout names a rollout that a change of inputs has started.
type StartedRollout struct {
	Workspace string `json:"workspace"`
	Source    string `json:"source"`
	Number    int    `json:"number"`
}

// Name returns the rollout's name, such as shop/7.
func (r StartedRollout) Name() string { return Rollout{Source: r.Source, Number: r.Number}.Name() }

// Changes counts releases, over all clusters.
type Changes struct {
	Install   int `json:"install"`
	Upgrade   int `json:"upgrade"`
	Remove    int `json:"remove"`
	Unchanged int `json:"unchanged"`
	// Broken counts those that could not be planned, and stay as they are.
	Broken int `json:"broken"`
}

// Removal is a release that a plan uninstalls.
type Removal struct {
	Cluster string             `json:"cluster"`
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
}

// Wave is one wave's progress.
type Wave struct {
	Name string `json:"name"`
	// Clusters counts the wave's clusters in each state. They add up to all of them.
	Clusters map[Outcome]int `json:"clusters"`
	// Gates is as in PlanWave. GateID names the gate at which a person must let it start, if there is one.
	Gates  []string `json:"gates,omitempty"`
	GateID string   `json:"gateId,omitempty"`
	// Opens is when its window does, while it waits for that.
	Opens time.Time `json:"opens,omitzero"`
	// Soak is how long it must stay healthy. SoakUntil is set from when that begins until its verdict.
	Soak      duration.Duration `json:"soak,omitempty"`
	SoakUntil time.Time         `json:"soakUntil,omitzero"`
	Checks    []Check           `json:"checks,omitempty"`
	// Verdict is set once it has been judged.
	Verdict *Verdict `json:"verdict,omitempty"`
}

// Size counts the wave's clusters.
func (w Wave) Size() (total int) {
	for _, n := range w.Clusters {
		total += n
	}
	return total
}

// Verdict is the judgement of a wave's gate.
type Verdict struct {
	Passed bool `json:"passed"`
	// Objection says why it failed.
	Objection string    `json:"objection,omitempty"`
	At        time.Time `json:"at,omitzero"`
}

// Check is one of a wave's checks.
type Check struct {
	Name string `json:"name"`
	// Passed and Failed count clusters. Both are zero until it has run.
	Passed int `json:"passed"`
	Failed int `json:"failed"`
	// Detail says what was seen on one cluster: one that failed, if any did.
	Detail string `json:"detail,omitempty"`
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

// Outcomes returns the outcomes, in the order in which they are shown.
func Outcomes() []Outcome {
	return []Outcome{OutcomeReady, OutcomeFailed, OutcomeRunning, OutcomeStopped, OutcomeOffline, OutcomePaused, OutcomePending}
}

// RolloutCluster is one cluster's part in a rollout.
type RolloutCluster struct {
	Name    string  `json:"name"`
	Wave    string  `json:"wave"`
	Outcome Outcome `json:"outcome"`
}

// Cause is one thing that went wrong or is waited for, and where.
type Cause struct {
	// Failed is false for something that is still being waited for.
	Failed bool `json:"failed"`
	// Bundle is empty for a cause that concerns whole clusters.
	Bundle string      `json:"bundle,omitempty"`
	Reason wire.Reason `json:"reason,omitempty"`
	// Message, Objects and Diff are as on the first of Clusters.
	Message  string              `json:"message,omitempty"`
	Objects  []wire.ObjectStatus `json:"objects,omitempty"`
	Diff     string              `json:"diff,omitempty"`
	Clusters []string            `json:"clusters"`
}

// Approve opens the gate that a rollout waits at. With overrides it may be sent at any time.
type Approve struct {
	// GateID, if set, is the only gate that it may open. Set it, so that a request which is repeated cannot open the next.
	GateID string `json:"gateId,omitempty"`
	// Override holds for the rest of this rollout alone, and needs a reason: here, or in the query.
	Override []Override `json:"override,omitempty"`
	Reason   string     `json:"reason,omitempty"`
}

// Quorum says how far a gate is from opening.
type Quorum struct {
	// Takes reads like "2 people of the group sre, other than the requester".
	Takes      string   `json:"takes,omitempty"`
	ApprovedBy []string `json:"approvedBy,omitempty"`
	// Missing is how many more must approve. In the answer to an Approve, zero means that no gate waits.
	Missing int `json:"missing"`
}

// Override names a kind of wait that a hotfix skips.
type Override string

// What can be overridden.
const (
	OverrideWindow Override = "window"
	OverrideSoak   Override = "soak"
)

// Approval records an Approve.
type Approval struct {
	Approve
	// Gate is what was being waited for. It is empty for overrides alone.
	Gate string    `json:"gate,omitempty"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
}

// Scope narrows a retry or an undo. Empty means all of the rollout.
type Scope struct {
	Clusters []string `json:"clusters,omitempty"`
	Bundles  []string `json:"bundles,omitempty"`
	// Failed keeps only the releases that failed.
	Failed bool `json:"failed,omitempty"`
}
