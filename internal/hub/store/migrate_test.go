package store

import (
	"archive/zip"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// Format1 is a store that the worker of v0.1.0 left, on the database that the tests now run on. It has not been opened.
// migrate_versions_test.go says what it holds. Its key was made for it, and opens nothing else.
type Format1 struct {
	Location string
	Key      string
	// DB changes it as that worker would have.
	DB *sql.DB
	t  *testing.T
}

// RecordedFormat1 returns a new copy.
func RecordedFormat1(t *testing.T) Format1 {
	t.Helper()
	archive, err := zip.OpenReader("testdata/format1.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	key, err := os.ReadFile(filepath.Join(dir, "hub.key"))
	require.NoError(t, err)

	f := Format1{Location: filepath.Join(dir, "slipway.db"), Key: string(key), t: t}
	recorded, err := sql.Open("sqlite", fileURI(f.Location)+"?_pragma=foreign_keys(on)")
	require.NoError(t, err)
	t.Cleanup(func() { _ = recorded.Close() })
	if f.DB = recorded; server != nil {
		f.Location = newLocation(t)
		f.DB = copyToPostgres(t, recorded, f.Location)
	}
	return f
}

func copyToPostgres(t *testing.T, from *sql.DB, location string) *sql.DB {
	t.Helper()
	ctx := t.Context()
	config, err := postgresConfig(location)
	require.NoError(t, err)
	to := connect(config, new(atomic.Int64))
	t.Cleanup(func() { _ = to.Close() })
	files, err := fs.Sub(migrations, "migrations")
	require.NoError(t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, to, files)
	require.NoError(t, err)
	_, err = provider.UpTo(ctx, 1)
	require.NoError(t, err)

	// Tables are listed as they were created, so each comes after those that it refers to.
	q := &Queries{db: from}
	tables, err := collect(ctx, q, column[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence') ORDER BY rowid`)
	require.NoError(t, err)
	for _, table := range tables {
		types, err := collect(ctx, q, column[string], `SELECT type FROM pragma_table_info($1) ORDER BY cid`, table)
		require.NoError(t, err)
		marks := make([]string, len(types))
		rows, err := collect(ctx, q, func(row *[]any) []any {
			for i, kind := range types {
				marks[i] = fmt.Sprintf("$%d", i+1)
				*row = append(*row, map[string]any{"TEXT": new(string), "BIGINT": new(int64), "BOOLEAN": new(bool), "BYTEA": new([]byte)}[kind])
			}
			return *row
		}, `SELECT * FROM `+table)
		require.NoError(t, err)
		for _, row := range rows {
			_, err := to.ExecContext(ctx, fmt.Sprintf(`INSERT INTO %s VALUES (%s)`, table, strings.Join(marks, ", ")), row...)
			require.NoError(t, err, table)
		}
	}
	return to
}

// Exec changes the store before it is opened.
func (f Format1) Exec(statement string, args ...any) {
	f.t.Helper()
	_, err := f.DB.ExecContext(f.t.Context(), statement, args...)
	require.NoError(f.t, err)
}

// Edit changes a sealed JSON value, found by the columns and values of its primary key.
func (f Format1) Edit(table, where string, key []any, edit func(body map[string]any)) {
	f.t.Helper()
	q, body := &Queries{db: f.DB, keys: parseKeys(f.t, f.Key)}, map[string]any{}
	sealed := q.document(&body, cellOf(table+".body", key...))
	require.NoError(f.t, f.DB.QueryRowContext(f.t.Context(), `SELECT body FROM `+table+` WHERE `+where, key...).Scan(sealed))
	edit(body)
	f.Exec(fmt.Sprintf(`UPDATE %s SET body = $%d WHERE %s`, table, len(key)+1, where), append(key, sealed)...)
}

// Open migrates it.
func (f Format1) Open() *Store { return openAt(f.t, f.Location, parseKeys(f.t, f.Key)).Store }

func parseKeys(t *testing.T, keys ...string) *seal.Keys {
	t.Helper()
	parsed, err := seal.Parse(strings.Join(keys, "\n"))
	require.NoError(t, err)
	return parsed
}

func (f Format1) requireUntouched() {
	f.t.Helper()
	require.ErrorContains(f.t, CheckCurrent(f.t.Context(), f.Location), "its format is version 1")
	f.Exec(`SELECT pinned, origin_rollout FROM records`)
}

func TestAWrongKeyMigratesNothing(t *testing.T) {
	f := RecordedFormat1(t)
	_, err := Open(t.Context(), f.Location, parseKeys(t, seal.NewKey()))
	require.ErrorIs(t, err, seal.ErrWrongKey)
	f.requireUntouched()
	require.NoError(t, f.Open().CheckFormat(t.Context()))
}

func TestAMigrationThatFailsLateChangesNothing(t *testing.T) {
	f, ctx := RecordedFormat1(t), t.Context()
	body := func(source string) (sealed []byte) {
		require.NoError(t, f.DB.QueryRowContext(ctx, `SELECT body FROM sources WHERE name = $1`, source).Scan(&sealed))
		return sealed
	}
	earliest := body("approved")
	f.Exec(`UPDATE sources SET body = $1 WHERE name = 'window'`, earliest)
	_, err := Open(ctx, f.Location, parseKeys(t, f.Key))
	require.ErrorContains(t, err, "migrate it to format 2: the source window")
	f.requireUntouched()
	assert.Equal(t, earliest, body("approved"))
}

func TestAMigrationGoesOnWithARotation(t *testing.T) {
	f, ctx, next := RecordedFormat1(t), t.Context(), seal.NewKey()
	f.Exec(`UPDATE hub_keys SET in_use = FALSE`)
	f.Exec(`INSERT INTO hub_keys (id, in_use) VALUES ($1, TRUE)`, parseKeys(t, next).IDs()[0])

	s := openAt(t, f.Location, parseKeys(t, f.Key, next))
	var resealed []string
	require.NoError(t, s.Reseal(ctx, func(column string, _ int) { resealed = append(resealed, column) }))
	assert.Contains(t, resealed, "clusters.body")
	assert.NotContains(t, resealed, "sources.body", "the migration seals with the key in use")

	src, err := openAt(t, f.Location, parseKeys(t, next)).Source(ctx, rollout.SourceID{Workspace: "default", Name: "gate"})
	require.NoError(t, err)
	assert.Len(t, src.History.Versions, 2)
}
