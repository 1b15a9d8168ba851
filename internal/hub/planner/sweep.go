package planner

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// sweep compares a source's records with its clusters.
type sweep struct {
	*Job
	underWay  []rollout.Rollout
	standings map[string]rollout.Standing
	claims    map[string][]rollout.Claim
	reported  map[string]rollout.Reported

	// catchUp is the plan for the clusters that are behind.
	catchUp *Draft
	behind  []target.Cluster
	// settled are records that were planned again, and whose sets came out the same.
	settled []Turn
	// ahead means that a cluster waits for a fresh fetch. See History.Ahead.
	ahead bool
}

// Sweep compares what each cluster runs with what it should, and reports whether it has added or ended a rollout
// to mend that. It looks at the present state and at no events, so nothing that was missed stays missed.
func (p *Planner) Sweep(ctx context.Context, f *Fleet, src store.Source, underWay []rollout.Rollout) (added bool, err error) {
	if aboutToStart(underWay, f.Now.Add(-p.Timing.Offline())) {
		return false, nil
	}
	if ended, err := p.endIdleCatchUps(ctx, underWay); ended || err != nil {
		return ended, err
	}
	s := &sweep{Job: p.catchUpJob(src, f.Workspace), underWay: underWay}
	s.catchUp = s.draft()
	if err := s.read(ctx); err != nil {
		return false, fmt.Errorf("read the records of %s: %w", src.Name, err)
	}
	for _, c := range f.Clusters {
		if err := s.visit(ctx, c); err != nil {
			return false, fmt.Errorf("sweep the cluster %s: %w", c.Name, err)
		}
	}
	if len(s.behind) > 0 {
		s.catchUp.arrange(rollout.CatchUp(src.Spec.Rollout, s.behind, f.targets()))
		s.catchUp.placeGates()
	}
	return s.commit(ctx)
}

// aboutToStart reports whether a rollout is on its way that would outdate any
// catch-up. One from before since may be waiting for a remote, and is not waited for.
func aboutToStart(underWay []rollout.Rollout, since time.Time) bool {
	working := slices.ContainsFunc(underWay, func(r rollout.Rollout) bool { return r.Traits().Gated && r.Plan != nil })
	return slices.ContainsFunc(underWay, func(r rollout.Rollout) bool {
		return r.Plan == nil && (r.Traits().Urgent || (!working && r.Started.After(since)))
	})
}

// read reads in an order that matters. A record that a rollout wrote before the first read has its claim in the
// second, and visit passes over one that changes later. A member that has ended by the second has reported by the third.
func (s *sweep) read(ctx context.Context) (err error) {
	if s.standings, err = s.planner.Store.Standings(ctx, s.Source.ID); err != nil {
		return err
	}
	s.claims = map[string][]rollout.Claim{}
	for i := range s.underWay {
		members, err := s.planner.Store.Members(ctx, s.underWay[i].ID)
		if err != nil {
			return err
		}
		for _, m := range members {
			s.claims[m.ClusterID] = append(s.claims[m.ClusterID], rollout.Claim{Rollout: &s.underWay[i], Member: m})
		}
	}
	s.reported, err = s.planner.Store.Reported(ctx, s.Source.ID)
	return err
}

func (s *sweep) visit(ctx context.Context, c store.Cluster) error {
	standing, recorded := s.standings[c.ID]
	if !recorded {
		standing.Empty = true
	}
	to, needed, err := s.need(ctx, c, standing)
	if err != nil || !needed {
		return err
	}
	h := s.Workspace.holding(c, rollout.Unassigned(c.ID, s.Source.ID), s.reported[c.ID])
	if recorded {
		if h, err = s.holding(ctx, c, s.reported[c.ID]); err != nil {
			return err
		}
	}
	if h.From.Standing != standing {
		return nil // The next sweep starts from what a rollout has just done.
	}
	change, err := s.change(ctx, h, to)
	if err != nil || (!recorded && !change.Concerns() && !change.overlooked()) {
		return err
	}
	return s.mend(ctx, change)
}

