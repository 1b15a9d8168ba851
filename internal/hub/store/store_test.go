package store

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

var shop = rollout.SourceID{Workspace: "default", Name: "shop"}

func (f fixture) update(change func(*Tx) error) {
	f.t.Helper()
	require.NoError(f.t, f.Update(f.t.Context(), change))
}

func (f fixture) cluster(name string) Cluster {
	f.t.Helper()
	c := Cluster{ID: "id-" + name, Workspace: "default", Name: name, CredentialHash: wire.Hash("secret-" + name)}
	f.update(func(tx *Tx) error { return tx.PutCluster(f.t.Context(), c) })
	return c
}

func TestAFailedTransactionLeavesNothing(t *testing.T) {
	f, ctx, failure := open(t), t.Context(), errors.New("no")
	err := f.Update(ctx, func(tx *Tx) error {
		return errors.Join(tx.PutCluster(ctx, Cluster{ID: "1", Workspace: "default", Name: "a"}), failure)
	})
	require.ErrorIs(t, err, failure)
	_, err = f.Cluster(ctx, "default", "a")
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestNothingIsWrittenAfterAWriteHasFailed(t *testing.T) {
	f, ctx := open(t), t.Context()
	err := f.Update(ctx, func(tx *Tx) error {
		// The statement fails and ends the transaction, as any may on a full disk.
		require.Error(t, tx.exec(ctx, `INSERT OR ROLLBACK INTO tokens (hash) VALUES (NULL)`))
		assert.Error(t, tx.PutCluster(ctx, Cluster{ID: "1", Workspace: "default", Name: "a"}))
		return nil
	})
	require.Error(t, err)
	assert.Empty(t, got(f.Clusters(ctx, "default")))
}

func TestASealedValueOpensOnlyInItsOwnRow(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.update(func(tx *Tx) error {
		return errors.Join(
			Credentials.Put(ctx, tx, "default", "git", credential.Credential{Password: "p"}),
			tx.PutToken(ctx, Token{Name: "admin", Role: access.Admin, Hash: wire.Hash("old")}),
			tx.exec(ctx, `UPDATE objects SET workspace = 'other'`), tx.exec(ctx, `UPDATE tokens SET hash = $1`, wire.Hash("new")),
		)
	})
	_, err := Credentials.Get(ctx, &f.Queries, "other", "git")
	require.ErrorContains(t, err, "was moved")
	_, err = f.TokenBySecret(ctx, "new")
	assert.ErrorContains(t, err, "was moved")
}

func TestNoSecretOpensAClusterThatHasNone(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.update(func(tx *Tx) error { return tx.PutCluster(ctx, Cluster{ID: "1", Workspace: "default", Name: "a"}) })
	_, err := f.ClusterByCredential(ctx, "")
	require.ErrorIs(t, err, ErrNotFound)
	_, err = f.ClusterByJoinSecret(ctx, "")
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestAClusterReadsOnlyWhatItsRecordNames(t *testing.T) {
	f, ctx := open(t), t.Context()
	a, b := f.cluster("a"), f.cluster("b")
	assign := func(c Cluster, set, content digest.Digest) {
		f.update(func(tx *Tx) error {
			record := rollout.Record{Set: set, Entries: []rollout.Entry{{Content: content}}}
			return errors.Join(
				tx.PutBlob(ctx, "default", set, []byte(set)), tx.PutBlob(ctx, "default", content, []byte(content)),
				tx.PutAssigned(ctx, rollout.Assigned{ClusterID: c.ID, Source: shop, Record: record}),
			)
		})
	}
	readable := func(c Cluster) (all []string) {
		for _, d := range []digest.Digest{"a1", "a2", "b1", "chart"} {
			data, err := f.GrantedBlob(ctx, c, d)
			if !errors.Is(err, ErrNotFound) {
				require.NoError(t, err)
				all = append(all, string(data))
			}
		}
		return all
	}
	assign(a, "a1", "chart")
	assign(b, "b1", "chart")
	assign(a, "a2", "chart")
	assert.Equal(t, []string{"a2", "chart"}, readable(a))
	assert.Equal(t, []string{"b1", "chart"}, readable(b))

	f.update(func(tx *Tx) error {
		return tx.AskDiff(ctx, b.ID, "preview", []digest.Digest{"a1", "chart"}, time.Now())
	})
	assert.Equal(t, []string{"a1", "b1", "chart"}, readable(b))
	f.update(func(tx *Tx) error { return tx.DropDiffs(ctx, "preview", time.Time{}) })
	assert.Equal(t, []string{"b1", "chart"}, readable(b))

	f.update(func(tx *Tx) error { return tx.DeleteCluster(ctx, a.ID) })
	assert.Empty(t, readable(a))
	_, err := f.Blob(ctx, "other", "chart")
	assert.ErrorIs(t, err, ErrNotFound, "workspaces share no blobs")
}

func TestTroubleIsRememberedAfterRecovery(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	report := func(state wire.State) Report {
		body := wire.SourceReport{Source: "shop", Set: "s", Releases: []wire.ReleaseStatus{{Bundle: "web", Digest: "d", State: state}}}
		f.update(func(tx *Tx) error {
			return tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{body}})
		})
		got, err := f.Report(ctx, c.ID, "shop")
		require.NoError(t, err)
		return got
	}
	applying := report(wire.StateApplying)
	assert.False(t, applying.Summary.Ready)
	assert.False(t, applying.Summary.Troubled)

	report(wire.StateNotReady)
	recovered := report(wire.StateModified)
	assert.True(t, recovered.Summary.Ready)
	assert.True(t, recovered.Summary.Troubled)
	require.Len(t, recovered.Trouble, 1)
	assert.Equal(t, wire.StateNotReady, recovered.Trouble[0].State)
}

func TestSQLiteFileHoldsNoSecret(t *testing.T) {
	f, ctx := open(t), t.Context()
	const marker = "correct-horse-battery-staple"
	c := f.cluster("a")
	c.Values = []byte(`{"k":"` + marker + `"}`)
	f.update(func(tx *Tx) error {
		return errors.Join(
			tx.PutCluster(ctx, c), tx.PutBlob(ctx, "default", "d", []byte(marker)),
			Credentials.Put(ctx, tx, "default", "git", credential.Credential{Password: marker}),
			tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{{Source: "findable", Message: marker}}}),
		)
	})
	require.NoError(t, f.Close())
	file, err := os.ReadFile(f.location)
	require.NoError(t, err)
	assert.Contains(t, string(file), "findable")
	assert.NotContains(t, string(file), marker)
	assert.NotContains(t, string(file), "secret-a")
}

func TestANewerStoreIsRefused(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.update(func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	})
	_, err := Open(ctx, f.location, f.keys)
	assert.ErrorContains(t, err, "version 999")
}
