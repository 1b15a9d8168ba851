package agents

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

func imported(name string) store.Cluster {
	return store.Cluster{ID: name, Workspace: "default", Name: name}
}

func TestJoinsThatAreRefusedChangeNothing(t *testing.T) {
	h := newTestHub(t)
	h.token("edge", access.Enrol, time.Time{})
	h.token("expired", access.Enrol, time.Now())
	h.token("admin", access.Admin, time.Time{})
	added := imported("added")
	added.JoinHash, added.JoinExpires = wire.Hash("own"), time.Now().Add(time.Hour)
	h.put(added)
	joined := joinAs("joined", "edge")
	_, err := h.join(joined)
	require.NoError(t, err)
	before, err := h.store.Clusters(t.Context(), "default")
	require.NoError(t, err)
	orphan := joinAs("removed", "edge")
	orphan.Waiting = true
	again := func(join wire.Join) wire.Join {
		join.Holds = wire.Hash(joined.Credential)
		return join
	}

	for what, tc := range map[string]struct {
		join wire.Join
		want string
	}{
		"no name":                            {joinAs("", "edge"), "name this one with --name"},
		"a bad name":                         {joinAs("Edge_1", "edge"), `--name "Edge_1" cannot name a cluster`},
		"a long name":                        {joinAs(strings.Repeat("a", 64), "edge"), "cannot name a cluster"},
		"another name than its token's":      {joinAs("other", "own"), `is for the cluster added, but --name is "other"`},
		"an operator's token":                {joinAs("new", "admin"), "spent, replaced, revoked"},
		"an expired token":                   {joinAs("new", "expired"), "has expired"},
		"a claim with an expired token":      {joinAs("added", "expired"), "has expired"},
		"a joined name, with the right UID":  {joinAs("joined", "edge"), "has an agent already"},
		"a joined agent, another's token":    {again(joinAs("", "own")), "has joined as joined"},
		"a joined agent, a new name":         {again(joinAs("new", "edge")), "has joined as joined"},
		"a joined agent, a claim":            {again(joinAs("added", "edge")), "has joined as joined"},
		"a claim to a cluster since removed": {orphan, "was removed while"},
	} {
		_, err := h.join(tc.join)
		assert.ErrorContains(t, err, tc.want, what)
		assert.Equal(t, 4, transport.StatusOf(err)/100, what)
	}
	after, err := h.store.Clusters(t.Context(), "default")
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestAJoinWhoseAnswerWasLostOutlivesItsToken(t *testing.T) {
	h := newTestHub(t)
	h.token("edge", access.Enrol, time.Time{})
	join := joinAs("shop-1", "edge")
	_, err := h.join(join)
	require.NoError(t, err)
	before := h.cluster("shop-1")
	h.update(func(tx *store.Tx) error { return tx.DeleteToken(t.Context(), "edge") })

	welcome, err := h.join(join)
	require.NoError(t, err)
	assert.Equal(t, "shop-1", welcome.Cluster)
	assert.Equal(t, before, h.cluster("shop-1"))
}

func TestClaimsOpenNothingAndAreBounded(t *testing.T) {
	h := newTestHub(t)
	token := h.token("edge", access.Enrol, time.Time{})
	h.put(imported("shop-1"))
	open := func() int {
		claims, err := h.store.OpenClaims(t.Context(), h.cluster("shop-1"))
		require.NoError(t, err)
		return len(claims)
	}
	var joins []wire.Join
	for i := range maxClaims {
		joins = append(joins, joinAs("shop-1", "edge"))
		for range 2 {
			welcome, err := h.join(joins[i])
			require.NoError(t, err)
			assert.Equal(t, h.cluster("shop-1").Claims[i].Code(), welcome.Claim)
		}
		_, err := h.checkIn(h.client(1, joins[i].Credential, h.cas[1].Pin()), "")
		assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(err))
	}
	_, err := h.join(joinAs("shop-1", "edge"))
	require.ErrorContains(t, err, "slipway cluster deny shop-1")

	joins[0].Name = "shop-2"
	_, err = h.join(joins[0])
	require.NoError(t, err)
	assert.Equal(t, maxClaims-1, open(), "no credential may come to open two clusters")

	h.token("edge", access.Enrol, time.Now())
	_, err = h.join(joins[1])
	require.NoError(t, err, "a claim outlives its token's expiry")

	rotate := func(overlap time.Duration) {
		h.update(func(tx *store.Tx) error { return tx.RetireSecret(t.Context(), &token, time.Now().Add(overlap)) })
		token.Hash = wire.Hash(transport.NewSecret())
		h.update(func(tx *store.Tx) error { return tx.PutToken(t.Context(), token) })
	}
	rotate(time.Hour)
	assert.Equal(t, maxClaims-1, open())
	rotate(0)
	assert.Zero(t, open(), "nor does it outlive the secret that made it")
	_, err = h.join(joins[1])
	assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(err))
}

func TestAFullWorkspaceEnrolsNoMore(t *testing.T) {
	token, in := store.Token{Workspaces: []string{"default"}}, applicant{Join: joinAs("one-more", "edge")}
	_, err := newcomer(token, in, maxClusters-1)
	require.NoError(t, err)
	_, err = newcomer(token, in, maxClusters)
	require.ErrorContains(t, err, "enrols no more")
}