// need returns where a catch-up should take a cluster, if it needs one and may have it now.
func (s *sweep) need(ctx context.Context, c store.Cluster, standing rollout.Standing) (to rollout.Position, needed bool, err error) {
	w, history, reported := s.Workspace, s.history(), s.reported[c.ID]
	if !s.planner.Online(c, w.Now) {
		return to, false, nil
	}
	if c.Leaving {
		return to, !standing.Empty && !w.Now.Before(standing.RetryAt) && !s.claimed(c, standing, to), nil
	}
	should := history.Should(w.Target(c), standing, reported)
	if c.Paused || s.Source.Spec.Paused || s.claimed(c, standing, should) || s.pausedOnItsWay(standing, should) {
		return to, false, nil
	}
	need := history.Behind(w.Target(c), standing, reported, should, w.Now)
	if need == rollout.NeedFetch || need == rollout.NeedNothing {
		s.ahead = s.ahead || (need == rollout.NeedFetch && !s.refetchedFor(c, standing, reported))
		return to, false, nil
	}
	closed, err := s.closedTo(ctx, c, should)
	if err != nil || !closed {
		return should, err == nil, err
	}
	// What an undo has recorded is delivered as it is, whatever the window.
	unfinished := standing.Undelivered(reported) || (standing.Retiring && reported.Ready)
	return to, standing.Urgent && unfinished && !w.Now.Before(standing.RetryAt) && !s.claimed(c, standing, to), nil
}

// refetchedFor reports whether a cluster is Lost though the source has been fetched for its sake. Another fetch would end alike.
func (s *sweep) refetchedFor(c store.Cluster, standing rollout.Standing, reported rollout.Reported) bool {
	since := min(s.Source.Refetched.UnixMilli(), s.history().Latest.Fetched)
	return s.history().Lost(rollout.Record{Generation: standing.Generation}, reported, c.Bound) && since >= reported.Generation
}

func (s *sweep) claimed(c store.Cluster, standing rollout.Standing, should rollout.Position) bool {
	return slices.ContainsFunc(s.claims[c.ID], func(claim rollout.Claim) bool { return claim.Holds(*s.history(), standing, should) })
}

// pausedOnItsWay reports whether a person has paused the rollout of a version that the cluster lacks. It then spreads no further.
func (s *sweep) pausedOnItsWay(standing rollout.Standing, should rollout.Position) bool {
	return slices.ContainsFunc(s.underWay, func(r rollout.Rollout) bool {
		return r.State == rollout.Paused && r.Traits().Gated && r.Version == should.Inputs && standing.At != should
	})
}

// mend adds a cluster to the catch-up, unless its change shows that it needs none.
func (s *sweep) mend(ctx context.Context, change *Change) error {
	next, err := change.Next(ctx)
	if err != nil {
		return err
	}
	if !change.Cluster.Leaving && change.replacesLost(next) {
		return nil
	}
	if err := s.holdRemovals(ctx, change, next); err != nil {
		return err
	}
	from := change.From.Standing
	untold := from.Undelivered(change.Reported) || change.overlooked()
	if !change.idle(next) || untold || s.history().Asks(change.seen.Cluster, next.Standing, change.Reported) {
		s.behind = append(s.behind, change.seen.Cluster)
		if change.Cluster.Leaving || from.At.Revision == 0 {
			// A person has asked for the cluster's or the source's releases to go.
			return s.catchUp.add(ctx, change, allFree)
		}
		return s.catchUp.add(ctx, change, noneFree)
	}
	if next.Standing != from {
		next.Record.Set = change.From.Record.Set
		s.settled = append(s.settled, Turn{Next: next, from: change.From})
	}
	return nil
}

