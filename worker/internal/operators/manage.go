package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/worker/internal/auth"
)

// A source that manages workspaces applies its objects as an admin of just those would, through applyWith.

// manageable are the kinds that a source may apply. One that sets the bounds of sources must never be among them.
var manageable = []string{"Source", "Cluster", "ClusterGroup", "Schedule", "Secret", "ConfigMap", "Credential"}

// managerOf returns the caller that a source is.
func managerOf(id rollout.SourceID, spec source.Spec) request {
	name := "(source " + fullName(id) + ")"
	caller := api.Caller{Name: name, Grants: access.Grants{{Role: access.Admin, Workspaces: spec.Manages}}}
	return request{who: auth.Principal{Caller: caller, Person: name}, by: name, workspace: id.Workspace}
}

func fullName(id rollout.SourceID) string { return id.Workspace + "/" + id.Name }

// mayManage lets only an admin of all that a source manages, before and after, change its settings.
// Nearly each of them has a say in what it applies: its ref, paths, images and namespace too.
func (r request) mayManage(name string, from, to source.Spec) error {
	if sameJSON(from, to) {
		return nil
	}
	return r.administersManaged("setting the source "+name, slices.Concat(from.Manages, to.Manages))
}

// mayPlanManaged guards what a plan tells of the managed workspaces. Whoever works in
// all of them may plan another ref or image, as for a pull request, since a plan applies nothing.
func (r request) mayPlanManaged(stored store.Source, planned source.Spec) error {
	if !planned.Managing() {
		return nil
	}
	if stored.Removed {
		stored = store.Source{}
	}
	if err := r.mayManage(r.source().Name, stored.Spec, planned); err != nil {
		return err
	}
	for _, workspace := range planned.Manages {
		whole := r.about(rollout.SourceID{Workspace: workspace})
		if err := cmp.Or(r.within(workspace), whole.needs(api.RoleViewer, "a plan of what is applied to "+workspace)); err != nil {
			return err
		}
	}
	return nil
}

// administersManaged refuses a caller that is not an admin of all the workspaces which a source manages.
func (r request) administersManaged(what string, managed []string) error {
	for _, workspace := range managed {
		if !r.administers([]string{workspace}) {
			return forbidden("%s takes an admin of the workspace %s, which that source manages, and %s is not one", what, workspace, r.by)
		}
	}
	return nil
}

// Manage applies the objects that a rollout has fetched for the hub, all or none, and returns the warnings.
// The error holds problem.Problem values if another try would not help, and planner.ErrHeld if an admin must agree.
func (a *API) Manage(ctx context.Context, r rollout.Rollout, rev *revision.Revision) ([]problem.Problem, error) {
	c := &commit{source: r.ID.SourceID, spec: r.Source.Spec, sha: rev.Commit, rollout: r.ID.Number}
	_, warnings, err := a.applyCommit(ctx, c, rev)
	switch {
	case errors.Is(err, errOutdated):
		return warnings, nil
	case len(problem.All(err)) > 0:
		if err := a.Store.Update(ctx, func(tx *store.Tx) error { return c.noteRefusal(ctx, tx) }); err != nil {
			return nil, fmt.Errorf("note the refusal of %s: %w", r.ID, err)
		}
	}
	return warnings, err
}

// planManaged adds to a plan what its source would apply to the hub.
func (a *API) planManaged(ctx context.Context, id rollout.SourceID, rev *revision.Revision, plan *api.Plan) error {
	c := &commit{source: id, spec: rev.Source.Spec, sha: rev.Commit, dryRun: true}
	applied, warnings, err := a.applyCommit(ctx, c, rev)
	if problems := problem.All(err); len(problems) > 0 {
		return refuseAll(problems)
	}
	plan.Problems = append(plan.Problems, warnings...)
	plan.Hub = &api.HubPlan{Objects: applied.Objects, Settings: applied.Settings, Leaving: c.leaving, Losses: c.losses}
	return err
}

func (a *API) applyCommit(ctx context.Context, c *commit, rev *revision.Revision) (api.Applied, []problem.Problem, error) {
	objects, problems := applyfile.ParseRendered(rev.ForHub(), c.source.Workspace)
	for _, o := range objects {
		problems = append(problems, c.check(o)...)
	}
	if problem.FirstError(problems) != nil {
		faults := make([]error, len(problems))
		for i, p := range problems {
			faults[i] = p
		}
		return api.Applied{}, nil, errors.Join(faults...)
	}
	unreached, err := a.unreached(ctx, c.source.Workspace, rev)
	if err != nil {
		return api.Applied{}, nil, err
	}

	c.objects = objects
	// The commit judges its own losses, which include apply's.
	applied, err := a.applyWith(ctx, managerOf(c.source, c.spec), api.Apply{Objects: objects, DryRun: c.dryRun, Agreed: true}, c)
	if transport.StatusOf(err)/100 == http.StatusBadRequest/100 {
		err = problem.Problem{Severity: problem.Error, Message: err.Error()}
	}
	return applied, slices.Concat(problems, unreached), err
}

// check refuses an object that the source may not apply.
func (c *commit) check(o api.Object) []problem.Problem {
	kind, name, _ := inspect(o)
	p := problem.Problem{Severity: problem.Error, File: o.Origin, Field: kind + " " + name}
	switch {
	case !slices.Contains(manageable, kind):
		p.Message, p.Fix = "no source may apply this kind", "take it out of the source, and have an admin run `slipway apply`"
	case !slices.Contains(c.spec.Manages, o.Workspace):
		p.Message = fmt.Sprintf("it is in the workspace %s, and the source manages only %s", o.Workspace, strings.Join(c.spec.Manages, ", "))
		p.Fix = "change its metadata.namespace, or have an admin add the workspace to spec.manages"
	default:
		return nil
	}
	return []problem.Problem{p}
}

// unreached warns if what is left for clusters goes to none, as when Fleet's management cluster has not joined.
func (a *API) unreached(ctx context.Context, workspace string, rev *revision.Revision) ([]problem.Problem, error) {
	bundles := rev.Bundles()
	if len(bundles) == 0 {
		return nil, nil
	}
	f, err := a.Planner.Fleet(ctx, workspace)
	if err != nil || slices.ContainsFunc(f.Clusters, func(c store.Cluster) bool { return rev.Targets(f.Target(c)) }) {
		return nil, err
	}
	return []problem.Problem{{
		Severity: problem.Warning, Field: "targets", Message: "no cluster gets the objects that are not for the hub, in " + strings.Join(bundles, ", "),
		Fix: "add a cluster that the source targets, if they are still needed",
	}}, nil
}

// agree lets the commit that a source holds be applied, and has it fetched again.
func (a *API) agree(ctx context.Context, r request, in api.Agree) (api.Rollout, error) {
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		src, err := existing(ctx, &tx.Queries, r.source())
		if err := cmp.Or(err, r.administersManaged("agreeing for the source "+src.Name, src.Spec.Manages)); err != nil {
			return rollout.Rollout{}, err
		}
		if held := heldOf(src); held == nil || held.ID != in.ID {
			return rollout.Rollout{}, conflict("the source %s does not wait for this agreement: see `slipway source show %[1]s`", src.Name)
		}
		src.Managing.Held.AgreedBy = r.by
		return planner.Sync(ctx, tx, src, r.by)
	})
}
