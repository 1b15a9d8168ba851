package operators

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// A deployer writes sources. What is here keeps that from doing an admin's
// work by another road: lifting a window, or reading a credential.

// mayApply leaves to admins all that a workspace's sources share.
func (r request) mayApply(o api.Object) error {
	if err := r.within(o.Workspace); err != nil {
		return err
	}
	if o.Source != nil {
		return r.about(rollout.SourceID{Workspace: o.Workspace, Name: o.Source.Name}).needs(api.RoleDeployer, "applying it")
	}
	return r.about(rollout.SourceID{Workspace: o.Workspace}).needs(api.RoleAdmin, "applying anything but a source")
}

// maySet refuses settings that the caller may not give to a source, which is blank if it is new.
func (r request) maySet(ctx context.Context, q *store.Queries, src store.Source, to source.Spec) error {
	r = r.about(src.ID)
	if err := cmp.Or(r.mayManage(src.ID.Name, src.Spec, to), r.mayLoosen(src, to.Rollout), r.mayTakeFrom(src.Spec, to)); err != nil {
		return err
	}
	if before := calendarOf(src.Spec.Rollout); !r.is(api.RoleAdmin) && !before.open() && !sameJSON(before, calendarOf(to.Rollout)) {
		return forbidden("this would change the windows or freezes of the source %s, which takes the role admin: give them as they are, with --rollout or spec.rollout", src.Name)
	}
	return r.mayFetch(ctx, q, src.ID, to)
}

// mayFetch refuses settings that a policy does not allow, or that would send a credential where the caller may not.
func (r request) mayFetch(ctx context.Context, q *store.Queries, id rollout.SourceID, spec source.Spec) error {
	spec, err := settled(ctx, q, id, spec)
	if err != nil {
		return err
	}
	return r.maySend(ctx, q, id.Workspace, spec)
}

// mayTakeFrom keeps a deployer from reading another team's source, decrypted secrets and all, by making it an upstream.
func (r request) mayTakeFrom(from, to source.Spec) error {
	if to.From == nil || (from.From != nil && from.From.Source == to.From.Source) {
		return nil
	}
	return r.about(rollout.SourceID{Workspace: r.workspace, Name: to.From.Source}).needs(api.RoleDeployer, "taking the versions of another source")
}

// mayRemove keeps a source from shedding its approvers or its windows by being removed and made again.
func (r request) mayRemove(src store.Source) error {
	if err := r.mayLoosen(src, source.Rollout{}); err != nil {
		return err
	}
	if calendarOf(src.Spec.Rollout).open() {
		return nil
	}
	return r.needs(api.RoleAdmin, "removing a source that has windows or freezes")
}

// calendar is all in a policy that decides when a cluster may be started on.
type calendar struct {
	Windows []window.Window `json:",omitempty"`
	Freezes []window.Freeze `json:",omitempty"`
	// Waves count once any has windows of its own: they decide whose those are.
	Waves []source.Wave `json:",omitempty"`
}

func calendarOf(policy source.Rollout) calendar {
	c := calendar{Windows: policy.Windows, Freezes: policy.Freezes}
	if slices.ContainsFunc(policy.Waves, func(w source.Wave) bool { return len(w.Windows) > 0 }) {
		for _, w := range policy.Waves {
			c.Waves = append(c.Waves, source.Wave{Name: w.Name, Criteria: w.Criteria, Windows: w.Windows})
		}
	}
	return c
}

func (c calendar) open() bool { return len(c.Windows)+len(c.Freezes)+len(c.Waves) == 0 }

// maySend lets a deployer send a credential that has no URL only where one of its own sources already does.
func (r request) maySend(ctx context.Context, q *store.Queries, workspace string, spec source.Spec) error {
	if r.is(api.RoleAdmin) {
		return nil
	}
	credentials, err := store.Credentials.List(ctx, q, workspace)
	exposures := fetch.Exposures(spec, credentials)
	if err != nil || len(exposures) == 0 {
		return err
	}
	sources, err := q.Sources(ctx, workspace)
	if err != nil {
		return err
	}
	for _, exposure := range exposures {
		made := func(s store.Source) bool {
			return !s.Removed && r.isFor(api.RoleDeployer, s.Name) && slices.Contains(fetch.Exposures(s.Spec, credentials), exposure)
		}
		if !slices.ContainsFunc(sources, made) {
			return forbidden("the credential %s is missing or has no URL, so only an admin can first send it to %s: ask one to apply this source, or to set the credential with --url", exposure.Credential, exposure.To)
		}
	}
	return nil
}

// newExposures words each place to which a stored source will newly send one of the
// objects' credentials. A deployer may have chosen it while there was nothing to send.
func newExposures(ctx context.Context, q *store.Queries, objects []api.Object) (warnings []string, err error) {
	imported, given := map[string]credential.Set{}, map[rollout.SourceID]bool{}
	for _, o := range objects {
		if o.Credential != nil {
			imported[o.Workspace] = append(imported[o.Workspace], *o.Credential)
		} else if o.Source != nil {
			given[rollout.SourceID{Workspace: o.Workspace, Name: o.Source.Name}] = true
		}
	}
	for _, workspace := range slices.Sorted(maps.Keys(imported)) {
		before, err := store.Credentials.List(ctx, q, workspace)
		if err != nil {
			return nil, err
		}
		sources, err := q.Sources(ctx, workspace)
		if err != nil {
			return nil, err
		}
		after := imported[workspace]
		for _, c := range before {
			if _, replaced := after.Named(c.Name); !replaced {
				after = append(after, c)
			}
		}
		for _, src := range sources {
			for _, exposure := range realExposures(src.Spec, after) {
				if !src.Removed && !given[src.ID] && !slices.Contains(realExposures(src.Spec, before), exposure) {
					warnings = append(warnings, fmt.Sprintf("the source %s in the workspace %s, last set by %s, will send the credential %s to %s",
						src.Name, workspace, src.ChangedBy, exposure.Credential, exposure.To))
				}
			}
		}
	}
	return warnings, nil
}

// realExposures leaves out the credentials that are missing.
func realExposures(spec source.Spec, all credential.Set) []fetch.Exposure {
	return slices.DeleteFunc(fetch.Exposures(spec, all), func(exposure fetch.Exposure) bool {
		_, held := all.Named(exposure.Credential)
		return !held
	})
}
