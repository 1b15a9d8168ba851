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
	// Waves order the clusters. A cluster is in the first wave that matches it, and those left over form a last wave,
	// `rest`. The default comes from the bundles' `rolloutStrategy`, or is one wave with no gate.
	Waves []Wave `json:"waves,omitempty"`
	// OnFailure says what follows a failed gate: `halt`, the default, or `undo`.
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// OnNewRevision says what a newer version does to a running rollout: `takeOver`, the default, or `finish`.
	OnNewRevision OnNewRevision `json:"onNewRevision,omitempty"`
	// UndoExempt names the bundles that an undo or a rollback leaves as they are.
	UndoExempt []string `json:"undoExempt,omitempty"`
	// Windows are the only times at which work on a cluster may start. The default is any time.
	Windows []window.Window `json:"windows,omitempty"`
	// Freezes are the times at which work on a cluster may not start.
	Freezes []window.Freeze `json:"freezes,omitempty"`
	// Removals limits what may be uninstalled or deleted without approval.
	Removals RemovalLimits `json:"removals,omitzero"`
	// Notify lists the receivers that are told of rollouts and incidents.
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
	// Name is the wave's name. It is required.
	Name string `json:"name"`
	// Criteria choose the clusters. With none, the wave takes all that remain.
	target.Criteria
	// Approval makes the wave wait for a person before it starts.
	Approval bool `json:"approval,omitempty"`
	// Approvers says whose approval the wave waits for. It implies Approval.
	Approvers Approvers `json:"approvers,omitzero"`
	// Windows replace the source's windows for this wave. Freezes still apply.
	Windows []window.Window `json:"windows,omitempty"`
	// MaxConcurrent is how many clusters are worked on at once. The default is all.
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`
	// MaxFailed is how many clusters may fail. After one more, no further cluster starts. The default is 0.
	MaxFailed *intstr.IntOrString `json:"maxFailed,omitempty"`
	// MinReady is how many clusters must be ready. The default is 1, or 0 if no cluster comes after the wave. A plan that
	// gives the wave fewer clusters is refused.
	MinReady *intstr.IntOrString `json:"minReady,omitempty"`
	// Soak is how long the wave must stay healthy.
	Soak duration.Duration `json:"soak,omitempty"`
	// Checks run after the soak, for each cluster that is ready.
	Checks []check.Check `json:"checks,omitempty"`
}

// RemovalLimits say how much a plan or an upgrade may remove before it waits for a person.
type RemovalLimits struct {
	// MaxReleases is how many releases a plan may remove, over all clusters. The default is 20.
	MaxReleases *int `json:"maxReleases,omitempty"`
	// MaxPercent is the share of the source's releases that a plan may remove from any one cluster. The default is 50.
	MaxPercent *int `json:"maxPercent,omitempty"`

	// MaxObjects is how many objects one upgrade may delete. The default is 2. An upgrade waits only if it is beyond
	// MaxObjectPercent too.
	MaxObjects *int `json:"maxObjects,omitempty"`
	// MaxObjectPercent is the share of a release's objects that one upgrade may delete. The default is 50.
	MaxObjectPercent *int `json:"maxObjectPercent,omitempty"`
	// MaxStateful is how many StatefulSets, claims, and objects that own or hold a claim one upgrade, or
	// the removal of one release, may drop. The default is 0.
	MaxStateful int `json:"maxStateful,omitempty"`
}
