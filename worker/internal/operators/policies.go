package operators

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// The planner enforces policies. What is here stores them, and refuses early what it would refuse later.

func (a *API) listPolicies(ctx context.Context, r request) ([]policy.Policy, error) {
	all, err := store.Policies.List(ctx, &a.Store.Queries, r.workspace)
	if err != nil || r.is(api.RoleViewer) {
		return append([]policy.Policy{}, all...), err
	}
	// A caller that is limited to some sources sees the policies that bind those.
	seen, err := a.seenSources(ctx, r)
	for _, grant := range r.who.Grants {
		if (access.Grants{grant}).OnSomeSource(api.RoleViewer, r.workspace) {
			seen = append(seen, grant.Sources...) // For the sources that it has yet to make.
		}
	}
	bindsNone := func(p policy.Policy) bool {
		return !slices.ContainsFunc(seen, func(source string) bool { return !(policy.Set{p}).For(source).None() })
	}
	return slices.DeleteFunc(append([]policy.Policy{}, all...), bindsNone), err
}

// policy stores a policy. A source that has failed is fetched again, since the old policy may have been the cause.
func (p *applying) policy(ctx context.Context, workspace string, to policy.Policy) (api.ApplyResult, error) {
	result, err := put(ctx, p.tx, store.Policies, workspace, to.Key(), to)
	if err != nil || result == api.Unchanged {
		return result, err
	}
	return result, refetchFailed(ctx, p.tx, workspace)
}

// checkPolicies runs once all objects are stored. It refuses a policy that names a group which the
// workspace lacks, as its gate would stand before no cluster. It warns of each source that is now refused, or whose revision is.
func (a *API) checkPolicies(ctx context.Context, q *store.Queries, objects []api.Object) (warnings []string, err error) {
	workspaces := map[string]bool{}
	for _, o := range objects {
		if o.Policy == nil {
			continue
		}
		workspaces[o.Workspace] = true
		err := checkNamed(ctx, q, store.Groups, o.Workspace, nil, o.Policy.Groups(), "apply its ClusterGroup first, or with the policy")
		if err != nil {
			return nil, about(o, "Policy", o.Policy.Name, err)
		}
	}
	for _, workspace := range slices.Sorted(maps.Keys(workspaces)) {
		sources, err := q.Sources(ctx, workspace)
		if err != nil {
			return nil, err
		}
		policies, err := store.Policies.List(ctx, q, workspace)
		if err != nil {
			return nil, err
		}
		for _, src := range sources {
			limit, err := a.newLimit(ctx, policy.Set(policies).For(src.Name), src)
			if err != nil {
				return nil, err
			}
			if limit != "" {
				warnings = append(warnings, fmt.Sprintf("the source %s in the workspace %s keeps what it runs, but %s", src.Name, workspace, limit))
			}
		}
	}
	return warnings, nil
}

// newLimit says what rules keep a source from doing, if anything.
func (a *API) newLimit(ctx context.Context, rules policy.Rules, src store.Source) (string, error) {
	if src.Removed || rules.None() {
		return "", nil
	}
	if _, err := rules.Settle(src.Spec); err != nil {
		return "can fetch nothing new: " + problem.All(err)[0].Message, nil
	}
	if src.History.Latest.Digest == "" {
		return "", nil
	}
	rev, err := a.Planner.Fetcher.Load(ctx, src.ID.Workspace, src.History.Latest.Digest)
	if err != nil {
		return "", fmt.Errorf("read the revision of the source %s: %w", src.Name, err)
	}
	if refusal := fetch.Judge(rules, rev, time.Now()); refusal != nil {
		return fmt.Sprintf("no undo or rollback can return to that until a sync has passed the policy: %v", refusal), nil
	}
	return "", nil
}

// settled returns a source's settings with its policies' defaults, and refuses those that the policies do not allow.
func settled(ctx context.Context, q *store.Queries, id rollout.SourceID, spec source.Spec) (source.Spec, error) {
	rules, err := q.Rules(ctx, id)
	if err != nil {
		return spec, err
	}
	if spec, err = rules.Settle(spec); err != nil {
		return spec, forbidden("the source %s: %v", id.Name, err)
	}
	return spec, nil
}

// mayUninstall keeps the removal of a source from doing what a policy's gate would have to approve.
func (r request) mayUninstall(ctx context.Context, q *store.Queries, id rollout.SourceID) error {
	rules, err := q.Rules(ctx, id)
	if err != nil || !rules.Gated() {
		return err
	}
	return r.needs(api.RoleAdmin, "uninstalling a source for which a policy requires gates")
}
