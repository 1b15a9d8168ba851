package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Goal is what a rollback returns to. One of its fields is set.
type Goal struct {
	Rollout int
	// IsCommit picks a commit.
	IsCommit func(commit string) bool
	Time     time.Time
}

// searchedRollouts bounds how far back a time is looked for. Far fewer versions are kept.
const searchedRollouts = 1000

// Rollback adds a rollback, and ends the gated rollouts under way: their gates would go on to judge the version that it puts back.
func Rollback(ctx context.Context, tx *store.Tx, src store.Source, goal Goal, scope rollout.Scope, terms rollout.Terms) (rollout.Rollout, error) {
	r := rollout.Rollout{Kind: rollout.KindRollback, By: terms.By, Scope: scope, Terms: terms}
	var err error
	if r.Version, r.AsOf, err = resolve(ctx, &tx.Queries, src, goal, scope); err != nil {
		return r, err
	}
	r.Of, r.Commit = r.Version, src.History.Version(src.History.HeadAt(r.Version).Revision).Revision.Commit
	if err := checkPassed(ctx, tx, src, r); err != nil {
		return r, err
	}
	bringer, err := tx.Rollout(ctx, src.ID.Rollout(src.History.HeadAt(r.Version).Revision))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return r, err
	}
	r.Signatures = bringer.Signatures
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return r, err
	}
	if r, err = tx.AddRollout(ctx, &src, r); err != nil {
		return r, err
	}
	for _, other := range underWay {
		if !other.Traits().Gated || other.Plan == nil {
			continue
		}
		if _, err := End(ctx, tx, other.ID, rollout.End{State: rollout.Aborted, Step: "stopped by the rollback " + r.ID.String()}); err != nil {
			return r, err
		}
	}
	return r, nil
}

// CheckBundles refuses a rollback of a bundle that no cluster in scope has. Its plan
// would too, but only after [Rollback] had ended the rollouts under way.
func (p *Planner) CheckBundles(ctx context.Context, src store.Source, goal Goal, scope rollout.Scope) (err error) {
	if len(scope.Bundles) == 0 {
		return nil
	}
	r := rollout.Rollout{ID: src.ID.Rollout(src.LastRollout + 1), Kind: rollout.KindRollback, Source: src.Source, Scope: scope}
	if r.Version, r.AsOf, err = resolve(ctx, &p.Store.Queries, src, goal, scope); err != nil {
		return err
	}
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return err
	}
	j := p.job(r, src, f.Workspace)
	_, moves, err := j.tryAnchor(ctx, f)
	if err != nil {
		return fmt.Errorf("look for the bundles of %s: %w", src.Name, err)
	}
	if unknown := j.unknownBundles(moves); len(unknown) > 0 {
		return UnknownName{unknown[0]}
	}
	return nil
}

// resolve returns a goal's version, and the last rollout that counts as done in it.
func resolve(ctx context.Context, q *store.Queries, src store.Source, goal Goal, scope rollout.Scope) (version, asOf int, err error) {
	history, what := src.History, "that commit"
	switch {
	case goal.IsCommit != nil:
		version = history.LastWith(goal.IsCommit)
	case goal.Rollout != 0:
		version, what = history.Version(goal.Rollout).Number, src.ID.Rollout(goal.Rollout).String()
	default:
		what = "that time"
		if version, asOf, err = resolveTime(ctx, q, src, scope, goal.Time); err != nil {
			return 0, 0, err
		}
	}
	if len(history.Version(version).Waves) == 0 || version < history.Floor {
		return 0, 0, rollout.Refuse("the hub keeps no version of %s: `slipway source show %s` lists those that it can go back to", what, src.Name)
	}
	return version, max(version, asOf), nil
}

// resolveTime returns the version that some releases had at a time, and the last undo that counted then.
// That is the last version that had succeeded, unless a rollback had gone back from it.
func resolveTime(ctx context.Context, q *store.Queries, src store.Source, scope rollout.Scope, at time.Time) (version, undo int, err error) {
	rollouts, err := q.LatestRollouts(ctx, src.ID, searchedRollouts)
	if err != nil {
		return 0, 0, fmt.Errorf("read the rollouts of %s: %w", src.Name, err)
	}
	var rollback *rollout.Rollout
	for _, r := range slices.Backward(rollouts) {
		switch {
		case r.Plan == nil && r.Kind != rollout.KindUndo, r.Started.After(at):
		case r.Kind == rollout.KindUndo:
			undo = r.ID.Number
		case r.Kind == rollout.KindRollback && r.Scope.Overlaps(scope):
			rollback = &r
		case r.Traits().Gated && r.State == rollout.Succeeded && !r.Ended.After(at):
			if version = max(version, r.Version); rollback != nil && !src.History.HeldAt(rollback.ID.Number, r.Version) {
				rollback = nil
			}
		}
	}
	switch {
	case rollback == nil:
		return version, undo, nil
	case rollback.Scope.Includes(scope):
		return rollback.Version, rollback.AsOf, nil
	default:
		return 0, 0, rollout.Refuse("at that time the rollback %s held only some of these releases, so they had no one version: "+
			"name a rollout from `slipway source show %s`, or choose the releases with --cluster and --bundle", rollback.ID, src.Name)
	}
}

