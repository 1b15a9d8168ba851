package operators

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

var errEnded = conflict("the rollout has ended: see `slipway rollout list`")

// steer sends an update to a rollout's workflow. One that has not begun has no
// workflow to tell, so early changes its record, from which the workflow starts.
func (a *API) steer(ctx context.Context, ref flow.Rollout, update string, arg any, early func(*store.Rollout) error) error {
	var begun bool
	err := a.Store.ChangeRollout(ctx, ref, func(r *store.Rollout) error {
		switch begun = r.Begun; {
		case r.State.Ended():
			return errEnded
		case begun:
			return nil
		default:
			return early(r)
		}
	})
	if err != nil || !begun {
		return orMissing(err, "rollout", ref.String(), ref.Workspace)
	}
	handle, err := a.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: ref.WorkflowID(), UpdateName: update, Args: []any{arg}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok && refusal.Type() == flow.ErrorRefused {
		return conflict("%s", refusal.Message())
	}
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return errEnded
	}
	return err
}

func (a *API) approve(ctx context.Context, r request, in api.Approve) (none, error) {
	for _, o := range in.Override {
		if o != api.OverrideWindow && o != api.OverrideSoak {
			return none{}, bad("%q cannot be overridden: use %s or %s", o, api.OverrideWindow, api.OverrideSoak)
		}
	}
	if slices.Contains(in.Override, api.OverrideWindow) {
		if err := r.needs(api.RoleAdmin, "overriding a window"); err != nil {
			return none{}, err
		}
	}
	if len(in.Override) > 0 && strings.TrimSpace(in.Reason) == "" {
		return none{}, bad("an override is recorded with its reason: give one with --reason")
	}
	shown, err := findRollout(ctx, &a.Store.Queries, r.rollout())
	if err != nil {
		return none{}, err
	}
	approval := api.Approval{Approve: in, Gate: shown.Gate, By: r.by, At: time.Now()}
	err = a.steer(ctx, r.rollout(), flow.UpdateApprove, approval, func(rollout *store.Rollout) error {
		if len(in.Override) == 0 {
			return conflict("%s is not waiting for approval: it has not started", rollout.Ref)
		}
		rollout.Approvals = append(rollout.Approvals, approval)
		return nil
	})
	if errors.Is(err, errEnded) && slices.Contains(in.Override, api.OverrideWindow) {
		err = a.excuse(ctx, r.rollout(), approval)
	}
	return none{}, err
}

// excuse overrides the windows of a source's latest rollout after its end, for the
// clusters that it passed over. It does not wait for their Schedules, so there was no earlier chance.
func (a *API) excuse(ctx context.Context, ref flow.Rollout, approval api.Approval) error {
	defer a.Loops.Sweep(ref.Workspace)
	return a.Store.Update(ctx, func(tx *store.Tx) error {
		latest, err := tx.LatestRollouts(ctx, ref.Source, 1)
		if err != nil {
			return err
		}
		members, err := tx.Members(ctx, ref)
		if err != nil {
			return err
		}
		passedOver := slices.ContainsFunc(members, func(m store.Member) bool { return m.Outcome == api.OutcomePaused })
		if !passedOver || len(latest) == 0 || latest[0].Ref != ref {
			return errEnded
		}
		return tx.ChangeRollout(ctx, ref, func(r *store.Rollout) error {
			r.Approvals = append(r.Approvals, approval)
			return nil
		})
	})
}

func (a *API) pauseRollout(ctx context.Context, r request, in api.Pause) (none, error) {
	return none{}, a.pause(ctx, r.rollout(), flow.Pause{Paused: in.Paused, By: r.by})
}

func (a *API) pause(ctx context.Context, ref flow.Rollout, pause flow.Pause) error {
	err := a.steer(ctx, ref, flow.UpdatePause, pause, func(r *store.Rollout) error {
		if r.State = api.RolloutPending; pause.Paused {
			r.State = api.RolloutPaused
		}
		return nil
	})
	if err != nil || !pause.Paused {
		return err
	}
	return a.Store.ChangeRollout(ctx, ref, func(r *store.Rollout) error { r.PausedBy = pause.By; return nil })
}

func (a *API) abort(ctx context.Context, r request) (none, error) {
	return none{}, a.steer(ctx, r.rollout(), flow.UpdateAbort, r.by, func(rollout *store.Rollout) error {
		rollout.End(api.RolloutAborted, "aborted by "+r.by)
		return nil
	})
}

