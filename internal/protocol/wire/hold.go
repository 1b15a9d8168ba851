package wire

import "cmp"

// An agent holds a release until a person has seen what its upgrade would do. It writes nothing
// of that release, and reports a Failure that is Held. A Delivery that has its Approval lets it go on.

// DeletionLimits say how much the upgrade of one release may delete without approval.
type DeletionLimits struct {
	// An upgrade is held if it deletes more than MaxObjects that are also more than MaxPercent of the release.
	MaxObjects int `json:"maxObjects"`
	MaxPercent int `json:"maxPercent"`
	// MaxStateful counts StatefulSets, claims, and whatever owns or holds a claim.
	MaxStateful int `json:"maxStateful"`
}

// Held reports whether a release with this reason waits for approval.
func (r Reason) Held() bool { return r == ReasonAdoptionDiffers || r == ReasonDeletionHeld }

// Approval returns the entry of Delivery.Approved that lets a held release go on.
func (f Failure) Approval() string { return cmp.Or(string(f.Deletions), f.Bundle) }
