// Package format1 turns what the store's first format held of rollouts into the model of
// package rollout. It is pure, and nothing else knows the old shapes.
//
// Format 1 named a revision by its origin: the rollout that first carried it. A retry had no number
// of its own, and an undo restored each cluster's earlier record. It kept no past labels, values or
// resources, so every version gets the present ones.
//
// A record that format 1 would have left alone comes out as current, so that no cluster is written to.
package format1

import (
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Each shape embeds its successor for the fields that have stayed the same.

// Origin is a revision, with the rollout that first carried it. A source's removal has no revision.
type Origin struct {
	Rollout  int           `json:"rollout"`
	Revision digest.Digest `json:"revision"`
	Commit   string        `json:"commit"`
	Fetched  int64         `json:"fetched"`
}

// revision has the digest for content, since format 1 had no fingerprints. The next fetch compares assignments instead.
func (o Origin) revision() rollout.Revision {
	return rollout.Revision{Digest: o.Revision, Content: o.Revision, Commit: o.Commit, Fetched: o.Fetched}
}

// Pass says which waves an origin was cleared for. A whole undo deleted it, and a
// later commit that changed nothing put its own revision into it.
type Pass struct {
	Origin
	Targets  []target.Target `json:"targets"`
	Complete bool            `json:"complete"`
}

// Source is what a source held beside its settings.
type Source struct {
	// Passes are newest first.
	Passes     []Pass `json:"passes"`
	LastUndone int    `json:"lastUndone"`
}

// Cluster is a cluster as it is now.
type Cluster struct {
	target.Cluster
	Inputs rollout.ClusterInputs
	// Version rose with each change of its inputs.
	Version int64
}

// Rollout is a rollout's record.
type Rollout struct {
	rollout.Rollout
	// Gate is the text of the gate that it waits at.
	Gate   string `json:"gate"`
	Origin Origin `json:"origin"`
	Plan   *Plan  `json:"plan"`

	// tallies and lastNames are by wave. Count fills them.
	tallies   map[int]rollout.Tally
	lastNames map[int]string
}

// Plan is a rollout's plan.
type Plan struct {
	rollout.Plan
	Sizes []int `json:"sizes"`
}

// Member is one cluster's part in a rollout.
type Member struct {
	rollout.Member
	// Origin is zero for an undo, and for a catch-up that delivers the record as it is.
	Origin    Origin `json:"origin"`
	Redeliver bool   `json:"redeliver"`
	// Undo holds the record that an undo restores.
	Undo *struct {
		To Assigned `json:"to"`
	} `json:"undo"`
	// Bundles, if any, are the only ones that a retry or an undo changes.
	Bundles []string `json:"bundles"`
	// Before is the record that its turn replaced.
	Before *Assigned `json:"before"`
}

// Assigned is a cluster's record with its standing.
type Assigned struct {
	Record   Record   `json:"record"`
	Standing Standing `json:"standing"`
}

// Record is what a cluster was assigned.
type Record struct {
	rollout.Record
	// TakenBack is what narrowed undos took back of one origin.
	TakenBack struct {
		Rollout int      `json:"rollout"`
		Bundles []string `json:"bundles"`
	} `json:"takenBack"`
}

// Standing is where a record came from.
type Standing struct {
	Origin Origin `json:"origin"`
	// ClusterVersion is the Cluster.Version that it was planned for.
	ClusterVersion int64 `json:"clusterVersion"`
	// Pinned means that an undo or a source's removal wrote it.
	Pinned bool `json:"pinned"`
}
