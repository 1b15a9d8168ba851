package agents

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

func TestLongFieldsAreRefused(t *testing.T) {
	h := newTestHub(t)
	h.token("shops", access.Enrol, time.Time{})
	join := joinAs("edge", "shops")
	_, err := h.join(join)
	require.NoError(t, err)
	client := h.client(0, join.Credential, h.cas[0].Pin())
	for path, fields := range map[string][]string{
		wire.PathJoin:    {"secret", "credential", "clusterUID", "name"},
		wire.PathCheckIn: {"instance", "agentVersion", "kubernetesVersion", "reportDigest", "ca"},
	} {
		for _, field := range fields {
			body := map[string]string{"credential": join.Credential, "clusterUID": join.ClusterUID}
			body[field] = strings.Repeat("x", maxField+1)
			assert.ErrorContains(t, client.Call(t.Context(), http.MethodPost, path, body, nil), field+" is over the limit of 256 bytes")
		}
	}
	in := wire.CheckIn{ClusterUID: join.ClusterUID, Instance: strings.Repeat("x", maxField), Report: &wire.Report{}}
	require.NoError(t, client.Call(t.Context(), http.MethodPost, wire.PathCheckIn, in, nil))
	assert.Equal(t, in.Instance, h.cluster("edge").Agent.Instance)
}
