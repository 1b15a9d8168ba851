package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// This file holds what people ask of rollouts. Each request is decided and stored in the caller's
// transaction, so it holds even if Temporal is down. One that cannot be met fails with a rollout.Refusal.

// Steer changes a rollout that is under way, so that its workflow is told.
func Steer(ctx context.Context, tx *store.Tx, id rollout.ID, change func(*rollout.Rollout) error) error {
	err := tx.ChangeRollout(ctx, id, func(r *rollout.Rollout) error {
		if r.State.Ended() {
			return ErrEnded
		}
		return change(r)
	})
	if err != nil {
		return err
	}
	return tx.ChangeSource(ctx, id.SourceID, func(src *store.Source) error {
		src.Unheard = true
		return nil
	})
}

// Approve records an approval. Windows can be overridden even after the end of a source's latest rollout, for
// the clusters that it passed over: it does not wait for their Schedules, so there was no earlier chance.
func Approve(ctx context.Context, tx *store.Tx, id rollout.ID, approval rollout.Approval) error {
	err := Steer(ctx, tx, id, func(r *rollout.Rollout) error { return approve(ctx, &tx.Queries, r, approval) })
	if !errors.Is(err, ErrEnded) || !slices.Contains(approval.Override, rollout.OverrideWindow) {
		return err
	}
	latest, err := tx.LatestRollouts(ctx, id.SourceID, 1)
	if err != nil {
		return err
	}
	members, err := tx.Members(ctx, id)
	if err != nil {
		return err
	}
	passedOver := slices.ContainsFunc(members, func(m rollout.Member) bool { return m.Outcome == rollout.OutcomePaused })
	if !passedOver || len(latest) == 0 || latest[0].ID != id {
		return ErrEnded
	}
	approval.GateID, approval.Groups = "", nil
	return tx.ChangeRollout(ctx, id, func(r *rollout.Rollout) error {
		r.Approvals = append(r.Approvals, approval)
		return nil
	})
}

func approve(ctx context.Context, q *store.Queries, r *rollout.Rollout, approval rollout.Approval) (err error) {
	if approval.Requester, err = isRequester(ctx, q, *r, approval); err != nil {
		return err
	}
	return r.Approve(approval)
}

// MayApprove returns the error that Approve would, and stores nothing.
func MayApprove(ctx context.Context, q *store.Queries, r rollout.Rollout, approval rollout.Approval) error {
	if r.State.Ended() {
		return ErrEnded
	}
	r.Approvals = slices.Clone(r.Approvals)
	return approve(ctx, q, &r, approval)
}

// Abort ends a rollout that is under way.
func Abort(ctx context.Context, tx *store.Tx, id rollout.ID, by string) error {
	if err := Steer(ctx, tx, id, func(*rollout.Rollout) error { return nil }); err != nil {
		return err
	}
	_, err := End(ctx, tx, id, rollout.End{State: rollout.Aborted, Step: "aborted by " + by})
	return err
}

// PauseSource pauses or resumes a source, which the caller must then store, and its rollouts with it. Undos go on.
func PauseSource(ctx context.Context, tx *store.Tx, src *store.Source, paused bool, by string) error {
	src.Spec.Paused, src.ChangedBy, src.PollAt = paused, by, time.Time{}
	if !paused && src.Spec.Follow {
		src.PollAt = time.Now()
	}
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return err
	}
	for _, r := range underWay {
		src.Unheard = true
		err := tx.ChangeRollout(ctx, r.ID, func(r *rollout.Rollout) error {
			if !paused {
				r.Resume()
			} else if !r.Traits().Urgent {
				r.Pause(by)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RefusePaused returns the refusal to start a rollout of a source that is paused.
func RefusePaused(id rollout.SourceID) error {
	return rollout.Refuse("the source %s is paused: run `slipway source resume %[1]s` first", id.Name)
}

// RemoveSource ends a source's rollouts, forgets its versions, and adds the rollout that tells its clusters.
func RemoveSource(ctx context.Context, tx *store.Tx, src store.Source, by string, uninstall bool) (rollout.Rollout, error) {
	if uninstall {
		if err := checkRecorded(ctx, tx, src); err != nil {
			return rollout.Rollout{}, err
		}
	}
	underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return rollout.Rollout{}, err
	}
	for _, r := range underWay {
		if _, err := End(ctx, tx, r.ID, rollout.SupersededBy(src.ID.Rollout(src.LastRollout+1))); err != nil {
			return rollout.Rollout{}, err
		}
	}
	src.Removed, src.Spec.Paused, src.PollAt, src.ChangedBy = true, false, time.Time{}, by
	src.History = rollout.History{Removed: time.Now().UnixMilli(), Uninstalled: uninstall}
	return tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindRemove, By: by, Forget: !uninstall})
}

// checkRecorded refuses to uninstall a source of which a cluster runs a set that the hub has lost. The
// removal would fail there, when it is too late to deploy the source again.
func checkRecorded(ctx context.Context, tx *store.Tx, src store.Source) error {
	standings, err := tx.Standings(ctx, src.ID)
	if err != nil {
		return err
	}
	reported, err := tx.Reported(ctx, src.ID)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(reported)) {
		if !reported[id].Unrecorded(standings[id]) {
			continue
		}
		c, err := tx.ClusterByID(ctx, id)
		if err != nil {
			return err
		}
		return refuseUnknown(c, src.ID)
	}
	return nil
}

