package activities

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// longestRecovery bounds how long a gate waits for releases that are recovering. It is within the activity's timeout.
const longestRecovery = 10 * time.Minute

// soak fails each ready cluster of a wave that has reported trouble since the
// soak began, even if it has recovered. The closing judgement also wants each
// to be online and ready, and waits for those that are neither that nor in
// trouble, such as one whose agent is starting or whose pod is being replaced.
func (h *hub) soak(ctx context.Context, in flow.Soak) (flow.Tally, error) {
	r, err := h.Store.Rollout(ctx, in.Rollout)
	if err != nil {
		return flow.Tally{}, err
	}
	// Each cluster must be ready once: in a large wave, there may be no moment at which all are.
	passed := map[string]bool{}
	for began := time.Now(); ; {
		undecided, err := h.examine(ctx, in, began, passed)
		if err != nil {
			return flow.Tally{}, err
		}
		t, err := h.tally(ctx, in.WaveOf)
		if err != nil || t.Clusters[api.OutcomeFailed] > r.Plan.Waves[in.Wave].MaxFailed || (!in.Watch && !undecided) {
			return t, err
		}
		if err := sleep(ctx, h.Timing.CheckIn.Std()/4); err != nil {
			return flow.Tally{}, err
		}
	}
}

func (h *hub) examine(ctx context.Context, in flow.Soak, began time.Time, passed map[string]bool) (undecided bool, err error) {
	members, err := h.suspects(ctx, in)
	if err != nil || len(members) == 0 {
		return false, err
	}
	reported, err := h.Store.Reported(ctx, in.Rollout.Source)
	if err != nil {
		return false, err
	}
	var changed []store.Member
	for _, m := range members {
		said := reported[m.ClusterID]
		switch {
		case said.Generation == m.Generation && said.TroubledAt.After(in.From):
			m.Outcome = api.OutcomeFailed
			m.Causes, err = h.trouble(ctx, m)
		case in.Watch, passed[m.ClusterID]:
			continue
		default:
			m, err = h.judgeNow(ctx, m, said.Generation == m.Generation && said.Ready, began)
			passed[m.ClusterID] = m.Outcome == api.OutcomeReady
		}
		if err != nil {
			return false, err
		}
		if m.Outcome == api.OutcomePending {
			undecided = true
		} else if m.Outcome != api.OutcomeReady {
			changed = append(changed, m)
		}
	}
	return undecided, h.putMembers(ctx, in.Rollout, changed)
}

// suspects returns the members to examine. While all goes well, a watch reads none.
func (h *hub) suspects(ctx context.Context, in flow.Soak) ([]store.Member, error) {
	if in.Watch {
		return h.Store.ReadyButTroubled(ctx, in.WaveOf, in.From)
	}
	return h.Store.MembersThatAre(ctx, in.WaveOf, api.OutcomeReady, math.MaxInt32)
}

// judgeNow returns a member as its cluster now stands. Pending means that it is too early to say.
func (h *hub) judgeNow(ctx context.Context, m store.Member, ready bool, began time.Time) (store.Member, error) {
	c, err := h.clusterOf(ctx, m)
	if err != nil {
		return m, err
	}
	now := time.Now()
	switch online := h.Online(c, now); {
	case online && ready:
	case online && now.Sub(began) < h.Timing.Offline(), !online && now.Before(h.Expected(c, began)):
		m.Outcome = api.OutcomePending
	case online:
		return h.judgeUnready(ctx, m, now.Sub(began))
	default:
		m.Outcome = api.OutcomeOffline
	}
	return m, nil
}

// judgeUnready fails a member, unless its releases are recovering and the gate can still wait.
func (h *hub) judgeUnready(ctx context.Context, m store.Member, waited time.Duration) (store.Member, error) {
	report, err := h.Store.Report(ctx, m.ClusterID, m.Place.Rollout.Name)
	if err != nil {
		return m, fmt.Errorf("read the report of cluster %s: %w", m.Cluster, err)
	}
	recovering := slices.ContainsFunc(report.Body.Releases, func(status wire.ReleaseStatus) bool { return status.Recovering })
	// It may also have got ready since its summary was read.
	if report.Summary.Generation == m.Generation && (recovering || report.Summary.Ready) && waited < longestRecovery {
		m.Outcome = api.OutcomePending
		return m, nil
	}
	m.Outcome = api.OutcomeFailed
	m.Causes, err = h.unready(ctx, m.Place.Rollout.Source, m.ClusterID)
	return m, err
}

func (h *hub) trouble(ctx context.Context, m store.Member) ([]api.Cause, error) {
	report, err := h.Store.Report(ctx, m.ClusterID, m.Place.Rollout.Name)
	var causes []api.Cause
	for _, status := range report.Trouble {
		causes = append(causes, planner.Cause(status, true))
	}
	return causes, err
}

func (h *hub) unready(ctx context.Context, src flow.Source, clusterID string) ([]api.Cause, error) {
	causes, err := h.Unready(ctx, src, clusterID)
	for i := range causes {
		causes[i].Failed = true
	}
	return causes, err
}

func (h *hub) putMembers(ctx context.Context, ref flow.Rollout, members []store.Member) error {
	if len(members) == 0 {
		return nil
	}
	return h.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutMembers(ctx, ref, members) })
}
