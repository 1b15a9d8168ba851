package store

import (
	"context"
	"database/sql"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWorkerWritesNothingOnceANewerOneHasMigrated(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.cluster("counter")
	require.NoError(t, f.CheckFormat(ctx))
	f.anotherWorker().update(func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES ($1, TRUE)`, knownFormat+1)
	})
	require.ErrorIs(t, f.count(), ErrNewer)
	assert.Zero(t, f.counted())
	require.ErrorIs(t, f.CheckFormat(ctx), ErrNewer)
	assert.ErrorIs(t, CheckCurrent(ctx, f.location), ErrNewer)
}

func TestAnOlderStoreIsNotCurrent(t *testing.T) {
	f, ctx := open(t), t.Context()
	require.NoError(t, CheckCurrent(ctx, f.location))
	f.update(func(tx *Tx) error {
		return tx.exec(ctx, `DELETE FROM goose_db_version WHERE version_id = $1`, knownFormat)
	})
	assert.ErrorContains(t, CheckCurrent(ctx, f.location), "upgrade the hub first")
}

func TestOnlyTheStoresOwnFailuresAreMisses(t *testing.T) {
	f, ctx := open(t), t.Context()
	missed := func(ctx context.Context, change func(*Tx) error) bool {
		f.missed.Store(0)
		_ = f.Update(ctx, change)
		return f.Missed().UnixMilli() != 0
	}
	nothing := func(*Tx) error { return nil }
	assert.False(t, missed(ctx, nothing))
	assert.False(t, missed(ctx, func(*Tx) error { return ErrNotFound }))
	leaving, leave := context.WithCancel(ctx)
	assert.False(t, missed(leaving, func(*Tx) error { leave(); return nil }), "the caller left before the commit")
	assert.False(t, missed(leaving, nothing), "the caller had left")

	assert.True(t, missed(ctx, func(*Tx) error { return syscall.ENOSPC }), "a full disk")
	assert.True(t, missed(ctx, func(tx *Tx) error { return tx.db.(*sql.Tx).Rollback() }), "a failed commit") //nolint:forcetypeassert // It is a transaction.

	before := stall
	t.Cleanup(func() { stall = before })
	stall = 0
	assert.True(t, missed(ctx, nothing), "a long wait that ended well")
	assert.True(t, missed(leaving, nothing), "a long wait that the caller gave up")
	stall = before

	f.begin = func(context.Context, *sql.DB, scope) (*sql.Tx, error) { return nil, errors.New("locked") }
	assert.True(t, missed(ctx, nothing), "a failed begin")
}

func TestResealingRestsAsLongAsItWrites(t *testing.T) {
	r := newRotation(t)
	r.switchKeys(t)
	const held = 20 * time.Millisecond
	var began []time.Time
	begin := r.both.begin
	r.both.begin = func(ctx context.Context, writer *sql.DB, of scope) (*sql.Tx, error) {
		began = append(began, time.Now())
		defer time.Sleep(held)
		return begin(ctx, writer, of)
	}
	require.NoError(t, r.both.Reseal(t.Context(), func(string, int) {}))
	require.Greater(t, len(began), 2)
	for i := range began[1:] {
		assert.GreaterOrEqual(t, began[i+1].Sub(began[i]), 2*held)
	}
}