// MayEmpty refuses to uninstall from a cluster that runs a set which the hub has lost.
// Its agent would leave alone what that set has written.
func MayEmpty(ctx context.Context, q *store.Queries, c store.Cluster, records []rollout.Assigned) error {
	for _, a := range records {
		report, err := q.Report(ctx, c.ID, a.Source.Name)
		if err != nil {
			return err
		}
		if !a.Record.Empty() && report.Summary.Unknown(a.Record) {
			return refuseUnknown(c, a.Source)
		}
	}
	return nil
}

func refuseUnknown(c store.Cluster, src rollout.SourceID) error {
	return rollout.Refuse("the hub does not know what the cluster %s runs of %s, as after a restore: "+
		"deploy the source to that cluster first, or leave --uninstall out", c.Name, src.Name)
}

// Retry adds a retry of a rollout, under the source's present policy.
func Retry(ctx context.Context, tx *store.Tx, src store.Source, of rollout.Rollout, by string, scope rollout.Scope) (rollout.Rollout, error) {
	of, err := retried(ctx, &tx.Queries, of)
	if err != nil {
		return rollout.Rollout{}, err
	}
	if err := mayRetry(src, of, scope); err != nil {
		return rollout.Rollout{}, err
	}
	again := rollout.Rollout{
		Kind: rollout.KindRetry, By: by, Of: of.ID.Number, Scope: scope, Insists: rollout.Always,
		Commit: of.Commit, Subject: of.Subject,
	}
	switch {
	case of.Plan == nil && of.Traits().Fetches:
		// It never got as far as a plan, so it starts again from the fetch.
		again = rollout.Rollout{Kind: rollout.KindDeploy, By: by, Of: of.ID.Number, Insists: rollout.IfIdle}
	case scope.Narrowed():
		again.Version = of.Version
		if err := checkScope(ctx, tx, src, of, scope); err != nil {
			return rollout.Rollout{}, err
		}
	}
	return request(ctx, tx, &src, again)
}

// retried returns the rollout that a retry of another repeats. For a narrowed retry, that is the whole of which it was a part.
func retried(ctx context.Context, q *store.Queries, of rollout.Rollout) (rollout.Rollout, error) {
	if of.Kind == rollout.KindRetry && !of.Traits().Gated {
		return q.Rollout(ctx, of.ID.Rollout(of.Version))
	}
	return of, nil
}

// MayRetry refuses a rollout that cannot be retried, whole or in part.
func MayRetry(ctx context.Context, q *store.Queries, src store.Source, of rollout.Rollout) error {
	whole, err := retried(ctx, q, of)
	if errors.Is(err, store.ErrNotFound) {
		return refuseForgotten(of)
	}
	return cmp.Or(err, mayRetry(src, whole, rollout.Scope{}))
}

// MayUndo refuses a rollout that cannot be undone whole or, if narrowed is set, in any part.
func MayUndo(src store.Source, of rollout.Rollout, narrowed bool) error {
	return mayUndo(src, of, rollout.Scope{Failed: narrowed})
}

func mayRetry(src store.Source, of rollout.Rollout, scope rollout.Scope) error {
	history := src.History
	version := history.Version(of.Version)
	newer, replaced := history.Replacement(version, false)
	undone := slices.ContainsFunc(history.InForce(), history.TakesBack(version))
	switch {
	case of.Kind == rollout.KindUndo:
		return rollout.Refuse("%s is an undo, which the hub delivers until it is in place: see `slipway status`", of.ID)
	case !of.Traits().Gated:
		return refuseKind(of)
	case !of.State.Ended():
		return rollout.Refuse("%s has not ended: wait for it, or run `slipway rollout abort %[1]s`", of.ID)
	case src.Spec.Paused:
		return RefusePaused(src.ID)
	case of.Plan == nil && scope.Narrowed():
		return rollout.Refuse("%s reached no cluster, so there is no part of it to retry: retry all of it", of.ID)
	case of.Plan == nil && of.Traits().Fetches:
		return nil
	case version.Number == 0:
		return refuseForgotten(of)
	case replaced && !undone:
		return rollout.Refuse("%s has replaced %s: retry or undo that one first", src.ID.Rollout(newer.Number), of.ID)
	default:
		return nil
	}
}

