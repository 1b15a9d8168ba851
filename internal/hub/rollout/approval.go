package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Refusal is a request that the state of a rollout or a source rules out. Its text is for the person who asked.
type Refusal struct{ text string }

func (r Refusal) Error() string { return r.text }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Sprintf(format, args...)} }

// Gate is a point at which a rollout waits for a person. The zero Gate is open.
type Gate struct {
	// ID is unique within its rollout, such as wave-production.
	ID string `json:"id"`
	// What completes "waiting for approval of".
	What string `json:"what"`
}

// The IDs of hold gates begin with one of these. A gate that asks about both is one for deletions.
const (
	adoptionPrefix  = "adoption-"
	deletionsPrefix = "deletions-"
)

// HoldGate returns a wave's next gate for releases that agents hold, for the given reasons.
// Each is new, because an earlier approval saw other changes.
func HoldGate(wave string, reasons []wire.Reason, approved []string) Gate {
	var prefix string
	var what []string
	if slices.Contains(reasons, wire.ReasonAdoptionDiffers) {
		prefix, what = adoptionPrefix, append(what, "changing objects that Fleet installed")
	}
	if slices.Contains(reasons, wire.ReasonDeletionHeld) {
		prefix, what = deletionsPrefix, append(what, "deleting objects in an upgrade")
	}
	id := func(part int) string { return fmt.Sprintf("%s%s-%d", prefix, wave, part) }
	part := 1
	for slices.Contains(approved, id(part)) {
		part++
	}
	gate := Gate{ID: id(part), What: strings.Join(what, " and ") + ", in wave " + wave}
	if part > 1 {
		gate.What += fmt.Sprintf(" (part %d)", part)
	}
	return gate
}

// ForDeletions reports whether it asks about what upgrades would delete.
func (g Gate) ForDeletions() bool { return strings.HasPrefix(g.ID, deletionsPrefix) }

// Override names a kind of wait that a hotfix skips.
type Override string

// What can be overridden.
const (
	OverrideWindow Override = "window"
	OverrideSoak   Override = "soak"
)

// Approval counts towards a gate, grants overrides for the rest of its rollout, or both.
type Approval struct {
	// GateID and Gate, which says what was approved, are empty for overrides alone.
	GateID   string     `json:"gateId,omitempty"`
	Gate     string     `json:"gate,omitempty"`
	Override []Override `json:"override,omitempty"`
	Reason   string     `json:"reason,omitempty"`
	By       string     `json:"by"`
	At       time.Time  `json:"at"`
	source.Approver
	// Partial means that the gate needed more approvals than this one and those before it.
	Partial bool `json:"partial,omitempty"`
}

// Opens reports whether the approval has opened a gate.
func (a Approval) Opens() bool { return a.GateID != "" && !a.Partial }

// Approve records an approval. One that names no gate is of the gate that the rollout waits at.
func (r *Rollout) Approve(a Approval) error {
	given := slices.IndexFunc(r.Approvals, func(earlier Approval) bool { return earlier.Opens() && earlier.GateID == a.GateID })
	switch {
	case given >= 0:
		return Refuse("%s already has its approval of %s, by %s", r.ID, r.Approvals[given].Gate, r.Approvals[given].By)
	case a.GateID != "" && r.WaitsAt.ID == "":
		return Refuse("%s is not waiting at the gate %q: it is %s", r.ID, a.GateID, r.doing())
	case a.GateID != "" && a.GateID != r.WaitsAt.ID:
		return Refuse("%s is not waiting at the gate %q, but at %q", r.ID, a.GateID, r.WaitsAt.ID)
	case r.WaitsAt.ID == "" && len(a.Override) == 0:
		return Refuse("%s is not waiting for approval: it is %s", r.ID, r.doing())
	}
	if slices.Contains(a.Override, OverrideSoak) {
		if err := r.checkSkipsSoaks(a); err != nil {
			return err
		}
	}
	a.GateID, a.Gate, a.Groups = r.WaitsAt.ID, r.WaitsAt.What, r.namedGroups(a.Groups)
	if err := r.checkCounts(a); err != nil {
		if len(a.Override) == 0 {
			return err
		}
		a.GateID, a.Gate = "", "" // The overrides stand alone.
	}
	r.Approvals = append(r.Approvals, a)
	switch {
	case a.GateID == "":
	case r.Quorum().Missing > 0:
		r.Approvals[len(r.Approvals)-1].Partial = true
	default:
		r.Step, r.WaitsAt = "going on after the approval of "+a.Gate, Gate{}
	}
	r.Steered++
	r.restate()
	return nil
}

func (r Rollout) doing() string { return cmp.Or(r.Step, "yet to start") }

// Approved reports whether a gate is open.
func (r Rollout) Approved(gate Gate) bool {
	return gate.ID == "" || slices.ContainsFunc(r.Approvals, func(a Approval) bool { return a.Opens() && a.GateID == gate.ID })
}

// Overrides reports whether a person has let it skip this kind of wait.
func (r Rollout) Overrides(kind Override) bool {
	return slices.ContainsFunc(r.Approvals, func(a Approval) bool { return slices.Contains(a.Override, kind) })
}