func (a *API) retry(ctx context.Context, r request, scope api.Scope) (api.Rollout, error) {
	return a.start(ctx, func(tx *store.Tx) (store.Rollout, error) {
		of, src, err := latest(ctx, tx, r.rollout(), scope)
		again := store.Rollout{
			Kind: api.KindRetry, By: r.by, Of: of.Ref.Number, Scope: scope,
			Source: of.Source, Origin: of.Origin, Subject: of.Subject, Problems: of.Problems,
		}
		switch err := cmp.Or(err, r.mayRetry(src, of)); {
		case err != nil:
			return again, err
		case !of.State.Ended():
			return again, conflict("%s has not ended: wait for it, or run `slipway rollout abort %[1]s`", of.Ref)
		case src.Spec.Paused:
			return again, errPaused(src.Ref)
		case of.Kind == api.KindUndo:
			return again, conflict("%s is an undo, which the hub delivers until it is in place: see `slipway status`", of.Ref)
		case of.Plan == nil && again.Narrowed():
			return again, conflict("%s reached no cluster, so there is no part of it to retry: retry all of it", of.Ref)
		case of.Plan == nil:
			// It never got as far as a plan, so it starts again from the fetch.
			again = store.Rollout{Kind: api.KindDeploy, By: r.by, Of: of.Ref.Number, Source: of.Source}
		case !again.Narrowed():
			delete(src.Undone, of.Origin.Commit)
		}
		return tx.AddRollout(ctx, &src, again)
	})
}

func (a *API) undo(ctx context.Context, r request, scope api.Scope) (api.Rollout, error) {
	return a.start(ctx, func(tx *store.Tx) (undo store.Rollout, err error) {
		of, _, err := latest(ctx, tx, r.rollout(), scope)
		switch {
		case err != nil:
			return undo, err
		case of.Kind == api.KindUndo:
			return undo, conflict("%s is an undo: to go forward again, run `slipway rollout retry %s`", of.Ref, of.Ref.Rollout(of.Of))
		case of.Plan == nil:
			return undo, conflict("%s changed nothing, so there is nothing to undo: see `slipway rollout list`", of.Ref)
		}
		err = tx.ChangeRollout(ctx, of.Ref, func(of *store.Rollout) (err error) {
			undo, err = tx.AddUndo(ctx, of, r.by, scope)
			return err
		})
		return undo, err
	})
}

// latest returns a rollout to retry or undo, unless a newer revision has replaced it.
func latest(ctx context.Context, tx *store.Tx, ref flow.Rollout, scope api.Scope) (of store.Rollout, src store.Source, err error) {
	if of, err = findRollout(ctx, &tx.Queries, ref); err != nil {
		return of, src, err
	}
	if src, err = existing(ctx, &tx.Queries, ref.Source); err != nil {
		return of, src, err
	}
	if of.Kind == api.KindCatchUp || of.Kind == api.KindRemove {
		return of, src, conflict("%s is a %s, which the hub sees through by itself: name the rollout of a revision", ref, of.Kind)
	}
	newer, err := tx.LatestRollouts(ctx, ref.Source, searched)
	if err != nil {
		return of, src, err
	}
	for _, r := range newer {
		replaces := r.Kind == api.KindRemove || (r.Fresh() && (r.Plan != nil || (r.Begun && !r.State.Ended())) && r.UndoneBy == 0)
		// One that was undone only in part, or retried since, is still what catch-ups go to.
		cleared := r.Fresh() && r.Plan != nil && !src.Passes.Withdrawn(r.Origin)
		if r.Ref.Number > ref.Number && (replaces || cleared) {
			return of, src, conflict("%s has replaced %s: retry or undo that one first", r.Ref, ref)
		}
	}
	return of, src, checkScope(ctx, tx, of, scope)
}

// checkScope refuses a name that would silently narrow a retry or an undo to nothing.
func checkScope(ctx context.Context, tx *store.Tx, of store.Rollout, scope api.Scope) error {
	if len(scope.Clusters)+len(scope.Bundles) == 0 {
		return nil
	}
	members, err := tx.MembersFrom(ctx, of.Ref.Rollout(of.Origin.Rollout))
	if err != nil {
		return err
	}
	for _, name := range scope.Clusters {
		if !slices.ContainsFunc(members, func(m store.Member) bool { return m.Cluster == name && m.Before != nil }) {
			return bad("%s did not reach a cluster named %q: see `slipway rollout show %[1]s`", of.Ref, name)
		}
	}
	unknown := slices.Clone(scope.Bundles)
	for i := 0; i < len(members) && len(unknown) > 0; i++ {
		now, err := tx.Assigned(ctx, members[i].ClusterID, of.Ref.Source)
		if err != nil {
			return err
		}
		unknown = slices.DeleteFunc(unknown, func(bundle string) bool {
			return now.Record.Knows(bundle) || (members[i].Before != nil && members[i].Before.Record.Knows(bundle))
		})
	}
	if len(unknown) > 0 {
		return bad("%s has no bundle named %q: see `slipway status`", of.Ref, unknown[0])
	}
	return nil
}
