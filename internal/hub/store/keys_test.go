package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// rotation is one store as three workers see it: with the old key, with both, and with the new one.
type rotation struct {
	old, both, replaced fixture
	oldID, newID        string
}

func newRotation(t *testing.T) rotation {
	t.Helper()
	location, old, replacement := newLocation(t), seal.NewKey(), seal.NewKey()
	with := func(text string) fixture {
		keys, err := seal.Parse(text)
		require.NoError(t, err)
		return openAt(t, location, keys)
	}
	r := rotation{old: with(old), both: with(old + replacement), replaced: with(replacement)}
	r.oldID, r.newID = r.both.keys.IDs()[0], r.both.keys.IDs()[1]
	r.old.cluster("first")
	return r
}

func (r rotation) switchKeys(t *testing.T) {
	t.Helper()
	without, err := r.both.UseKey(t.Context(), r.newID)
	require.NoError(t, err)
	require.Empty(t, without)
}

func (r rotation) needs(t *testing.T, ids ...string) {
	t.Helper()
	needed, err := r.both.KeyIDs(t.Context())
	require.NoError(t, err)
	require.Equal(t, ids, needed)
}

func TestNoKeyIsUsedBeforeEveryWorkerHoldsIt(t *testing.T) {
	r, ctx := newRotation(t), t.Context()
	hold := func(f fixture, worker string, d time.Duration) {
		f.update(func(tx *Tx) error { return tx.HoldKeys(ctx, worker, f.keys.IDs(), time.Now().Add(d)) })
	}
	hold(r.both, "ready", time.Hour)
	hold(r.old, "behind", time.Hour)
	hold(r.old, "dead", -time.Second)
	without, err := r.both.UseKey(ctx, r.newID)
	require.NoError(t, err)
	assert.Equal(t, []string{"behind"}, without)
	r.needs(t, r.oldID)
	r.both.cluster("second")
	_, err = r.old.Cluster(ctx, "default", "second")
	require.NoError(t, err, "holding a key is not using it")

	hold(r.both, "behind", time.Hour)
	r.switchKeys(t)
	r.needs(t, r.newID, r.oldID)

	r.switchKeys(t)
	entries, err := r.both.AuditLog(ctx, "", "", 10)
	require.NoError(t, err)
	require.Len(t, entries, 1, "only the switch is recorded")
	assert.Equal(t, "(slipway-worker) key rotate "+r.newID, entries[0].By+" "+entries[0].Action+" "+entries[0].Subject)
}

func TestAWorkerWithoutANeededKeyWritesNothing(t *testing.T) {
	r, ctx := newRotation(t), t.Context()
	refused := func(f fixture, id string) {
		t.Helper()
		err := f.Update(ctx, func(tx *Tx) error { return tx.PutCluster(ctx, Cluster{ID: "x", Workspace: "default", Name: "x"}) })
		require.ErrorIs(t, err, seal.ErrWrongKey)
		require.ErrorContains(t, err, id)
	}
	refused(r.replaced, r.oldID)
	r.switchKeys(t)
	refused(r.old, r.newID)
	refused(r.replaced, r.oldID)
	_, err := r.both.Cluster(ctx, "default", "x")
	require.ErrorIs(t, err, ErrNotFound)

	r.both.cluster("second")
	_, err = r.replaced.Cluster(ctx, "default", "second")
	assert.NoError(t, err, "the order of a worker's keys does not choose among them")
}

func TestResealingGoesOnWhereItWasCutShort(t *testing.T) {
	r, ctx := newRotation(t), t.Context()
	blobs := map[digest.Digest][]byte{}
	for i := range 2*resealRows + 1 {
		data := []byte(strconv.Itoa(i))
		if i < 3 {
			data = make([]byte, resealBytes/2+1)
			_, _ = rand.Read(data)
		}
		blobs[digest.Of(data)] = data
	}
	r.old.update(func(tx *Tx) error {
		for d, data := range blobs {
			require.NoError(t, tx.PutBlob(ctx, "default", d, data))
		}
		return nil
	})
	r.switchKeys(t)

	// A damaged value stops it after the blobs, and keeps the old key needed.
	stored, err := first(collect(ctx, &r.old.Queries, column[[]byte], `SELECT body FROM clusters`))
	require.NoError(t, err)
	write := func(body []byte) {
		r.both.update(func(tx *Tx) error { return tx.exec(ctx, `UPDATE clusters SET body = $1`, body) })
	}
	write(append(bytes.Clone(stored), 0))
	changed := map[string]int{}
	count := func(column string, values int) { changed[column] += values }
	require.ErrorContains(t, r.both.Reseal(ctx, count), `clusters.body again: row "[id-first]": sealed data is damaged`)
	r.needs(t, r.newID, r.oldID)

	write(stored)
	require.NoError(t, r.both.Reseal(ctx, count))
	assert.Equal(t, map[string]int{"blobs.data": len(blobs), "clusters.body": 1}, changed)
	r.needs(t, r.newID)
	for d, data := range blobs {
		got, err := r.replaced.Blob(ctx, "default", d)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
	}
	r.replaced.cluster("second")
	_, err = r.old.Cluster(ctx, "default", "first")
	assert.ErrorIs(t, err, seal.ErrWrongKey)
}

// Resealing takes a value's place from the schema, so this also holds each query's cell to its table's primary key.
func TestResealingOpensEverySealedColumn(t *testing.T) {
	r, ctx := newRotation(t), t.Context()
	columns, err := sealedColumns(ctx)
	require.NoError(t, err)
	f, c := r.old, r.old.cluster("a")
	if server != nil {
		want, err := collect(ctx, &f.Queries, column[string],
			`SELECT table_name || '.' || column_name FROM information_schema.columns WHERE data_type = 'bytea' AND table_schema = current_schema()`)
		require.NoError(t, err)
		got := make([]string, len(columns))
		for i, c := range columns {
			got[i] = c.String()
		}
		assert.ElementsMatch(t, want, got)
	}
	f.update(func(tx *Tx) error {
		r := got(tx.AddRollout(ctx, &Source{ID: shop}, rollout.Rollout{}))
		return errors.Join(
			tx.PutMembers(ctx, r.ID, []rollout.Member{{ID: rollout.MemberID{Index: 7}}}), tx.PutAssigned(ctx, rollout.Unassigned(c.ID, shop)),
			tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{{Source: "shop"}}}), tx.AskDiff(ctx, c.ID, "1", nil, moment),
			tx.PutBlob(ctx, "default", "d", nil), tx.PutToken(ctx, Token{Name: "ci", Hash: wire.Hash("ci")}), tx.PutPruning(ctx, Pruning{}),
			tx.Audit(ctx, &AuditEntry{}), tx.PutJournal(ctx, Journal{Workspace: "default", Receiver: "r"}, []Message{{}}),
			tx.PutProvider(ctx, access.Provider{Name: "corp"}), tx.AddSession(ctx, Session{Hash: wire.Hash("s"), Provider: "corp"}), tx.PutLogin(ctx, Login{Hash: wire.Hash("l")}),
		)
	})
	r.switchKeys(t)
	var changed []string
	require.NoError(t, r.both.Reseal(ctx, func(column string, _ int) { changed = append(changed, column) }))
	require.NotEmpty(t, changed)
	assert.Equal(t, pluck(columns, sealedColumn.String), changed)
}
