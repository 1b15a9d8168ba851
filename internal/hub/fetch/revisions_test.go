package fetch

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func openStore(t *testing.T) *store.Store {
	t.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "slipway.db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// ofCharts builds a source whose charts each have a file of their own, of that many bytes.
func ofCharts(t *testing.T, name string, charts, bytes int) *revision.Revision {
	t.Helper()
	files := fstest.MapFS{}
	for i := range charts {
		files[fmt.Sprint(i, "/Chart.yaml")] = &fstest.MapFile{Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")}
		files[fmt.Sprint(i, "/data")] = &fstest.MapFile{Data: []byte(strings.Repeat(fmt.Sprint(i), bytes))}
	}
	rev, err := revision.Build(t.Context(), files, source.Source{Name: name, Spec: source.Spec{Paths: []string{"*"}}}, revision.Env{})
	require.NoError(t, err)
	return rev
}

func TestARevisionThatIsSavedInBatchesLoadsWhole(t *testing.T) {
	s, built := openStore(t), ofCharts(t, "shop", 3, batchBytes/2)
	root, err := New(s, nil).Save(t.Context(), "default", built)
	require.NoError(t, err)

	other := New(s, nil)
	other.Sandbox = revision.NewSandbox()
	loaded, err := other.Load(t.Context(), "default", root)
	require.NoError(t, err)
	assert.Equal(t, built.Fingerprint(), loaded.Fingerprint())
	assert.Same(t, other.Sandbox, loaded.Sandbox)
	_, err = other.Load(t.Context(), "another", root)
	require.ErrorIs(t, err, store.ErrNotFound)
}

func TestHundredsOfSmallSourcesStayCached(t *testing.T) {
	f, first := New(openStore(t), nil), ofCharts(t, "first", 2, 50<<10)
	root, err := f.Save(t.Context(), "default", first)
	require.NoError(t, err)
	for i := range 500 {
		f.loaded.Add(revisionKey{fmt.Sprint(i), root}, first)
	}
	f.makeRoom("default", "first")
	loaded, err := f.Load(t.Context(), "default", root)
	require.NoError(t, err)
	assert.Same(t, first, loaded)
}
