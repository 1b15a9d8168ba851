package api

import (
	"encoding/json"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Upload names an uploaded folder, for source.Spec.Upload.
type Upload struct {
	Digest digest.Digest `json:"digest"`
}

// Deploy sets a source to Spec, and rolls it out once.
type Deploy struct {
	Spec source.Spec `json:"spec"`
	// Replace allows changing a source that follows.
	Replace bool `json:"replace,omitempty"`
	// Named means that a person chose the source's name, which was not made from the folder's.
	Named bool `json:"named,omitempty"`
	// Agreed allows the changes of settings that lose something.
	Agreed bool `json:"agreed,omitempty"`
}

// Promote takes a version of the source that a source names in its from.
type Promote struct {
	Source string `json:"source"`
	// Rollout is the one that brought the version. Zero means the newest that can be promoted.
	Rollout int `json:"rollout,omitempty"`
}

// Source is what may be shown of a source.
type Source struct {
	Name string `json:"name"`
	// From is a Git URL, a chart, "upload", or such as "source staging".
	From   string `json:"from"`
	Ref    string `json:"ref,omitempty"`
	Follow bool   `json:"follow,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	// Upstream is the source whose versions it takes, if it takes any.
	Upstream string `json:"upstream,omitempty"`
	// WaveNames are those of the waves that its policy declares, in order.
	WaveNames []string `json:"waveNames,omitempty"`
	// Problem says why the last poll failed. What was last rolled out keeps running.
	Problem      string    `json:"problem,omitempty"`
	ProblemSince time.Time `json:"problemSince,omitzero"`
	// Unsent says why its receivers do not take the messages of incidents that wait for them.
	Unsent []string `json:"unsent,omitempty"`
	// Latest is the newest rollout, catch-ups and pins aside, without Clusters. It has Causes and Offline only if it failed.
	Latest *Rollout `json:"latest,omitempty"`
	Pins   []Pin    `json:"pins,omitempty"`
	// Managed is set if a source has applied this one.
	Managed *ManagedObject `json:"managed,omitempty"`
	// Manages lists the workspaces to which it applies objects, and Left those of its objects that have left Git.
	Manages []string        `json:"manages,omitempty"`
	Left    []ManagedObject `json:"left,omitempty"`
	Held    *Held           `json:"heldCommit,omitempty"`
}

// SourceDetail is all that may be shown of one source.
type SourceDetail struct {
	Source
	Labels    map[string]string `json:"labels,omitempty"`
	ChangedBy string            `json:"changedBy,omitempty"`
	// Settings are by path, such as rollout.waves[production].approval. They hold no secret and no chart's values.
	Settings map[string]string `json:"settings"`
	// Versions are those that a rollback can name, newest first.
	Versions []Version `json:"versions"`
	// Objects are those that it has applied to the hub.
	Objects []ManagedObject `json:"objects,omitempty"`
}

// Version is what one rollout has brought.
type Version struct {
	Rollout int `json:"rollout"`
	// Commit is empty for an upload, and if only inputs have changed.
	Commit  string    `json:"commit,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Started time.Time `json:"started"`
	// Passed names the waves whose gates it has passed.
	Passed   []string `json:"passed"`
	UndoneBy int      `json:"undoneBy,omitempty"`
}

// Apply creates or replaces objects. It deletes none.
type Apply struct {
	Objects []Object `json:"objects"`
	DryRun  bool     `json:"dryRun,omitempty"`
	// Agreed is as in Deploy. A dry run needs none.
	Agreed bool `json:"agreed,omitempty"`
}

// Object has a workspace, and exactly one of the fields after it.
type Object struct {
	// Origin is the file and line that it was read from, for errors.
	Origin     string                 `json:"origin,omitempty"`
	Workspace  string                 `json:"workspace"`
	Source     *source.Source         `json:"source,omitempty"`
	Cluster    *ClusterSpec           `json:"cluster,omitempty"`
	Group      *target.Group          `json:"group,omitempty"`
	Credential *credential.Credential `json:"credential,omitempty"`
	// Resource is a Secret or ConfigMap for downstreamResources.
	Resource *assignment.Copy `json:"resource,omitempty"`
	Schedule *window.Schedule `json:"schedule,omitempty"`
	Policy   *policy.Policy   `json:"policy,omitempty"`
}

// ClusterSpec is what an operator says of a cluster. One that is new gets its
// join token from `cluster token`.
type ClusterSpec struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// TemplateValues is a JSON object.
	TemplateValues json.RawMessage `json:"templateValues,omitempty"`
	Paused         bool            `json:"paused,omitempty"`
}

// Applied has an entry for each object, in order.
type Applied struct {
	Objects []AppliedObject `json:"objects"`
	// Warnings name the sources, other than those applied, that are newly sent a credential, and the changed objects that a source manages.
	Warnings []string `json:"warnings,omitempty"`
	// Settings are those of existing sources that are changed.
	Settings []SettingChange `json:"settings,omitempty"`
	// Rollouts take the changed clusters, groups and resources to the sources that read them.
	Rollouts []StartedRollout `json:"rollouts,omitempty"`
}

// AppliedObject says what became of an object, or would.
type AppliedObject struct {
	Workspace string      `json:"workspace"`
	Kind      string      `json:"kind"`
	Name      string      `json:"name"`
	Result    ApplyResult `json:"result"`
}

// ApplyResult is what became of an object.
type ApplyResult string

// The results.
const (
	Created   ApplyResult = "created"
	Changed   ApplyResult = "changed"
	Unchanged ApplyResult = "unchanged"
)
