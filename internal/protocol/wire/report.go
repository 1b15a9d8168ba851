package wire

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Report is what runs in a cluster. Its text may quote values, though never
// secrets, so the hub stores it encrypted and nobody logs it.
type Report struct {
	// Sources has every source that the cluster holds a generation for, or has
	// failed to stage, ordered by name.
	Sources []SourceReport `json:"sources,omitempty"`
}

// SourceReport is the state of one source's releases.
type SourceReport struct {
	Source string `json:"source"`
	// Generation is the highest that the cluster has applied.
	Generation int64 `json:"generation"`
	// Set is the current set. It is empty if the agent cannot read its staged
	// copy, which makes the hub deliver it again.
	Set digest.Digest `json:"set,omitempty"`
	// Reason and Message say why the last set could not be staged or read.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Releases has each assignment of the set, then the source's releases that
	// the set leaves out.
	Releases []ReleaseStatus `json:"releases,omitempty"`
}

// ReleaseStatus is the state of one release.
type ReleaseStatus struct {
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
	// Digest is the assignment that State speaks of.
	Digest digest.Digest `json:"digest,omitempty"`
	// Deployed is the assignment of the deployed Helm revision, when that is not Digest:
	// the release waits, is paused or failed to upgrade, so an older assignment runs.
	// It is empty too if no revision is deployed, or the source did not make it.
	Deployed digest.Digest `json:"deployed,omitempty"`
	// Revision is the deployed Helm revision. Zero means that there is none.
	Revision int    `json:"revision,omitempty"`
	State    State  `json:"state"`
	Reason   Reason `json:"reason,omitempty"`
	// Recovering goes with StateNotReady while the cause may be ordinary life, such as a
	// scale-up or a drained node: nothing has failed or keeps crashing, and it has not lasted.
	Recovering bool `json:"recovering,omitempty"`
	// Drifted means that an object has drifted or is missing, whatever State and Reason are.
	Drifted bool `json:"drifted,omitempty"`
	// Message says what is wrong, or what is waited for.
	Message string `json:"message,omitempty"`
	// Since is when State or Reason last changed.
	Since time.Time `json:"since,omitzero"`
	// Next says what happens next, or what a person must do.
	Next string `json:"next,omitempty"`
	// Objects lists the first few that are unhealthy, drifted or left behind.
	Objects []ObjectStatus `json:"objects,omitempty"`
	// Diff is what a held release would do, with secrets masked: an adoption's unified diff, or a line for each deletion.
	Diff string `json:"diff,omitempty"`
	// Warnings say what the deployed revision asked for and did not get, such as a field that the cluster does not know.
	// They also name the objects that someone has exempted from correction.
	Warnings []string `json:"warnings,omitempty"`
	// Software has the deployed revision's chart, and the images of the live objects.
	// It is nil if nothing is installed, and from an older agent.
	Software *Software `json:"software,omitempty"`
}

// ObjectStatus says what is wrong with one object.
type ObjectStatus struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Message   string `json:"message"`
	// Details are drifted fields, pod reasons and Warning events, a line each.
	Details []string `json:"details,omitempty"`
}

// State is how a release stands against its assignment.
type State string

const (
	// StatePending means that the cluster has not reported this assignment. Only the hub says it.
	StatePending State = "Pending"
	// StateWaiting means that Helm has not run, because of something outside the bundle.
	StateWaiting State = "Waiting"
	// StateApplying means that Helm is running, or about to.
	StateApplying State = "Applying"
	// StateNotReady means deployed, with objects that are not healthy.
	StateNotReady State = "NotReady"
	// StateReady means that a deployed Helm revision has this digest, and its objects are healthy.
	StateReady State = "Ready"
	// StateModified means deployed and healthy, with objects that have drifted. It counts as ready.
	StateModified State = "Modified"
	// StateFailed means that the assignment could not be deployed, or the release removed.
	StateFailed State = "Failed"
	// StatePaused means that the release is left as it is, on request.
	StatePaused State = "Paused"
	// StateUnassigned means that the release runs, but its source no longer assigns it.
	StateUnassigned State = "Unassigned"
)

var worstFirst = []State{StateFailed, StateNotReady, StateWaiting, StateApplying, StatePending, StateModified, StateUnassigned, StatePaused, StateReady}

// States returns the states of a release, worst first.
func States() []State { return slices.Clone(worstFirst) }

// Rank is lower for a worse state. One from a newer program is the worst.
func (s State) Rank() int { return slices.Index(worstFirst, s) }

// Ready reports whether the state counts as ready.
func (s State) Ready() bool { return s == StateReady || s == StateModified }

// Reason is a cause in one word. It never holds users' text, so it may be
// logged, and shown in the Temporal UI.
type Reason string

// Reasons that concern a whole delivery.
const (
	ReasonOffline     Reason = "Offline"
	ReasonSuperseded  Reason = "Superseded"
	ReasonNotStaged   Reason = "ValuesNotStaged"
	ReasonAgentTooOld Reason = "AgentTooOld"
	ReasonHubError    Reason = "HubUnreachable"
	// ReasonUnaccounted means that an agent's Result left an assignment out.
	ReasonUnaccounted Reason = "Unaccounted"
	ReasonCheckFailed Reason = "CheckFailed"
	ReasonAPIError    Reason = "APIServerError"
)

// Reasons that concern one release.
const (
	ReasonBadBundle        Reason = "BadBundle"
	ReasonDependency       Reason = "DependencyNotReady"
	ReasonDependencyCycle  Reason = "DependencyCycle"
	ReasonValuesMissing    Reason = "ValuesMissing"
	ReasonValuesForbidden  Reason = "ValuesForbidden"
	ReasonValuesUnparsable Reason = "ValuesUnparsable"
	ReasonValuesEmpty      Reason = "ValuesEmpty"
	ReasonRenderFailed     Reason = "RenderFailed"
	ReasonUnknownKind      Reason = "UnknownKind"
	ReasonInvalidObject    Reason = "InvalidObject"
	ReasonImmutableField   Reason = "ImmutableField"
	ReasonForbidden        Reason = "Forbidden"
	ReasonPolicy           Reason = "PolicyForbids"
	ReasonNotOwned         Reason = "OwnedByAnother"
	ReasonHookFailed       Reason = "HookFailed"
	ReasonTooLarge         Reason = "ReleaseTooLarge"
	ReasonEmptyRelease     Reason = "EmptyRelease"
	ReasonUnhealthy        Reason = "Unhealthy"
	ReasonDrifted          Reason = "Drifted"
	ReasonDeleteFailed     Reason = "DeleteFailed"
	ReasonDeletePending    Reason = "DeletePending"
	ReasonTerminating      Reason = "Terminating"
	ReasonHelmRunning      Reason = "HelmRunning"
	ReasonFleetRunning     Reason = "FleetAgentRunning"
	ReasonAdoptionDiffers  Reason = "AdoptionNeedsApproval"
	ReasonDeletionHeld     Reason = "DeletionNeedsApproval"
)
