package operators_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const hour = duration.Duration(time.Hour)

func TestBadTokensAreRefused(t *testing.T) {
	h, one := newHub(t), []string{home}
	for says, token := range map[string]api.NewToken{
		"is not a role":           {Name: "a", Role: "root", Workspaces: one},
		"cannot name a token":     {Name: "(webhook)", Role: api.RoleViewer, Workspaces: one},
		"the hub's own rollouts":  {Name: rollout.Automatic, Role: api.RoleViewer, Workspaces: one},
		"names or in all":         {Name: "a", Role: api.RoleAdmin},
		"cannot name a workspace": {Name: "a", Role: api.RoleAdmin, Workspaces: []string{""}},
		"name exactly one":        {Name: "a", Role: api.RoleEnrol, AllWorkspaces: true},
		"give --role enrol":       {Name: "a", Role: api.RoleAdmin, Workspaces: one, Labels: map[string]string{"a": "b"}},
		"labels: Invalid value":   {Name: "a", Role: api.RoleEnrol, Workspaces: one, Labels: map[string]string{"a b": "c"}},
		"TTL or for ever":         {Name: "a", Role: api.RoleAdmin, Workspaces: one, TTL: hour, Forever: true},
	} {
		h.expect(h.call(h.root, api.CreateToken, token), http.StatusBadRequest, says)
	}
	h.expect(h.call(h.root, api.CreateToken, api.NewToken{Name: "root", Role: api.RoleViewer, Workspaces: one}), http.StatusConflict, "is taken")
	assert.Len(t, decoded[[]api.Token](h, h.call(h.root, api.ListTokens, nil)), 1)
}

func TestAnAdminManagesNothingBeyondItsScopeOrLifetime(t *testing.T) {
	h := newHub(t)
	viewerOf := func(name string, ttl duration.Duration, workspaces ...string) api.NewToken {
		return api.NewToken{Name: name, Role: api.RoleViewer, Workspaces: workspaces, AllWorkspaces: len(workspaces) == 0, TTL: ttl}
	}
	issued := decoded[api.IssuedToken](h, h.call(h.root, api.CreateToken, api.NewToken{Name: "ana", Role: api.RoleAdmin, Workspaces: []string{"a", "b"}, TTL: 2 * hour}))
	ana := h.secretOf(issued.Text)
	h.mint(h.root, viewerOf("wider", hour, "a", "c"))
	longer := decoded[api.IssuedToken](h, h.call(h.root, api.CreateToken, viewerOf("longer", 0, "a")))
	assert.Equal(t, 90*24*time.Hour, longer.Expires.Sub(longer.Issued))

	forever := viewerOf("x", 0, "a")
	forever.Forever = true
	h.expect(h.call(ana, api.CreateToken, forever), http.StatusForbidden, "outlasts it")
	h.expect(h.call(ana, api.CreateToken, viewerOf("x", 3*hour, "a")), http.StatusForbidden, "outlasts it")
	h.expect(h.call(ana, api.CreateToken, viewerOf("x", hour, "a", "c")), http.StatusForbidden, "works only in a, b")
	h.expect(h.call(ana, api.CreateToken, viewerOf("x", hour)), http.StatusForbidden, "works only in a, b")
	assert.Equal(t, issued.Expires, decoded[api.IssuedToken](h, h.call(ana, api.CreateToken, viewerOf("own", 0, "b"))).Expires)

	var listed []string
	for _, token := range decoded[[]api.Token](h, h.call(ana, api.ListTokens, nil)) {
		listed = append(listed, token.Name+" by "+token.IssuedBy)
	}
	assert.Equal(t, []string{"ana by root", "longer by root", "own by ana"}, listed)

	h.token("senior", api.RoleAdmin, "a")
	h.expect(h.call(ana, api.RotateToken, nil, "longer"), http.StatusForbidden, "outlasts the one in use")
	assert.False(t, decoded[api.Token](h, h.call(ana, api.RevokeToken, nil, "longer")).AllWorkspaces)
	for _, route := range []api.Route{api.RotateToken, api.RevokeToken} {
		absent := h.call(ana, route, nil, "absent")
		assert.Equal(t, absent, h.call(ana, route, nil, "wider"))
		assert.Equal(t, absent, h.call(ana, route, nil, "root"))
		h.expect(h.call(ana, route, nil, "senior"), http.StatusForbidden, "outlasts the one in use")
		h.ok(h.call(ana, route, nil, "own"))
	}
	assert.Equal(t, issued.Expires, decoded[api.IssuedToken](h, h.call(ana, api.RotateToken, nil, "ana")).Expires, "a token cannot prolong itself")
}

func TestRotation(t *testing.T) {
	h := newHub(t)
	rotate := func(by, name string, overlap duration.Duration) (api.IssuedToken, string) {
		issued := decoded[api.IssuedToken](h, h.call(by, api.RotateToken, api.Rotation{Overlap: overlap}, name))
		return issued, h.secretOf(issued.Text)
	}
	use := func(secret string) answer { return h.call(secret, api.ListClusters, nil, home) }

	issued, second := rotate(h.root, "root", hour)
	assert.WithinDuration(t, issued.Issued.Add(time.Hour), issued.OverlapEnds, time.Minute)
	h.ok(use(h.root))
	h.ok(use(second))
	h.expect(h.call(h.root, api.RotateToken, nil, "root"), http.StatusForbidden, "outlasts")
	minted := decoded[api.IssuedToken](h, h.call(h.root, api.CreateToken, api.NewToken{Name: "heir", Role: api.RoleAdmin, AllWorkspaces: true}))
	assert.WithinDuration(t, issued.OverlapEnds, minted.Expires, time.Millisecond, "what an old secret makes ends with it")

	_, third := rotate(second, "root", duration.Duration(50*time.Millisecond))
	require.Eventually(t, func() bool { return use(second).status != http.StatusOK }, time.Minute, 10*time.Millisecond)
	h.expect(use(second), http.StatusUnauthorized, "was rotated")
	h.expect(use(h.root), http.StatusUnauthorized, "was rotated")

	lapsed := h.mint(third, api.NewToken{Name: "ci", Role: api.RoleViewer, Workspaces: []string{home}, TTL: hour})
	h.expire("ci")
	h.expect(use(lapsed), http.StatusUnauthorized, "slipway token rotate ci")
	issued, renewed := rotate(third, "ci", hour)
	assert.Equal(t, time.Hour, issued.Expires.Sub(issued.Issued))
	h.ok(use(renewed))
	h.expect(use(lapsed), http.StatusUnauthorized, "was rotated")
}

func TestTheLastWayInIsKept(t *testing.T) {
	h := newHub(t)
	h.token("scoped", api.RoleAdmin, home)
	h.token("lesser", api.RoleDeployer)
	h.mint(h.root, api.NewToken{Name: "passing", Role: api.RoleAdmin, AllWorkspaces: true})
	h.expect(h.call(h.root, api.RevokeToken, nil, "root"), http.StatusConflict, "the last admin's token")

	h.token("heir", api.RoleAdmin)
	h.expect(h.call(h.root, api.RevokeToken, nil, "root"), http.StatusOK, `"allWorkspaces":true`)
}
