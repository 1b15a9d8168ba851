package store

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
)

// server is set while the tests run on PostgreSQL.
var server *postgres.Server

// TestMain runs every test twice: on SQLite, and then on PostgreSQL. One whose
// name starts with TestSQLite or TestPostgres runs only there.
func TestMain(m *testing.M) {
	flag.Parse()
	skip := flag.Lookup("test.skip").Value
	skipped := skip.String()
	runWithout := func(database string) int {
		_ = skip.Set(strings.TrimSuffix("^Test"+database+"|"+skipped, "|")) // It takes any string.
		return m.Run()
	}
	code := runWithout("Postgres")

	var err error
	if server, err = postgres.New(context.Background()); err == nil {
		code = max(code, runWithout("SQLite"))
		err = server.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

type fixture struct {
	*Store
	t        testing.TB
	location string
}

// open returns a new, empty store.
func open(t testing.TB) fixture {
	t.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	return openAt(t, newLocation(t), keys)
}

// newLocation returns a place that has no store yet.
func newLocation(t testing.TB) string {
	t.Helper()
	if server != nil {
		t.Log("on PostgreSQL")
		location, err := server.NewDatabase(t.Context())
		require.NoError(t, err)
		return location
	}
	path := filepath.Join(t.TempDir(), "a folder? #1", "store.db")
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	return path
}

func openAt(t testing.TB, location string, keys *seal.Keys) fixture {
	t.Helper()
	s, err := Open(t.Context(), location, keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return fixture{s, t, location}
}

// anotherWorker opens the same store again.
func (f fixture) anotherWorker() fixture {
	f.t.Helper()
	return openAt(f.t, f.location, f.keys)
}
