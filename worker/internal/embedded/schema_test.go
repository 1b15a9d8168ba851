package embedded

import (
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	temporalschema "go.temporal.io/server/schema"
	"go.temporal.io/server/schema/sqlite"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// Temporal has changed a schema and kept its version, so this pins the text too.
func TestANewSchemaOfTemporalsHasItsMigration(t *testing.T) {
	const advice = "Temporal's schema has changed: add its migration to schemas, and then its digest here"
	digests := []string{"l5jlfel645"}

	last := schemas[len(schemas)-1]
	assert.Equal(t, sqlite.Version, last.temporal, advice)
	assert.Equal(t, sqlite.VisibilityVersion, last.visibility, advice)
	require.Len(t, digests, len(schemas), advice)
	assert.Equal(t, digests[len(digests)-1], digest.Of([]byte(asset(t, "temporal/schema.sql")+asset(t, "visibility/schema.sql"))).Short(), advice)
}

func TestTemporalsDatabaseIsMigratedWholeOrNotAtAll(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), DatabaseFile)
	require.NoError(t, create(ctx, path))
	// Temporal's own step to 0.11 added this table, and stands in for the next.
	const table = "current_chasm_executions"
	require.NoError(t, change(ctx, path, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DROP TABLE "+table)
		return err
	}))
	migrated := func() (found bool) {
		require.NoError(t, change(ctx, path, func(tx *sql.Tx) error {
			return tx.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = $1`, table).Scan(&found)
		}))
		return found
	}
	next := append(slices.Clone(schemas), schema{migration: asset(t, "temporal/versioned/v0.11/"+table+".sql")})

	require.ErrorContains(t, migrate(ctx, path, append(next, schema{temporal: "9.9", migration: "NOT SQL"})), "schema 9.9")
	assert.False(t, migrated())
	require.NoError(t, migrate(ctx, path, schemas))

	require.NoError(t, migrate(ctx, path, next))
	assert.True(t, migrated())
	require.NoError(t, migrate(ctx, path, next), "a second time")
	_, err := prepare(ctx, filepath.Dir(path))
	require.ErrorContains(t, err, "run a newer slipway-worker")

	require.NoError(t, os.WriteFile(path, []byte("This is no database, and must not be replaced."), 0o600))
	_, err = prepare(ctx, filepath.Dir(path))
	require.ErrorContains(t, err, "not a database")
}

func asset(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(temporalschema.Assets(), "sqlite/v3/"+name)
	require.NoError(t, err)
	return string(text)
}
