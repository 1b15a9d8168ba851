package operators

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// refusals asks the checks that the routes themselves make, and changes nothing.
func (a *API) refusals(ctx context.Context, r request) (api.Refusals, error) {
	query := r.URL.Query()
	source := rollout.SourceID{Workspace: r.workspace, Name: query.Get("source")}
	if err := r.needsFor(api.RoleViewer, source.Name); err != nil {
		return nil, err
	}
	why := map[api.Route]error{}
	for _, route := range a.routes() {
		pattern := string(route.pattern)
		switch {
		case strings.HasPrefix(pattern, http.MethodGet), !strings.Contains(pattern, "{workspace}"):
		case !strings.Contains(pattern, "{source}"):
			why[route.pattern] = r.mayCall(route)
		case source.Name != "":
			why[route.pattern] = r.about(source).mayCall(route)
		}
	}
	why[api.RepairCluster] = cmp.Or(why[api.RepairCluster], r.needsFor(api.RoleDeployer, source.Name))
	if text := query.Get("rollout"); text != "" {
		number, _ := strconv.Atoi(text) // No rollout is numbered 0.
		if err := a.refusalsAt(ctx, r.about(source), source.Rollout(number), why); err != nil {
			return nil, err
		}
	}

	out := api.Refusals{}
	for route, err := range why {
		switch err = orRefused(err); {
		case transport.StatusOf(err) != 0:
			out[route] = err.Error()
		case err != nil:
			return nil, err
		}
	}
	return out, nil
}

// refusalsAt adds what a rollout's state rules out.
func (a *API) refusalsAt(ctx context.Context, r request, id rollout.ID, why map[api.Route]error) error {
	found, err := findRollout(ctx, &a.Store.Queries, id)
	if err != nil {
		return err
	}
	add := func(route api.Route, err error) { why[route] = cmp.Or(why[route], err) }
	add(api.GetChanges, r.mayDiff())
	add(api.ApproveRollout, planner.MayApprove(ctx, &a.Store.Queries, found, rollout.Approval{By: r.by, Approver: r.approver()}))
	if found.State.Ended() {
		add(api.PauseRollout, planner.ErrEnded)
		add(api.AbortRollout, planner.ErrEnded)
	}
	src, err := existing(ctx, &a.Store.Queries, id.SourceID)
	add(api.RetryRollout, cmp.Or(err, planner.MayRetry(ctx, &a.Store.Queries, src, found)))
	add(api.UndoRollout, cmp.Or(err, planner.MayUndo(src, found)))
	return nil
}
