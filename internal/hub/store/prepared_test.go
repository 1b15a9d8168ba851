package store

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKeptStatementRunsLikeANewOne(t *testing.T) {
	ctx := t.Context()
	db, err := sql.Open(preparedSQLite, filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close()) }()
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	defer tx.Rollback()
	store := &Tx{Queries: Queries{db: tx}}

	const insert, above = `INSERT INTO t (n) VALUES ($1)`, `SELECT n FROM t WHERE n > $1 ORDER BY n`
	read := func(n int) []int {
		found, err := collect(ctx, &store.Queries, column[int], above, n)
		require.NoError(t, err)
		return found
	}
	require.NoError(t, store.exec(ctx, `CREATE TABLE t (n BIGINT PRIMARY KEY)`))
	for n := range 3 {
		require.NoError(t, store.exec(ctx, insert, n))
		_, err := tx.ExecContext(ctx, insert, n)
		require.ErrorContains(t, err, "UNIQUE")
	}
	assert.Equal(t, []int{1, 2}, read(0))
	assert.Empty(t, read(2))

	rows, err := tx.QueryContext(ctx, above, -1)
	require.NoError(t, err)
	defer rows.Close()
	var outer []int
	for rows.Next() {
		var n int
		require.NoError(t, rows.Scan(&n))
		outer = append(outer, n)
		assert.Len(t, read(n), 2-n, "the same statement, within itself")
	}
	require.NoError(t, rows.Err())
	assert.Equal(t, []int{0, 1, 2}, outer)

	require.NoError(t, store.exec(ctx, `ALTER TABLE t ADD COLUMN other TEXT`))
	assert.Equal(t, []int{2}, read(1), "after a migration")
}
