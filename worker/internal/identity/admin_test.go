package identity

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

func TestWorkersThatShareAStoreShareItsAdminToken(t *testing.T) {
	ctx := t.Context()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(ctx, filepath.Join(t.TempDir(), "slipway.db"), keys)
	require.NoError(t, err)
	defer s.Close()
	ca, err := LoadCA(ctx, s)
	require.NoError(t, err)
	_, _, err = NewAdmin(ctx, s)
	assert.ErrorIs(t, err, ErrUnused)

	folders := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	startAll := func(address string) (configs []api.Config) {
		var workers sync.WaitGroup
		for _, folder := range folders {
			workers.Go(func() {
				_, err := WriteAdminConfig(ctx, s, folder, address, ca)
				assert.NoError(t, err)
			})
		}
		workers.Wait()
		for _, folder := range folders {
			if text, err := os.ReadFile(filepath.Join(folder, api.ConfigFile)); err == nil {
				var config api.Config
				require.NoError(t, yaml.Unmarshal(text, &config))
				configs = append(configs, config)
			}
		}
		return configs
	}

	first := startAll("https://one")
	require.Len(t, first, 1)
	want := []api.Config{{Address: "https://two", CA: ca.PEM(), Token: first[0].Token}}
	assert.Equal(t, want, startAll("https://two"))

	name, secret, err := NewAdmin(ctx, s)
	require.NoError(t, err)
	assert.Equal(t, "admin-2", name)
	for _, secret := range []string{first[0].Token, secret} {
		token, err := s.TokenBySecret(ctx, secret)
		require.NoError(t, err)
		assert.Equal(t, access.Admin, token.Role)
	}

	require.NoError(t, s.Update(ctx, func(tx *store.Tx) error { return tx.DeleteToken(ctx, "admin") }))
	assert.Equal(t, want, startAll("https://three"))
	_, err = s.Token(ctx, "admin")
	assert.ErrorIs(t, err, store.ErrNotFound, "a restart does not undo a revocation")
}
