package store

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/incident"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func failing(bundles ...string) wire.SourceReport {
	report := wire.SourceReport{Source: "shop", Set: "set"}
	for _, bundle := range bundles {
		report.Releases = append(report.Releases, wire.ReleaseStatus{Bundle: bundle, Digest: "d", State: wire.StateFailed, Reason: wire.ReasonHookFailed})
	}
	return report
}

func TestIncidentsFollowReportsAndRollouts(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	f.report(c, failing("web", "db"))
	assert.Empty(t, got(f.Incidents(ctx, "elsewhere")))

	m := rollout.Member{ID: rollout.MemberID{Rollout: shop.Rollout(1)}, ClusterID: c.ID, Outcome: rollout.OutcomeRunning}
	f.update(func(tx *Tx) error {
		_, err := tx.AddRollout(ctx, &Source{ID: shop}, rollout.Rollout{})
		a := rollout.Unassigned(c.ID, shop)
		a.Record.Entries = []rollout.Entry{{Bundle: "web"}}
		return errors.Join(err, tx.PutMembers(ctx, m.ID.Rollout, []rollout.Member{m}), tx.PutAssigned(ctx, a))
	})
	require.NoError(t, f.See(ctx, map[digest.Digest]time.Time{c.CredentialHash: moment}))
	assert.Equal(t, map[string][]string{c.ID: {"shop"}}, got(f.SourcesRollingOut(ctx, "default")))
	assert.Equal(t, map[string][]string{c.ID: {"shop"}}, got(f.SourcesOnSilent(ctx, "default", moment)))
	assert.Empty(t, got(f.SourcesOnSilent(ctx, "default", moment.Add(-time.Second))))

	m.Outcome, m.Causes = rollout.OutcomeFailed, []rollout.Cause{{Bundle: "web"}}
	f.update(func(tx *Tx) error { return tx.PutMembers(ctx, m.ID.Rollout, []rollout.Member{m}) })
	assert.Empty(t, got(f.SourcesRollingOut(ctx, "default")))
	ofRollout := func() map[string]bool {
		byBundle := map[string]bool{}
		for _, in := range got(f.Incidents(ctx, "default")) {
			byBundle[in.Bundle] = in.OfRollout
		}
		return byBundle
	}
	assert.Equal(t, map[string]bool{"web": true, "db": false}, ofRollout())
	f.report(c, failing("web"))
	assert.Equal(t, map[string]bool{"web": true}, ofRollout())
	f.report(c, failing())
	f.report(c, failing("web"))
	assert.Equal(t, map[string]bool{"web": false}, ofRollout())
}

func TestOneWorkerMakesAMessageAndTheOldestGoesFirst(t *testing.T) {
	f, ctx := open(t), t.Context()
	j := Journal{Workspace: "default", Receiver: "chat"}
	messages := []Message{{Event: notify.Event{Kind: notify.Offline}, Sources: []string{"shop"}}, {Event: notify.Event{Kind: notify.Online}}}
	put := func(tx *Tx) error { return tx.PutJournal(ctx, j, messages) }
	f.update(put)
	require.ErrorIs(t, f.anotherWorker().Update(ctx, put), ErrJournalChanged)

	due := got(f.MessagesDue(ctx, moment, 10))
	require.Len(t, due, 1)
	m := due[0]
	assert.Equal(t, notify.Offline, m.Event.Kind)
	assert.Equal(t, 1, got(f.MessagesBehind(ctx, m)))
	m.SendAt, m.Failures, m.Problem = moment.Add(time.Second), 1, "it is down"
	f.update(func(tx *Tx) error { return tx.ReplaceMessage(ctx, m) })
	assert.Empty(t, got(f.MessagesDue(ctx, moment, 10)))
	assert.Equal(t, []string{"it is down"}, got(f.Unsent(ctx, shop)))
	assert.Empty(t, got(f.Unsent(ctx, rollout.SourceID{Workspace: "default", Name: "other"})))

	f.update(func(tx *Tx) error { return errors.Join(tx.DeleteMessage(ctx, m), tx.ReplaceMessage(ctx, m)) })
	assert.Equal(t, notify.Online, got(f.MessagesDue(ctx, moment, 10))[0].Event.Kind)
	f.update(func(tx *Tx) error { return tx.DeleteJournal(ctx, got(tx.Journals(ctx, "default"))[0]) })
	assert.Empty(t, got(f.MessagesDue(ctx, moment, 10)))
}

func TestTheMigrationFindsIncidentsInStoredReports(t *testing.T) {
	f, ctx := RecordedFormat1(t), t.Context()
	var prod string
	require.NoError(t, f.DB.QueryRowContext(ctx, `SELECT id FROM clusters WHERE name = 'prod'`).Scan(&prod))
	f.Edit("reports", "cluster_id = $1 AND source = $2", []any{prod, "idle"}, func(body map[string]any) { body["releases"] = failing("web").Releases })
	found := pluck(got(f.Open().Incidents(ctx, "default")), func(in incident.Incident) incident.Key { return in.Key })
	assert.Equal(t, []incident.Key{{Kind: notify.ReleaseFailed, ClusterID: prod, Source: "idle", Bundle: "web"}}, found)
}
