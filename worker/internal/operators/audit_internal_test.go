package operators

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestAFailedEntrySaysWhatWasAsked(t *testing.T) {
	r := request{Request: httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), workspace: "shop"}
	for want, in := range map[string]any{
		"override [window]: INC-7": api.Approve{Override: []api.Override{api.OverrideWindow}, Reason: "INC-7"},
		"eu-1, eu-2":               api.Admit{Clusters: []string{"eu-1", "eu-2"}},
		"region=eu":                api.Admit{Selector: "region=eu"},
		"env=prod; unset canary":   api.Relabel{Set: map[string]string{"env": "prod"}, Unset: []string{"canary"}},
		"admin in all workspaces":  api.NewToken{Role: api.RoleAdmin, AllWorkspaces: true},
		"Cluster edge":             api.Apply{Objects: []api.Object{{Workspace: "shop", Cluster: &api.ClusterSpec{Name: "edge"}}}},
	} {
		entry := announce("", r, in)[0]
		conclude(&entry, in, nil, errors.New("the store is away"))
		assert.Equal(t, store.AuditFailed, entry.Result)
		assert.Equal(t, want, entry.Detail)
		conclude(&entry, in, nil, bad("no"))
		assert.Empty(t, entry.Detail)
	}
}
