package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestAllIsNotWellWhileGitAndTheHubDiffer(t *testing.T) {
	for says, src := range map[string]api.Source{
		"slipway source agree root": {Name: "root", Held: &api.Held{Losses: []string{"a window would go"}}},
		"no longer holds 1 object":  {Name: "root", Left: []api.ManagedObject{{Kind: "Source", Name: "shop"}}},
	} {
		h := arrangeHome(api.Overview{Sources: []api.SourceSpread{{Source: src}}}, nil, nil)
		assert.Equal(t, 1, h.Needs(), says)

		var entry strings.Builder
		require.NoError(t, templates()["home"].ExecuteTemplate(&entry, "sourceTrouble", frame{visit: &visit{Workspace: defaultWorkspace}, It: src}))
		assert.Contains(t, entry.String(), says)
	}
}
