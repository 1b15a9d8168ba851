package activities

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// longestRecovery bounds how long a gate waits for releases that are recovering. It is within the activity's timeout.
const longestRecovery = 10 * time.Minute

// beginSoak starts a wave's soak with a clean slate, once.
func (h *hub) beginSoak(ctx context.Context, in flow.SoakUntil) (until time.Time, err error) {
	err = h.store.UpdateSource(ctx, in.Rollout.SourceID, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, in.Rollout, func(r *rollout.Rollout) error {
			switch until = r.Soak.Until; {
			case r.State.Ended():
				return planner.ErrEnded
			case r.Soak.Of(in.Wave):
				return nil
			}
			r.Soak, until = rollout.Soak{Wave: in.Wave, Until: in.Until}, in.Until
			return tx.ForgetTrouble(ctx, in.WaveID)
		})
	})
	return until, err
}

// watchHealth fails each ready cluster of a wave that reports trouble, even if it then recovers.
func (h *hub) watchHealth(ctx context.Context, wave rollout.WaveID) (flow.Progress, error) {
	return h.examine(ctx, wave, func() (done bool, err error) { return false, nil })
}

// judgeHealth is watchHealth until each cluster has been online and ready once: in a large wave, there may be no
// moment at which all are. It waits for one that is neither ready nor in trouble, such as one whose pod is being replaced.
func (h *hub) judgeHealth(ctx context.Context, wave rollout.WaveID) (flow.Progress, error) {
	began, passed := time.Now(), map[string]bool{}
	return h.examine(ctx, wave, func() (done bool, err error) { return h.judgeEach(ctx, wave, began, passed) })
}

// examine fails a wave's troubled clusters and calls judge, again and again, until that is done or too many have failed.
func (h *hub) examine(ctx context.Context, wave rollout.WaveID, judge func() (done bool, err error)) (flow.Progress, error) {
	r, err := h.store.Rollout(ctx, wave.Rollout)
	if err != nil {
		return flow.Progress{}, err
	}
	for {
		if err := h.failTroubled(ctx, wave); err != nil {
			return flow.Progress{}, fmt.Errorf("look for trouble in %s: %w", r.ID, err)
		}
		done, err := judge()
		if err != nil {
			return flow.Progress{}, fmt.Errorf("judge the health of %s: %w", r.ID, err)
		}
		progress, err := h.progress(ctx, r, wave.Wave)
		if err != nil {
			return flow.Progress{}, err
		}
		if done || progress.Tally[rollout.OutcomeFailed] > r.Plan.Waves[wave.Wave].MaxFailed {
			return progress, nil
		}
		if err := sleep(ctx, h.timing.CheckIn.Std()/4); err != nil {
			return flow.Progress{}, err
		}
	}
}

// failTroubled reads no member while all goes well.
func (h *hub) failTroubled(ctx context.Context, wave rollout.WaveID) error {
	members, err := h.store.ReadyButTroubled(ctx, wave)
	if err != nil {
		return err
	}
	for i := range members {
		m := &members[i]
		report, err := h.store.Report(ctx, m.ClusterID, wave.Rollout.Name)
		if err != nil {
			return err
		}
		m.Outcome = rollout.OutcomeFailed
		for _, status := range report.Trouble {
			m.Causes = append(m.Causes, rollout.CauseOf(status, true))
		}
	}
	return h.putMembers(ctx, wave.Rollout, members)
}

// judgeEach judges the ready members that have not passed yet, and reports whether none is left undecided.
func (h *hub) judgeEach(ctx context.Context, wave rollout.WaveID, began time.Time, passed map[string]bool) (done bool, err error) {
	members, err := h.store.MembersThatAre(ctx, wave, rollout.OutcomeReady, math.MaxInt32)
	if err != nil {
		return false, err
	}
	standings, err := h.store.Standings(ctx, wave.Rollout.SourceID)
	if err != nil {
		return false, err
	}
	reported, err := h.store.Reported(ctx, wave.Rollout.SourceID)
	if err != nil {
		return false, err
	}
	var changed []rollout.Member
	done = true
	for _, m := range slices.DeleteFunc(members, func(m rollout.Member) bool { return passed[m.ClusterID] }) {
		if m, err = h.judgeNow(ctx, m, reported[m.ClusterID].Runs(standings[m.ClusterID]), began); err != nil {
			return false, err
		}
		switch m.Outcome {
		case rollout.OutcomeReady:
			passed[m.ClusterID] = true
		case rollout.OutcomePending:
			done = false
		default:
			changed = append(changed, m)
		}
	}
	return done, h.putMembers(ctx, wave.Rollout, changed)
}

// judgeNow returns a member as its cluster now stands. Pending means that it is too early to say.
func (h *hub) judgeNow(ctx context.Context, m rollout.Member, ready bool, began time.Time) (rollout.Member, error) {
	c, err := h.clusterOf(ctx, m)
	if err != nil {
		return m, err
	}
	now := time.Now()
	switch online := h.planner.Online(c, now); {
	case online && ready:
	case online && now.Sub(began) < h.timing.Offline(), !online && now.Before(h.planner.Expected(c, began)):
		m.Outcome = rollout.OutcomePending
	case online:
		return h.judgeUnready(ctx, m, now.Sub(began))
	default:
		m.Outcome = rollout.OutcomeOffline
	}
	return m, nil
}

// judgeUnready fails a member, unless its releases are recovering and the gate can still wait.
func (h *hub) judgeUnready(ctx context.Context, m rollout.Member, waited time.Duration) (rollout.Member, error) {
	report, err := h.store.Report(ctx, m.ClusterID, m.ID.Rollout.Name)
	if err != nil {
		return m, fmt.Errorf("read the report of the cluster %s: %w", m.Cluster, err)
	}
	recovering := slices.ContainsFunc(report.Body.Releases, func(status wire.ReleaseStatus) bool { return status.Recovering })
	// It may also have got ready since its summary was read.
	if report.Summary.Generation >= m.Generation && (recovering || report.Summary.Ready) && waited < longestRecovery {
		m.Outcome = rollout.OutcomePending
		return m, nil
	}
	m.Outcome = rollout.OutcomeFailed
	unready, err := h.planner.Unready(ctx, m.ID.Rollout.SourceID, m.ClusterID)
	m.Causes = unready[m.ClusterID]
	for i := range m.Causes {
		m.Causes[i].Failed = true
	}
	return m, err
}

// putMembers stores new outcomes, unless the rollout has ended: its record then stays as it ended.
func (h *hub) putMembers(ctx context.Context, id rollout.ID, members []rollout.Member) error {
	if len(members) == 0 {
		return nil
	}
	return h.store.UpdateSource(ctx, id.SourceID, func(tx *store.Tx) error {
		r, err := tx.Rollout(ctx, id)
		if err != nil {
			return err
		}
		if r.State.Ended() {
			return planner.ErrEnded
		}
		return tx.PutMembers(ctx, id, members)
	})
}
