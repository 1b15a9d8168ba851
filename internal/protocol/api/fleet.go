package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Census counts some clusters, and their releases, by state.
type Census struct {
	// AsOf is when the hub counted. For thousands of clusters that may be some seconds ago.
	AsOf     time.Time            `json:"asOf"`
	Clusters map[ClusterState]int `json:"clusters"`
	Releases map[wire.State]int   `json:"releases"`
}

// SomeClusters counts clusters, and names the first few.
type SomeClusters struct {
	Count int      `json:"count"`
	Names []string `json:"names,omitempty"`
}

// Overview is what needs a person in a workspace. Its size does not grow with the fleet's.
type Overview struct {
	Census
	// Troubles are the first few causes of failure and drift on clusters that are online, worst first.
	// They leave out releases that are on their way, are recovering, or have waited for less than a minute.
	Troubles     []Trouble `json:"troubles,omitempty"`
	MoreTroubles int       `json:"moreTroubles,omitempty"`
	// Offline and NotJoined leave out the clusters that are Claimed.
	Offline   SomeClusters   `json:"offline"`
	NotJoined SomeClusters   `json:"notJoined"`
	Claimed   SomeClusters   `json:"claimed"`
	Paused    SomeClusters   `json:"paused"`
	Sources   []SourceSpread `json:"sources"`
}

// Trouble is one bundle in one state, for one reason.
type Trouble struct {
	Source string      `json:"source"`
	Bundle string      `json:"bundle"`
	State  wire.State  `json:"state"`
	Reason wire.Reason `json:"reason,omitempty"`
	// Message is that of the first of Clusters, cut short.
	Message  string       `json:"message,omitempty"`
	Clusters SomeClusters `json:"clusters"`
}

// SourceSpread is a source, and what really runs in each of its waves.
type SourceSpread struct {
	Source
	// Mended means that Latest has failed, but that the clusters have since become ready on its commit.
	Mended bool         `json:"mended,omitempty"`
	Waves  []WaveSpread `json:"waves,omitempty"`
}

// WaveSpread is what runs in one wave.
type WaveSpread struct {
	// Name is empty if the source declares no waves.
	Name     string             `json:"name,omitempty"`
	Clusters int                `json:"clusters"`
	Releases map[wire.State]int `json:"releases"`
	// Runs has the newest version first.
	Runs []Run `json:"runs"`
}

// Running is the version that a release runs. The zero one is none.
type Running struct {
	// Version is the number of the rollout that brought it. It is zero while an older one runs than the release is assigned.
	Version int    `json:"version,omitempty"`
	Commit  string `json:"commit,omitempty"`
	// HeldBy and PinnedBy are as in ReleaseStatus.
	HeldBy   int `json:"heldBy,omitempty"`
	PinnedBy int `json:"pinnedBy,omitempty"`
}

// Answers reports whether it is what a rollout brought, or what a person chose in its place.
func (v Running) Answers(r Rollout) bool {
	return v.Commit == r.Commit || r.Commit == "" || v.HeldBy+v.PinnedBy != 0
}

// Run counts where a version runs.
type Run struct {
	Running
	Clusters int `json:"clusters"`
	Releases int `json:"releases"`
}

// StateDrifted is for GetGrid's query state. It chooses the releases that have drifted, whatever their states.
const StateDrifted = "Drifted"

// GridBundles is the most columns that one page of a grid has.
const GridBundles = 40

// Grid is one page of clusters by bundles, both worst first. Its Census is of what the query chooses, apart from its state.
type Grid struct {
	Census
	// Matched counts the clusters in all rows. AllRows and AllBundles count those of every page.
	Matched    int          `json:"matched"`
	AllRows    int          `json:"allRows"`
	AllBundles int          `json:"allBundles"`
	Bundles    []GridBundle `json:"bundles"`
	Rows       []GridRow    `json:"rows"`
}

// GridBundle is a column.
type GridBundle struct {
	Source string `json:"source"`
	Name   string `json:"name"`
}

// GridRow is clusters that are alike in all that the grid shows.
type GridRow struct {
	Clusters SomeClusters `json:"clusters"`
	State    ClusterState `json:"state"`
	Paused   bool         `json:"paused,omitempty"`
	// Labels are those that they all have.
	Labels map[string]string `json:"labels,omitempty"`
	// Cells has one for each of the grid's Bundles.
	Cells []GridCell `json:"cells"`
}

// GridCell is a release. It has State and Reason, or in a grid by version the other fields.
type GridCell struct {
	// Absent means that the clusters do not have the bundle.
	Absent bool        `json:"absent,omitempty"`
	State  wire.State  `json:"state,omitempty"`
	Reason wire.Reason `json:"reason,omitempty"`
	Running
	Chart string `json:"chart,omitempty"`
	// Behind means that another cluster runs a newer version of the bundle.
	Behind bool `json:"behind,omitempty"`
}
