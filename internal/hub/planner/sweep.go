package planner

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Sweep is what comparing a source's records with its clusters found.
type Sweep struct {
	// CatchUp is the plan for the clusters that are behind. It may have no members.
	CatchUp *Draft
	// Settled are records that were planned again and came out the same. Only their standing is new.
	Settled []store.Assigned
	// Ahead means that a cluster waits for a fresh fetch. See plan.Ahead.
	Ahead bool
}

// Sweep compares what each cluster runs with what it should. It looks at the
// present state and at no events, so nothing that was missed stays missed.
func (p *Planner) Sweep(ctx context.Context, w Workspace, clusters []store.Cluster, src store.Source, underWay []store.Rollout) (Sweep, error) {
	j := &Job{Rollout: store.Rollout{Kind: api.KindCatchUp}, Source: src, Workspace: w, planner: p}
	sweep := Sweep{CatchUp: j.draft()}
	if aboutToStart(underWay, w.Now.Add(-p.Timing.Offline())) {
		return sweep, nil
	}
	// The order matters. A record that a rollout wrote before the first read has its claim in the second,
	// and catchUp passes over one that changes later. A member that has ended by the second has reported by the third.
	standings, err := p.Store.Standings(ctx, src.Ref)
	if err != nil {
		return sweep, err
	}
	claims, err := p.claims(ctx, underWay)
	if err != nil {
		return sweep, err
	}
	reported, err := p.Store.Reported(ctx, src.Ref)
	if err != nil {
		return sweep, err
	}

	var behind []target.Cluster
	for _, c := range clusters {
		pass, _ := src.Passes.For(w.Target(c))
		if !j.mayCatchUp(c) || (pausedRollout(underWay, pass) && !c.Leaving) || slices.ContainsFunc(claims[c.ID], func(claim claim) bool { return claim.holds(c, pass) }) {
			continue
		}
		need, err := j.need(ctx, c, standings, reported[c.ID], pass)
		if err != nil {
			return sweep, err
		}
		if need == plan.NeedFetch || need == plan.NeedNothing {
			sweep.Ahead = sweep.Ahead || need == plan.NeedFetch
			continue
		}
		added, err := j.catchUp(ctx, &sweep, c, standings, reported[c.ID], pass, need)
		if err != nil {
			return sweep, err
		}
		if added {
			behind = append(behind, w.Target(c))
		}
	}
	var all []target.Cluster
	if len(behind) > 0 {
		for _, c := range clusters {
			all = append(all, w.Target(c))
		}
	}
	sweep.CatchUp.arrange(plan.CatchUp(src.Spec.Rollout, behind, all))
	return sweep, nil
}

// aboutToStart reports whether a rollout is on its way that would supersede any
// catch-up. One from before since may be waiting for a remote, and is not waited for.
func aboutToStart(underWay []store.Rollout, since time.Time) bool {
	unplanned := false
	for _, r := range underWay {
		if r.Kind != api.KindCatchUp && r.Plan != nil {
			return false
		}
		unplanned = unplanned || (r.Plan == nil && r.Started.After(since))
	}
	return unplanned
}

// pausedRollout reports whether a person has paused the rollout of a revision, which then spreads no further.
func pausedRollout(underWay []store.Rollout, pass plan.Pass) bool {
	return slices.ContainsFunc(underWay, func(r store.Rollout) bool {
		return r.State == api.RolloutPaused && r.Clears() && r.Plan != nil && r.Origin.Rollout == pass.Rollout
	})
}

func (j *Job) mayCatchUp(c store.Cluster) bool {
	w := j.Workspace
	switch {
	case !j.planner.Online(c, w.Now):
		return false
	case c.Leaving:
		return true
	default:
		return !c.Paused && !j.Source.Spec.Paused
	}
}

func (j *Job) need(ctx context.Context, c store.Cluster, standings map[string]plan.Standing, reported plan.Reported, pass plan.Pass) (plan.Need, error) {
	w := j.Workspace
	standing, recorded := standings[c.ID]
	if c.Leaving {
		if recorded && !standing.Empty && !w.Now.Before(standing.RetryAt) {
			return plan.NeedDelivery, nil
		}
		return plan.NeedNothing, nil
	}
	if !recorded {
		if pass.Rollout == 0 {
			return plan.NeedNothing, nil
		}
		rev, err := j.revision(ctx, pass.Revision)
		if err != nil || !rev.Targets(w.Target(c)) {
			return plan.NeedNothing, err
		}
		standing.Empty = true
	}
	need := plan.Behind(standing, reported, pass, c.Version, w.Now)
	if need == plan.NeedPlan || need == plan.NeedDelivery {
		if closed, err := j.closedToCatchUps(ctx, c, pass); err != nil || closed {
			return plan.NeedNothing, err
		}
	}
	return need, nil
}

