package operators_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestRightsOnOneSourceReachNoOther(t *testing.T) {
	s := newScene(t)
	shop := s.mint(s.root, api.NewToken{Name: "shop", Role: api.RoleDeployer, Workspaces: []string{home}, Sources: []string{"web", "web-*"}})
	s.reportApp("failed", "web")
	edge, err := s.store.Cluster(t.Context(), home, "edge")
	require.NoError(t, err)
	for _, name := range []string{"failed", "web"} {
		assigned := rollout.Unassigned(edge.ID, rollout.SourceID{Workspace: home, Name: name})
		assigned.Record.Entries = []rollout.Entry{{Bundle: "app"}}
		s.update(func(tx *store.Tx) error { return tx.PutAssigned(t.Context(), assigned) })
	}
	s.expect(s.call(s.root, api.GetCluster, nil, home, "edge"), http.StatusOK, `"failed"`)
	for _, route := range []api.Route{api.ListSources, api.ListRollouts + "?limit=1", api.GetStatus, api.GetStatus + "?cluster=edge", api.GetCluster} {
		path := []any{home}
		if route == api.GetCluster {
			path = append(path, "edge")
		}
		got := s.call(shop, route, nil, path...)
		s.expect(got, http.StatusOK, `"web"`)
		assert.NotContains(t, got.body, `"failed"`, route)
	}
	assert.Equal(t, 1, decoded[[]api.Workspace](s.hub, s.call(shop, api.ListWorkspaces, nil))[0].Sources)
	for _, name := range []string{"failed", "absent"} {
		s.expect(s.call(shop, api.ListRollouts+api.Route("?source="+name), nil, home), http.StatusForbidden, "for the source "+name)
		s.expect(s.call(shop, api.GetStatus+api.Route("?source="+name), nil, home), http.StatusForbidden, "for the source "+name)
		s.expect(s.call(shop, api.GetValues+api.Route("?source="+name), nil, home, "edge", "app"), http.StatusForbidden, "for the source "+name)
		s.expect(s.call(shop, api.RepairCluster, api.Repair{Source: name}, home, "edge"), http.StatusForbidden, "for the source "+name)

		taking := source.Spec{From: &source.Upstream{Source: name}, Targets: gitSpec().Targets}
		s.expect(s.apply(shop, sourceObject(home, "web-copy", taking)), http.StatusForbidden, "taking the versions of another source")
		s.expect(s.call(shop, api.PlanSource, api.Preview{Spec: &taking}, home, "web"), http.StatusForbidden, "taking the versions of another source")
		s.expect(s.call(shop, api.PromoteToSource, api.Promote{Source: name}, home, "web"), http.StatusForbidden, "taking the versions of another source")
	}

	// A viewer of all sources is still a deployer of only its own.
	both := s.signedIn(access.Person, "both", nil, shopDeployer, allViewer)
	for _, who := range []string{shop, both} {
		assert.Equal(t, "web", decoded[api.ReleaseDetail](s.hub, s.call(who, api.GetValues, nil, home, "edge", "app")).Source)
		repaired := decoded[api.Repaired](s.hub, s.call(who, api.RepairCluster, api.Repair{}, home, "edge")).Releases
		require.Len(t, repaired, 1)
		assert.Equal(t, "web", repaired[0].Source)
	}
	s.expect(s.apply(shop, sourceObject(home, "web-2", gitSpec()), sourceObject(home, "webs", gitSpec())), http.StatusForbidden, "webs")
	s.expect(s.call(s.root, api.GetSource, nil, home, "web-2"), http.StatusNotFound, "")
}

func TestAnotherTeamsSourceLendsNoCredentialAndShowsNoPolicy(t *testing.T) {
	h, _ := hubWithDeployer(t)
	shop := h.mint(h.root, api.NewToken{Name: "shop", Role: api.RoleDeployer, Workspaces: []string{home}, Sources: []string{"shop-*"}})
	spec := gitSpec()
	spec.ClientSecretName = "imported"
	covering := func(name, glob string) api.Object {
		return api.Object{Workspace: home, Policy: &policy.Policy{Name: name, Spec: &policy.Spec{Sources: []string{glob}}}}
	}
	h.ok(h.apply(h.root, api.Object{Workspace: home, Credential: &credential.Credential{Name: "imported", Token: "hunter2"}}, sourceObject(home, "search", spec),
		covering("all", "*"), covering("search", "search"), covering("shop", "shop*")))
	h.expect(h.apply(shop, sourceObject(home, "shop-web", spec)), http.StatusForbidden, "only an admin can first send it")
	h.ok(h.apply(h.root, sourceObject(home, "shop-api", spec)))
	h.ok(h.apply(shop, sourceObject(home, "shop-web", spec)))

	var listed []string
	for _, p := range decoded[[]policy.Policy](h, h.call(shop, api.ListPolicies, nil, home)) {
		listed = append(listed, p.Name)
	}
	assert.Equal(t, []string{"all", "shop"}, listed)
}