// checkPassed refuses a rollback that would take a cluster round its wave's gate.
func checkPassed(ctx context.Context, tx *store.Tx, src store.Source, r rollout.Rollout) error {
	clusters, err := tx.Clusters(ctx, src.ID.Workspace)
	if err != nil {
		return err
	}
	w, err := readWorkspace(ctx, &tx.Queries, src.ID.Workspace)
	if err != nil {
		return err
	}
	standings, err := tx.Standings(ctx, src.ID)
	if err != nil {
		return err
	}
	for _, c := range clusters {
		if standing, recorded := standings[c.ID]; recorded && !standing.Empty && r.Scope.HasCluster(c.Name) && !src.History.Passed(w.Target(c), r.Version) {
			return rollout.Refuse("%s never passed the wave of the cluster %s, so that cannot go back to it: choose another version, or other clusters with --cluster or --selector",
				src.ID.Rollout(r.Version), c.Name)
		}
	}
	return nil
}

// Pin adds the rollout that anchors releases as they are.
func Pin(ctx context.Context, tx *store.Tx, src store.Source, scope rollout.Scope, terms rollout.Terms) (rollout.Rollout, error) {
	if len(src.History.Versions) == 0 {
		return rollout.Rollout{}, rollout.Refuse("the source %s has rolled nothing out, so there is nothing to pin", src.Name)
	}
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return rollout.Rollout{}, err
	}
	for _, r := range underWay {
		if !r.Traits().Gated || r.Plan == nil {
			continue
		}
		members, err := tx.Members(ctx, r.ID)
		if err != nil {
			return rollout.Rollout{}, err
		}
		if wave, blinded := blindedWave(r, members, scope); blinded {
			return rollout.Rollout{}, rollout.Refuse("%s has yet to reach the wave %s, whose gate would then pass what it never ran: wait for it, or run `slipway rollout abort %[1]s`", r.ID, wave)
		}
	}
	return tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindPin, By: terms.By, Scope: scope, Terms: terms})
}

// blindedWave returns a wave whose clusters are all in a scope and yet to be reached, if a later wave has others.
func blindedWave(r rollout.Rollout, members []rollout.Member, scope rollout.Scope) (string, bool) {
	for i, wave := range r.Plan.Waves {
		tries := func(m rollout.Member) bool { return m.Wave == i && (m.Reached() || !scope.HasCluster(m.Cluster)) }
		relies := func(m rollout.Member) bool { return m.Wave > i && !scope.HasCluster(m.Cluster) }
		if i >= len(r.Verdicts) && wave.Size > 0 && !slices.ContainsFunc(members, tries) && slices.ContainsFunc(members, relies) {
			return wave.Name, true
		}
	}
	return "", false
}

// Unpin lifts a source's anchors within a scope, and returns the rollouts that had made them. The next review rolls out what they kept back.
func Unpin(ctx context.Context, tx *store.Tx, src store.Source, scope rollout.Scope, by string) ([]int, error) {
	clusters, err := tx.Clusters(ctx, src.ID.Workspace)
	if err != nil {
		return nil, err
	}
	lifted := src.History.LiftAnchors(func(rollout.Anchor) bool { return true }, areaOf(scope, clusters), by)
	if len(lifted) == 0 {
		return nil, rollout.Refuse("nothing of the source %s is pinned there: see `slipway source show %[1]s`", src.Name)
	}
	return lifted, tx.PutSource(ctx, src)
}

// expire lifts the anchors whose time is up, and returns the source as it then is.
func (p *Planner) expire(ctx context.Context, src store.Source, now time.Time) (store.Source, error) {
	expired := func(a rollout.Anchor) bool { return a.Expired(now) }
	if !slices.ContainsFunc(src.History.Anchors, expired) {
		return src, nil
	}
	err := p.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.ChangeSource(ctx, src.ID, func(stored *store.Source) error {
			stored.History.LiftAnchors(expired, rollout.Area{}, rollout.Automatic)
			return nil
		})
	})
	if err != nil {
		return src, fmt.Errorf("end the expired pins of %s: %w", src.Name, err)
	}
	return p.Store.Source(ctx, src.ID)
}

// noCluster is in the area of a scope whose clusters have all been removed. An empty list would mean all.
const noCluster = "-"

func areaOf(scope rollout.Scope, clusters []store.Cluster) rollout.Area {
	area := rollout.Area{Bundles: scope.Bundles}
	if len(scope.Clusters) > 0 {
		if area.Clusters = idsOf(clusters, func(c store.Cluster) bool { return scope.HasCluster(c.Name) }); len(area.Clusters) == 0 {
			area.Clusters = []string{noCluster}
		}
	}
	return area
}
