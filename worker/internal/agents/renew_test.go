package agents

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

// enrolled returns the credential of a new cluster.
func (h *testHub) enrolled(name string) string {
	h.t.Helper()
	h.token("edge", access.Enrol, time.Time{})
	join := joinAs(name, "edge")
	_, err := h.join(join)
	require.NoError(h.t, err)
	return join.Credential
}

func (h *testHub) renew(client *transport.Client, credential string, former ...string) error {
	return client.Call(h.t.Context(), http.MethodPost, wire.PathRenew, wire.Renewal{Credential: credential, Former: former, ClusterUID: "uid"}, nil)
}

func TestARenewalEndsTheOldCredentialButNotTheRenewersLink(t *testing.T) {
	h := newTestHub(t)
	old, fresh, pin := h.enrolled("edge"), transport.NewSecret(), h.cas[0].Pin()
	agent, copied := h.client(0, old, pin), h.client(1, old, pin)
	answer, agentsPoll := h.poll(agent)
	_, copysPoll := h.poll(copied)
	backup := h.cluster("edge")

	for range 2 {
		require.NoError(t, h.renew(agent, fresh, old))
	}
	require.Error(t, receive(t, copysPoll))
	_, err := h.checkIn(copied, pin)
	assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(err))
	assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(h.renew(copied, transport.NewSecret(), old)))
	close(answer)
	require.NoError(t, receive(t, agentsPoll))

	h.put(backup)
	require.NoError(t, h.renew(agent, fresh, transport.NewSecret(), old), "a restored hub knows only a former one")
	welcome, err := h.checkIn(h.client(1, fresh, pin), pin)
	require.NoError(t, err)
	assert.False(t, welcome.Renew)
}

func TestARemovalEndsPollsOnEveryWorker(t *testing.T) {
	h := newTestHub(t)
	credential, pin := h.enrolled("edge"), h.cas[0].Pin()
	answer, bystanders := h.poll(h.client(1, h.enrolled("bystander"), pin))
	renewer := h.client(0, credential, pin)
	_, first := h.poll(renewer)
	fresh := transport.NewSecret()
	require.NoError(t, h.renew(renewer, fresh, credential))
	_, second := h.poll(h.client(1, fresh, pin))

	id := h.cluster("edge").ID
	h.update(func(tx *store.Tx) error { return tx.DeleteCluster(t.Context(), id) })
	require.Error(t, receive(t, first))
	require.Error(t, receive(t, second))
	close(answer)
	require.NoError(t, receive(t, bystanders))
}

func TestAWorkerThatIsBehindServesTheNewCA(t *testing.T) {
	h := newTestHub(t)
	credential, old := h.enrolled("edge"), h.cas[0].Pin()
	for what, reach := range map[string]func() *transport.Client{
		"in a handshake":         func() *transport.Client { return h.client(1, credential, h.cas[0].Pin()) },
		"on an older connection": func() *transport.Client { return h.client(1, credential, old) },
	} {
		require.NoError(t, identity.RotateCA(t.Context(), h.store))
		require.NoError(t, h.cas[0].Reload(t.Context()))
		newest := h.cas[0].Pin()
		require.NotEqual(t, newest, h.cas[1].Pin())
		welcome, err := h.checkIn(reach(), newest)
		require.NoError(t, err, what)
		assert.Equal(t, newest, welcome.CA, what)
	}
}
