package store

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
)

// count adds one to a cluster's version, by reading it and writing it back.
func count(ctx context.Context, tx *Tx) error {
	c, err := tx.Cluster(ctx, "default", "counter")
	if err != nil {
		return err
	}
	c.ValuesStamp++
	return tx.PutCluster(ctx, c)
}

func (f fixture) count() error {
	return f.Update(f.t.Context(), func(tx *Tx) error { return count(f.t.Context(), tx) })
}

func (f fixture) counted() int {
	f.t.Helper()
	c, err := f.Cluster(f.t.Context(), "default", "counter")
	require.NoError(f.t, err)
	return int(c.ValuesStamp)
}

func TestWorkersLoseNoUpdate(t *testing.T) {
	f := open(t)
	f.cluster("counter")
	if server != nil {
		f.update(func(tx *Tx) error {
			return tx.exec(t.Context(), `ALTER USER CURRENT_USER SET default_transaction_isolation = 'repeatable read'`)
		})
	}
	var all sync.WaitGroup
	for range 3 {
		worker := f.anotherWorker()
		for range 20 {
			all.Go(func() { assert.NoError(t, worker.count()) })
		}
	}
	all.Wait()
	assert.Equal(t, 60, f.counted())
}

func TestExistsCreatesNothing(t *testing.T) {
	location := newLocation(t)
	for range 2 {
		exists, err := Exists(t.Context(), location)
		require.NoError(t, err)
		assert.False(t, exists)
	}
	openAt(t, location, nil)
	exists, err := Exists(t.Context(), location)
	require.NoError(t, err)
	assert.True(t, exists)
}

func TestANameThatIsNotTextIsNeitherFoundNorStored(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	for _, name := range []string{"a\x00", "\xff"} {
		_, err := f.Cluster(ctx, "default", name)
		assert.ErrorIs(t, err, ErrNotFound)
		assert.ErrorIs(t, f.Update(ctx, func(tx *Tx) error { return tx.DeleteToken(ctx, name) }), ErrNotFound)
		report := wire.Report{Sources: []wire.SourceReport{{Source: name}}}
		assert.ErrorIs(t, f.Update(ctx, func(tx *Tx) error { return tx.PutReport(ctx, c, report) }), errNotText)
	}
}

func TestPostgresIsWaitedForWhileItTakesNoWrites(t *testing.T) {
	standby, primary, ctx := open(t), open(t), t.Context()
	standby.update(func(tx *Tx) error {
		return tx.exec(ctx, `ALTER USER CURRENT_USER SET default_transaction_read_only = on`)
	})
	_, err := Open(ctx, standby.location, standby.keys)
	require.ErrorIs(t, err, ErrUnreachable)
	assert.ErrorContains(t, err, "not a primary")

	both := strings.Replace(primary.location, "@", "@"+server.Address+",", 1)
	assert.NoError(t, openAt(t, both, primary.keys).Ping(ctx), "a URL may list several hosts")
}

func TestPostgresIsMigratedOnceByWorkersThatStartTogether(t *testing.T) {
	location := newLocation(t)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if s, err := Open(t.Context(), location, nil); assert.NoError(t, err) {
				assert.NoError(t, s.Close())
			}
		})
	}
	all.Wait()
	applied, err := collect(t.Context(), &openAt(t, location, nil).Queries, column[int], `SELECT version_id FROM goose_db_version`)
	require.NoError(t, err)
	assert.Len(t, applied, knownFormat+1, "each migration, and goose's own version 0")
}

func TestPostgresMayRestart(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.cluster("counter")
	require.NoError(t, f.count())

	require.Error(t, f.Update(ctx, func(tx *Tx) error {
		require.NoError(t, count(ctx, tx))
		server.Stop()
		return nil
	}))
	assert.NotZero(t, f.missed.Swap(0), "the commit failed")
	assert.Error(t, f.Ping(ctx))
	assert.Error(t, f.Ping(ctx), "by now it has tried a new connection")
	assert.WithinDuration(t, time.Now(), f.Missed(), time.Minute)
	_, err := Open(ctx, f.location, f.keys)
	assert.ErrorIs(t, err, ErrUnreachable)
	_, err = Exists(ctx, f.location)
	assert.ErrorIs(t, err, ErrUnreachable)

	require.NoError(t, server.Start(ctx))
	require.NoError(t, f.count())
	assert.Equal(t, 2, f.counted())
}

func TestPostgresEndsTheTransactionOfAFrozenWorker(t *testing.T) {
	before := patience
	t.Cleanup(func() { patience = before })
	frozen, ctx := open(t), t.Context()
	frozen.cluster("counter")
	other := frozen.anotherWorker()

	patience.silence = 500 * time.Millisecond
	err := frozen.Update(ctx, func(tx *Tx) error {
		patience = before
		require.NoError(t, count(ctx, tx))
		require.NoError(t, other.count())
		return nil
	})
	require.Error(t, err, "it wakes to find that it may not commit")
	assert.Equal(t, 1, other.counted())
	require.NoError(t, frozen.count())
}

func TestPostgresConnectionsThatGoSilentAreGivenUp(t *testing.T) {
	direct, ctx := open(t), t.Context()
	direct.cluster("counter")
	before := patience
	t.Cleanup(func() { patience = before })
	patience.connect, patience.statement, patience.silence = time.Second, 2*time.Second, time.Second
	link := faults.NewLink(t, server.Address)
	f := openAt(t, strings.Replace(direct.location, server.Address, link.Address, 1), direct.keys)
	require.NoError(t, f.Ping(ctx))

	require.Error(t, f.Update(ctx, func(tx *Tx) error {
		defer link.Silence() // The commit goes unanswered.
		return count(ctx, tx)
	}))
	require.Error(t, f.Ping(ctx), "neither the idle connection nor a new one answers")

	link.Heal()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, f.count()) }, time.Minute, 100*time.Millisecond)
	assert.Equal(t, 1, direct.counted())
}

func TestPostgresErrorsHoldNoPassword(t *testing.T) {
	good := newLocation(t)
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	for location, want := range map[string]string{
		strings.Replace(good, postgres.Password, "swordfish", 1):       "password authentication failed",
		strings.Replace(good, "?", "-missing?", 1):                     "does not exist",
		strings.Replace(good, "disable", "require", 1):                 "refused TLS",
		strings.Replace(good, "disable", "x&sslpassword=swordfish", 1): "sslmode is invalid",
		"postgres://127.0.0.1:1/swordfish@" + server.Address:           "percent-encode",
		"postgres://u:swordfish#@" + server.Address:                    "percent-encode",
		"postgres://u:%swordfish@" + server.Address:                    "percent-encode",
	} {
		_, err := Open(t.Context(), location, keys)
		require.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, ErrUnreachable, "waiting does not help")
		assert.NotContains(t, err.Error()+Describe(location), "swordfish")
	}
}

func TestPostgresConnectionThatTheDriverClosedIsUnreachable(t *testing.T) {
	ctx := t.Context()
	conn, err := pgx.Connect(ctx, newLocation(t))
	require.NoError(t, err)
	require.NoError(t, conn.Close(ctx))

	_, err = conn.Exec(ctx, "BEGIN")
	assert.ErrorIs(t, failure(ctx, "write to", err), ErrUnreachable)
}
