package operators

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// steer stores an order for a rollout, and wakes its workflow. The order holds even if Temporal is down.
func (a *API) steer(ctx context.Context, id rollout.ID, order func(*store.Tx) error) (none, error) {
	if err := a.Store.Update(ctx, order); err != nil {
		return none{}, orMissing(orRefused(err), "rollout", id.String(), id.Workspace)
	}
	a.Loops.Wake(ctx, id.SourceID)
	a.Loops.Sweep(id.Workspace)
	return none{}, nil
}

// orRefused words the planner's refusals for the caller.
func orRefused(err error) error {
	if refusal, ok := errors.AsType[rollout.Refusal](err); ok {
		return conflict("%v", refusal)
	}
	if unqualified, ok := errors.AsType[rollout.Unqualified](err); ok {
		return forbidden("%v", unqualified)
	}
	if unknown, ok := errors.AsType[planner.UnknownName](err); ok {
		return bad("%v", unknown)
	}
	if errors.Is(err, planner.ErrEnded) {
		return conflict("the rollout has ended: see `slipway rollout list`")
	}
	return err
}

func (a *API) approve(ctx context.Context, r request, in api.Approve) (left api.Quorum, err error) {
	approval := rollout.Approval{GateID: in.GateID, Reason: cmp.Or(in.Reason, r.reason()), By: r.by, At: time.Now(), Approver: r.approver()}
	for _, o := range in.Override {
		role, known := overrideRoles[o]
		if !known {
			return left, bad("%q cannot be overridden: use %s or %s", o, api.OverrideWindow, api.OverrideSoak)
		}
		if err := r.needs(role, "overriding a "+string(o)); err != nil {
			return left, err
		}
		approval.Override = append(approval.Override, rollout.Override(o))
	}
	if len(in.Override) > 0 && strings.TrimSpace(approval.Reason) == "" {
		return left, bad("an override is recorded with its reason: give one with --reason")
	}
	_, err = a.steer(ctx, r.rollout(), func(tx *store.Tx) error {
		if err := planner.Approve(ctx, tx, r.rollout(), approval); err != nil {
			return err
		}
		approved, err := tx.Rollout(ctx, r.rollout())
		left = api.Quorum(approved.Quorum())
		return err
	})
	return left, err
}

var overrideRoles = map[api.Override]api.Role{api.OverrideWindow: api.RoleAdmin, api.OverrideSoak: api.RoleDeployer}

func (a *API) pauseRollout(ctx context.Context, r request, in api.Pause) (none, error) {
	return a.steer(ctx, r.rollout(), func(tx *store.Tx) error {
		return planner.Steer(ctx, tx, r.rollout(), func(steered *rollout.Rollout) error {
			if in.Paused {
				steered.Pause(r.by)
			} else {
				steered.Resume()
			}
			return nil
		})
	})
}

func (a *API) abort(ctx context.Context, r request) (none, error) {
	return a.steer(ctx, r.rollout(), func(tx *store.Tx) error { return planner.Abort(ctx, tx, r.rollout(), r.by) })
}

func (a *API) retry(ctx context.Context, r request, scope api.Scope) (api.Rollout, error) {
	return a.startFrom(ctx, r, planner.Retry, scope)
}

func (a *API) undo(ctx context.Context, r request, scope api.Scope) (api.Rollout, error) {
	return a.startFrom(ctx, r, planner.Undo, scope)
}

// sequel adds a rollout that is of another.
type sequel func(ctx context.Context, tx *store.Tx, src store.Source, of rollout.Rollout, by string, scope rollout.Scope) (rollout.Rollout, error)

func (a *API) startFrom(ctx context.Context, r request, add sequel, scope api.Scope) (api.Rollout, error) {
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		of, err := findRollout(ctx, &tx.Queries, r.rollout())
		if err != nil {
			return of, err
		}
		src, err := existing(ctx, &tx.Queries, r.source())
		if err != nil {
			return of, err
		}
		return add(ctx, tx, src, of, r.by, rollout.Scope(scope))
	})
}
