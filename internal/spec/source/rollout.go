package source

import (
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/check"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Rollout is a source's rollout policy.
type Rollout struct {
	// Waves replace the bundles' rolloutStrategy. A cluster is in the first
	// that matches it, and those left over form a last one.
	Waves []Wave `json:"waves,omitempty"`
	// OnFailure is Halt, the default, or Undo.
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// OnNewRevision is TakeOver, the default, or Finish.
	OnNewRevision OnNewRevision `json:"onNewRevision,omitempty"`
	// UndoExempt names the bundles that an undo leaves as they are.
	UndoExempt []string `json:"undoExempt,omitempty"`
	// Windows, if there are any, are the only times at which a cluster is started on.
	Windows  []window.Window `json:"windows,omitempty"`
	Freezes  []window.Freeze `json:"freezes,omitempty"`
	Removals RemovalLimits   `json:"removals,omitzero"`
	// Notify lists who is told of each rollout.
	Notify []notify.Receiver `json:"notify,omitempty"`
}

// OnFailure says what follows a failed gate.
type OnFailure string

// The choices of OnFailure.
const (
	Halt OnFailure = "halt"
	Undo OnFailure = "undo"
)

// OnNewRevision says what becomes of a running rollout when a newer one arrives.
type OnNewRevision string

// The choices of OnNewRevision.
const (
	TakeOver OnNewRevision = "takeOver"
	Finish   OnNewRevision = "finish"
)

// Wave is a group of clusters and the gate after it.
type Wave struct {
	Name string `json:"name"`
	// Criteria choose the clusters. With none, the wave takes all that remain.
	target.Criteria
	// Approval makes the wave wait for a person before it starts.
	Approval bool `json:"approval,omitempty"`
	// Approvers, if it is given, makes the wave wait too, and says for whom.
	Approvers Approvers `json:"approvers,omitzero"`
	// Windows replace the source's for this wave.
	Windows []window.Window `json:"windows,omitempty"`
	// MaxConcurrent is a count of clusters, or a percentage of the wave's. Nil means all.
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`
	// MaxFailed is a count or a percentage. Nil means 0.
	MaxFailed *intstr.IntOrString `json:"maxFailed,omitempty"`
	// MinReady is a count or a percentage. Nil means 1.
	MinReady *intstr.IntOrString `json:"minReady,omitempty"`
	// Soak is how long the wave must stay healthy.
	Soak duration.Duration `json:"soak,omitempty"`
	// Checks run after the soak, for each cluster that is ready.
	Checks []check.Check `json:"checks,omitempty"`
}

// RemovalLimits say how much a plan or an upgrade may remove before it waits for a person.
type RemovalLimits struct {
	// MaxReleases counts over all clusters. Nil means 20.
	MaxReleases *int `json:"maxReleases,omitempty"`
	// MaxPercent is of the source's releases on any one cluster. Nil means 50.
	MaxPercent *int `json:"maxPercent,omitempty"`

	// An upgrade waits if it deletes more than MaxObjects of one release that are also
	// more than MaxObjectPercent of it. Nil means 2 and 50.
	MaxObjects       *int `json:"maxObjects,omitempty"`
	MaxObjectPercent *int `json:"maxObjectPercent,omitempty"`
	// MaxStateful counts the StatefulSets, claims and owners of claims that one upgrade deletes.
	MaxStateful int `json:"maxStateful,omitempty"`
}