// Undo adds the undo of a rollout, and ends that one if it is under way.
func Undo(ctx context.Context, tx *store.Tx, src store.Source, of rollout.Rollout, by string, scope rollout.Scope) (undo rollout.Rollout, err error) {
	if err := mayUndo(src, of, scope); err != nil {
		return undo, err
	}
	if err := checkScope(ctx, tx, src, of, scope); err != nil {
		return undo, err
	}
	if scope.Failed && !of.State.Ended() {
		tallies, err := tx.Tallies(ctx, of)
		if err != nil {
			return undo, err
		}
		if rollout.Total(tallies)[rollout.OutcomeFailed] == 0 {
			return undo, rollout.Refuse("nothing of %s has failed so far: leave --failed out, or wait for its end", of.ID)
		}
	}
	err = tx.ChangeRollout(ctx, of.ID, func(of *rollout.Rollout) (err error) {
		undo, err = addUndo(ctx, tx, &src, of, by, scope)
		return err
	})
	if err != nil {
		return undo, err
	}
	_, err = End(ctx, tx, of.ID, rollout.SupersededBy(undo.ID))
	return undo, err
}

func addUndo(ctx context.Context, tx *store.Tx, src *store.Source, of *rollout.Rollout, by string, scope rollout.Scope) (rollout.Rollout, error) {
	undo, err := tx.AddRollout(ctx, src, rollout.Rollout{
		Kind: rollout.KindUndo, By: by, Of: of.ID.Number, Scope: scope, Version: of.Version, Commit: of.Commit, Subject: of.Subject,
	})
	of.UndoneBy = undo.ID.Number
	return undo, err
}

func mayUndo(src store.Source, of rollout.Rollout, scope rollout.Scope) error {
	version := src.History.Version(of.Version)
	newer, replaced := src.History.Replacement(version, true)
	switch {
	case of.Kind == rollout.KindUndo:
		return rollout.Refuse("%s is an undo: to go forward again, run `slipway rollout retry %s`", of.ID, src.ID.Rollout(of.Of))
	case of.Kind == rollout.KindRetry && !of.Traits().Gated:
		return rollout.Refuse("%s repeated part of %s: undo that one, or the same part of it", of.ID, src.ID.Rollout(of.Version))
	case !of.Traits().Gated:
		return refuseKind(of)
	case of.Plan == nil && !of.State.Ended():
		return rollout.Refuse("%s has yet to reach a cluster: stop it with `slipway rollout abort %[1]s`", of.ID)
	case of.Plan == nil:
		return rollout.Refuse("%s changed nothing, so there is nothing to undo: see `slipway rollout list`", of.ID)
	case version.Number == 0, version.Number < src.History.Floor:
		return refuseForgotten(of)
	case replaced && !scope.Narrowed():
		return rollout.Refuse("%s has replaced %s: undo that one first, or name the bundles to take back with --bundle", src.ID.Rollout(newer.Number), of.ID)
	default:
		return nil
	}
}

func refuseKind(of rollout.Rollout) error {
	if of.Kind.Anchors() {
		return rollout.Refuse("%s is a %s, which holds until `slipway unpin %s`", of.ID, of.Kind, of.ID.Name)
	}
	return rollout.Refuse("%s is a %s, which the hub sees through by itself: name the rollout of a revision", of.ID, of.Kind)
}

func refuseForgotten(of rollout.Rollout) error {
	return rollout.Refuse("the hub no longer keeps what %s brought and replaced: deploy the commit that you want", of.ID)
}

// UnknownName is a cluster or a bundle in a scope that the rollout has nothing to do with.
type UnknownName struct{ error }

// checkScope refuses a name that would silently narrow a retry or an undo to nothing.
func checkScope(ctx context.Context, tx *store.Tx, src store.Source, of rollout.Rollout, scope rollout.Scope) error {
	if len(scope.Clusters)+len(scope.Bundles) == 0 {
		return nil
	}
	clusters, err := tx.Clusters(ctx, src.ID.Workspace)
	if err != nil {
		return err
	}
	standings, err := tx.Standings(ctx, src.ID)
	if err != nil {
		return err
	}
	version := src.History.Version(of.Version)
	reached := slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !standings[c.ID].At.Has(version) })
	for _, name := range scope.Clusters {
		if !slices.ContainsFunc(reached, func(c store.Cluster) bool { return c.Name == name }) {
			return UnknownName{fmt.Errorf("%s did not reach a cluster named %q: see `slipway rollout show %[1]s`", of.ID, name)}
		}
	}
	unknown := slices.DeleteFunc(slices.Clone(scope.Bundles), func(bundle string) bool {
		pinned := slices.ContainsFunc(src.History.Pins, func(p rollout.Pin) bool { return slices.Contains(p.Changed, bundle) })
		return pinned || slices.Contains(of.Plan.Dropped, bundle)
	})
	for i := 0; i < len(reached) && len(unknown) > 0; i++ {
		now, err := tx.Assigned(ctx, reached[i].ID, src.ID)
		if err != nil {
			return err
		}
		unknown = slices.DeleteFunc(unknown, now.Record.Knows)
	}
	if len(unknown) > 0 {
		return UnknownName{fmt.Errorf("%s has no bundle named %q: see `slipway status`", of.ID, unknown[0])}
	}
	return nil
}
