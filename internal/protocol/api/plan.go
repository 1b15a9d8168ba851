package api

import (
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Preview asks what a deploy would do. It changes nothing.
type Preview struct {
	// Spec is as in Deploy. Without it, the source's own settings are used,
	// with Ref, Images, Rollout and Manages in their place if given.
	Spec    *source.Spec    `json:"spec,omitempty"`
	Ref     string          `json:"ref,omitempty"`
	Images  []source.Image  `json:"images,omitempty"`
	Rollout *source.Rollout `json:"rollout,omitempty"`
	Manages []string        `json:"manages,omitempty"`
	// Named is as in Deploy.
	Named bool `json:"named,omitempty"`
	// Diff has the agents compare the plan with their live objects.
	Diff bool `json:"diff,omitempty"`
}

// Plan is what a deploy would do.
type Plan struct {
	Source   string            `json:"source"`
	Commit   string            `json:"commit,omitempty"`
	Problems []problem.Problem `json:"problems,omitempty"`
	Changes  Changes           `json:"changes"`
	// Isolated marks a planner's plan. It compares Commit with Base, with stand-ins for all secrets, and asks no cluster.
	Isolated bool   `json:"isolated,omitempty"`
	Base     string `json:"base,omitempty"`
	// Settings are those of the source that the deploy would change.
	Settings []SettingChange `json:"settings,omitempty"`
	// NeedsApproval says why the rollout would wait for a person before its first wave, if it would.
	NeedsApproval string     `json:"needsApproval,omitempty"`
	Waves         []PlanWave `json:"waves"`
	// Hub is set if the source manages workspaces.
	Hub *HubPlan `json:"hub,omitempty"`
	// Pins are the source's. The releases that they hold stay as they are.
	Pins []Pin `json:"pins,omitempty"`
	// Offline names the clusters that are offline, and so have no diff.
	Offline []string `json:"offline,omitempty"`
	// Groups has the clusters on which anything would change, those alike together.
	Groups []PlanGroup `json:"groups"`
	// Drift comes with Preview.Diff. It is in the releases that the deploy would not write to.
	Drift []PlanDrift `json:"drift,omitempty"`
}

// PlanDrift is a release that has drifted alike on some clusters, by their last reports.
type PlanDrift struct {
	Clusters []string           `json:"clusters"`
	Bundle   string             `json:"bundle"`
	Release  assignment.Release `json:"release"`
	// Objects are the first few that are wrong.
	Objects []wire.ObjectStatus `json:"objects,omitempty"`
}

// PlanWave is a wave as it would run.
type PlanWave struct {
	Name     string   `json:"name"`
	Clusters []string `json:"clusters"`
	// Gates describes its approval, limits, soak and checks, a phrase each.
	Gates []string `json:"gates,omitempty"`
}

// PlanGroup is clusters with the same changes and the same diffs.
type PlanGroup struct {
	Clusters []string      `json:"clusters"`
	Releases []PlanRelease `json:"releases"`
}

// PlanRelease is one release that would change.
type PlanRelease struct {
	Bundle string `json:"bundle"`
	// Release is left out for a bundle that is broken.
	Release assignment.Release `json:"release,omitzero"`
	// Action is "install", "upgrade", "remove" or "broken".
	Action string `json:"action"`
	// Error says why the bundle is broken, or its diff could not be made.
	Error string `json:"error,omitempty"`
	// Diff is a unified diff against the live objects, with Secrets masked.
	Diff string `json:"diff,omitempty"`
	// NeedsApproval says why the upgrade would wait for a person, and Deletions has a line for each object that counts. They come with Diff.
	NeedsApproval string `json:"needsApproval,omitempty"`
	Deletions     string `json:"deletions,omitempty"`
	// From and To are its chart and images, if an agent was asked and could render it.
	From *wire.Software `json:"from,omitempty"`
	To   *wire.Software `json:"to,omitempty"`
}
