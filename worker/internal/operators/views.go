package operators

import (
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// The API's JSON is a promise to its users, and the hub's own types are free to change. This file is the way between them.

func rolloutView(r rollout.Rollout, tallies []rollout.Tally) api.Rollout {
	view := api.Rollout{
		Source: r.ID.Name, Number: r.ID.Number, Kind: api.RolloutKind(r.Kind), State: api.RolloutState(r.State), Step: r.Step,
		GateID: r.WaitsAt.ID, Commit: r.Commit, Subject: r.Subject, Of: r.Of, UndoneBy: r.UndoneBy, SameAs: r.SameAs,
		By: r.By, Started: r.Started, Ended: r.Ended, PausedBy: r.PausedBy, BadInput: r.BadInput, Problems: r.Problems, NewWarnings: r.Slips,
		Reason: r.Terms.Reason, Applied: r.Applied,
	}
	if quorum := r.Quorum(); quorum.Missing > 0 {
		view.Quorum = new(api.Quorum(quorum))
	}
	if r.Promotes.Version != 0 {
		view.Promotes = r.Promotes.String()
	}
	for _, a := range r.Approvals {
		view.Approvals = append(view.Approvals, approvalView(a))
	}
	for _, s := range r.Signatures {
		view.Signatures = append(view.Signatures, api.Signature(s))
	}
	if r.Plan == nil {
		return view
	}
	view.Changes = api.Changes(r.Plan.Changes)
	for _, removal := range r.Plan.Removals {
		view.Removals = append(view.Removals, api.Removal(removal))
	}
	for i := range r.Plan.Waves {
		view.Waves = append(view.Waves, waveView(r, i, tallies[i]))
	}
	return view
}

func approvalView(a rollout.Approval) api.Approval {
	view := api.Approval{Approve: api.Approve{GateID: a.GateID, Reason: a.Reason}, Gate: a.Gate, By: a.By, At: a.At}
	for _, o := range a.Override {
		view.Override = append(view.Override, api.Override(o))
	}
	return view
}

func causeView(c rollout.Cause) api.Cause {
	return api.Cause{Failed: c.Failed, Bundle: c.Bundle, Reason: c.Reason, Message: c.Message, Objects: c.Objects, Diff: c.Diff}
}