// holdRemovals takes out of a change the removals that must wait: for a person, for a broken bundle, or for an heir.
// It also spares what the cluster is to run again as soon as its window opens.
func (s *sweep) holdRemovals(ctx context.Context, change *Change, next Next) error {
	if !change.Cluster.Leaving && (next.Standing.Declined || len(next.Record.Problems) > 0) {
		change.removals = nil
	}
	if should := s.should(change.Holding); len(change.removals) > 0 && change.to != should && !change.Cluster.Leaving {
		coming, err := s.want(ctx, change.Holding, should)
		if err != nil {
			return err
		}
		change.removals = slices.DeleteFunc(change.removals, func(step rollout.Step) bool {
			return slices.ContainsFunc(coming.Bundles, func(w rollout.Wanted) bool { return w.Assignment.Release == step.Release })
		})
	}
	var due []rollout.Step
	for _, step := range change.removals {
		heir, err := s.awaitedHeir(ctx, change.Cluster, step.Release)
		if err != nil {
			return err
		}
		asked := slices.ContainsFunc(s.claims[change.Cluster.ID], func(claim rollout.Claim) bool { return claim.Asks(step.Release) })
		if heir == "" && (!asked || change.Cluster.Leaving) {
			due = append(due, step)
		}
	}
	change.removals = due
	return nil
}

func (s *sweep) commit(ctx context.Context) (added bool, err error) {
	seen, w := s.Source, s.Workspace
	// Clusters that are ahead wait for a fetch, which a source that follows need not be asked for.
	refetch := s.ahead && seen.Spec.Follow && !seen.Removed && len(s.underWay) == 0 && w.Now.After(seen.Refetched.Add(10*s.planner.Timing.CheckIn.Std()))
	if !refetch && len(s.behind)+len(s.settled) == 0 {
		return false, nil
	}
	err = s.planner.Store.UpdateSource(ctx, seen.ID, func(tx *store.Tx) error {
		src, err := tx.Source(ctx, seen.ID)
		if err != nil {
			return err
		}
		if src.LastRollout != seen.LastRollout || src.Spec.Paused != seen.Spec.Paused || !reflect.DeepEqual(src.History.Clone(), seen.History) {
			return ErrMoved
		}
		if err := s.settle(ctx, tx); err != nil {
			return err
		}
		switch {
		case refetch:
			src.Refetched = w.Now
			_, err = tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindFollow, By: rollout.Automatic, Insists: rollout.IfUnfinished})
		case len(s.behind) > 0:
			err = s.addCatchUp(ctx, tx, &src)
		}
		return err
	})
	if errors.Is(err, ErrMoved) {
		return false, nil // Another worker or a rollout got there first, and the next sweep starts from what it did.
	}
	return err == nil && (refetch || len(s.behind) > 0), err
}

// settle notes that records are as their new positions would make them.
func (s *sweep) settle(ctx context.Context, tx *store.Tx) error {
	var settled []rollout.Assigned
	for _, turn := range s.settled {
		settled = append(settled, turn.Next.Assigned)
	}
	current, err := tx.AssignedOf(ctx, clustersOf(settled), s.Source.ID)
	if err != nil {
		return err
	}
	settled = nil
	for _, turn := range s.settled {
		if !turn.outdatedBy(current[turn.from.ClusterID]) {
			settled = append(settled, turn.Next.Assigned)
		}
	}
	return tx.PutAssigned(ctx, settled...)
}

func (s *sweep) addCatchUp(ctx context.Context, tx *store.Tx, src *store.Source) error {
	commit := s.history().Version(s.catchUp.Members[0].To.Revision).Revision.Commit
	r, err := tx.AddRollout(ctx, src, rollout.Rollout{Kind: rollout.KindCatchUp, By: rollout.Automatic, Plan: &s.catchUp.Plan, Commit: commit})
	if err != nil {
		return err
	}
	return tx.PutMembers(ctx, r.ID, s.catchUp.Members)
}
