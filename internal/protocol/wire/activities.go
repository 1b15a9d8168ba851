package wire

import (
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// The activities that an agent runs. All are safe to repeat, and heartbeat at
// least every Timing.CheckIn. Each checks in before it returns, so the store
// holds the full text behind a result by the time a workflow sees it.
//
// Whatever they take, return, heartbeat or fail with enters a Temporal history,
// and so holds only names, digests, counts and Reasons. A failure is an
// ApplicationError whose type is a Reason, or BundlesFailed.
const (
	// ActivityStageValues takes a Delivery. It fetches the set, writes it to
	// immutable Secrets in the agent's namespace, and verifies what it wrote.
	// It changes no release, and writes nothing that is already in place.
	ActivityStageValues = "StageValues"
	// ActivityApply takes a Delivery and returns a Result. It reads the staged
	// set, makes it the source's current one, and waits until each release is
	// ready, has failed or has used up its timeout. The work goes on without it.
	// It fails with ReasonNotStaged, without retry, if the staged set is missing
	// or corrupt, and with ReasonSuperseded if it meets a higher generation.
	ActivityApply = "Apply"
	// ActivityRemove takes Removals and returns a Result, in which Ready counts
	// the releases that are gone, or were rightly left alone.
	ActivityRemove = "Remove"
)

// BundlesFailed is the type of the error with which Apply and Remove end if any
// bundle failed. It is not retried, and its details are the Result.
const BundlesFailed = "BundlesFailed"

// Delivery names the set that a cluster must run for a source.
type Delivery struct {
	Source     string        `json:"source"`
	Generation int64         `json:"generation"`
	Set        digest.Digest `json:"set"`
	// Limits hold an upgrade that deletes more, until the next delivery brings others. A hub that cannot approve sends none.
	Limits *DeletionLimits `json:"limits,omitempty"`
	// Approved has the Approval of each held release that a person has let go on.
	Approved []string `json:"approved,omitempty"`
	// Undone names the bundles whose assignment an undo chose. Their releases
	// give up the adopted objects that they no longer render, and do not delete them.
	Undone []string `json:"undone,omitempty"`
	// Unproven names those of Undone whose undone versions never passed the cluster's
	// gate. The objects that those versions added do not count against Limits.
	Unproven []string `json:"unproven,omitempty"`
}

// Removals are the releases to uninstall from a cluster.
type Removals struct {
	Source string `json:"source"`
	// Generation is that of the set that no longer assigns them. An agent that
	// has seen a higher one fails with ReasonSuperseded.
	Generation int64                `json:"generation"`
	Removals   []assignment.Removal `json:"removals"`
}

// Result accounts for every assignment of a set, or every removal:
// Ready + Paused + len(Failed) is their number.
type Result struct {
	Ready  int       `json:"ready"`
	Paused int       `json:"paused,omitempty"`
	Failed []Failure `json:"failed,omitempty"`
}

// Failure is a bundle that did not get ready, or was not removed.
type Failure struct {
	Bundle string `json:"bundle"`
	Reason Reason `json:"reason"`
	// Deletions, with ReasonDeletionHeld, names the assignment together with the list of what it would delete.
	Deletions digest.Digest `json:"deletions,omitempty"`
}