// closedToCatchUps reports whether a cluster is outside its wave's windows or its schedule.
func (j *Job) closedToCatchUps(ctx context.Context, c store.Cluster, pass plan.Pass) (bool, error) {
	w, policy := j.Workspace, j.Source.Spec.Rollout
	at, err := opens(policy, plan.WaveOf(policy.Waves, w.Target(c)), w.Now)
	if err != nil || at.After(w.Now) || !w.Closed(c) {
		return at.After(w.Now), err
	}
	excused, err := j.excused(ctx, c, pass)
	return !excused, err
}

// opens returns when a wave may next be started on: now, if its window is open.
func opens(policy source.Rollout, wave source.Wave, now time.Time) (time.Time, error) {
	if len(wave.Windows) > 0 {
		policy.Windows = wave.Windows
	}
	return window.NextOpen(now, policy.Windows, policy.Freezes)
}

// catchUp adds a cluster to the sweep's catch-up, unless planning it shows that it needs none.
func (j *Job) catchUp(ctx context.Context, sweep *Sweep, c store.Cluster, standings map[string]plan.Standing, reported plan.Reported, pass plan.Pass, need plan.Need) (bool, error) {
	m := store.Member{Origin: pass.Origin}
	if need == plan.NeedRedelivery || c.Leaving {
		m = store.Member{Redeliver: !c.Leaving}
	}
	change, err := j.Change(ctx, c, m)
	if err != nil {
		return false, err
	}
	if seen, recorded := standings[c.ID]; change.From.Standing != seen && (recorded || change.From.Record.Generation != 0) {
		return false, nil // The next sweep starts from what a rollout has just done.
	}
	next, err := change.Next(ctx)
	if err != nil {
		return false, err
	}
	guarded := !c.Leaving && !m.Redeliver
	// Removals follow a revision's last gate, for a catch-up as for its rollout, and a broken bundle holds them.
	change.deferRemovals = guarded && (!pass.Complete || next.Standing.Declined || len(next.Record.Problems) > 0)
	if change.Idle(next) && (reported.Holds(change.From.Standing) || (next.Record.Empty() && need == plan.NeedPlan)) {
		if next.Standing != change.From.Standing {
			settled := change.From
			settled.Standing = next.Standing
			sweep.Settled = append(sweep.Settled, settled)
		}
		return false, nil
	}

	approved := allApproved
	if guarded {
		releases, err := j.planner.Store.ApprovedRemovals(ctx, c.ID, j.Source.Name)
		if err != nil {
			return false, err
		}
		approved = func(r assignment.Release) bool { return slices.Contains(releases, r) }
	}
	sweep.CatchUp.add(change, reported, approved)
	return true, nil
}

// claim is a cluster's place in a rollout that has not ended.
type claim struct {
	rollout *store.Rollout
	member  store.Member
}

func (p *Planner) claims(ctx context.Context, underWay []store.Rollout) (map[string][]claim, error) {
	claims := map[string][]claim{}
	for i := range underWay {
		members, err := p.Store.Members(ctx, underWay[i].Ref)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			claims[m.ClusterID] = append(claims[m.ClusterID], claim{&underWay[i], m})
		}
	}
	return claims, nil
}

// holds reports whether the rollout is working on the cluster, so that no catch-up may.
func (c claim) holds(cluster store.Cluster, pass plan.Pass) bool {
	m := c.member
	switch {
	case c.rollout.Kind == api.KindCatchUp:
		unfinished := m.Outcome == api.OutcomePending || m.Outcome == api.OutcomeRunning || (m.Outcome == api.OutcomeReady && len(m.Removals) > 0)
		// It may wait days for an approval, and must not keep the cluster from anything newer.
		return unfinished && m.Seen.Version == cluster.Version && pass.Rollout <= max(m.Origin.Rollout, m.Seen.Origin)
	case m.Outcome == api.OutcomeRunning, c.rollout.Urgent():
		return true
	case pass.Rollout == m.Origin.Rollout:
		// Its removals are about to be carried out.
		return pass.Complete && m.Outcome == api.OutcomeReady && len(m.Removals) > 0
	default:
		// It is on a revision that has yet to pass its gate.
		return m.Before != nil
	}
}
