package rollout

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Claim is a cluster's place in a rollout that has not ended.
type Claim struct {
	Rollout *Rollout
	Member  Member
}

// Asks reports whether a release's removal waits for the approval of the rollout, so that no catch-up may carry it out.
func (c Claim) Asks(release assignment.Release) bool {
	r := c.Rollout
	return !r.Traits().Background && r.Plan != nil && !r.Approved(r.Plan.LastGate) && slices.Contains(c.Member.Removals, release)
}

// Holds reports whether the rollout is working on the cluster, so that no catch-up may take it to where it should be.
func (c Claim) Holds(h History, s Standing, should Position) bool {
	m, traits := c.Member, c.Rollout.Traits()
	unfinished := m.Outcome == OutcomePending || m.Outcome == OutcomeRunning
	removing := m.Outcome == OutcomeReady && len(m.Removals) > 0
	switch {
	case traits.Background:
		// It may wait days for an approval, and must not keep the cluster from anything newer.
		return (unfinished || removing) && should == m.To
	case !traits.Gated:
		return unfinished || (removing && should == s.At)
	case m.Wave >= len(c.Rollout.Verdicts):
		// Its wave has yet to be judged.
		return m.Reached() || m.Outcome == OutcomeRunning
	default:
		return removing && h.Version(c.Rollout.Version).Complete
	}
}
