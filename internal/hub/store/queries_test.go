package store

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// These tests run the queries that no other test does, so that each has run on both databases.

// moment needs more than 32 bits, as real times and generations do.
var moment = time.UnixMilli(1_800_000_000_000).UTC()

// got returns the result of a read, and panics if the read failed.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pluck[T, V any](rows []T, field func(T) V) (all []V) {
	for _, row := range rows {
		all = append(all, field(row))
	}
	return all
}

func TestQueriesOfClusters(t *testing.T) {
	f, ctx := open(t), t.Context()
	b, a := f.cluster("b"), f.cluster("a")
	a.JoinHash = wire.Hash("join")
	f.update(func(tx *Tx) error {
		return errors.Join(
			tx.PutCluster(ctx, a),
			tx.PutSource(ctx, Source{ID: rollout.SourceID{Workspace: "other", Name: "shop"}}),
		)
	})
	for _, at := range []time.Time{moment, moment.Add(-time.Hour)} {
		require.NoError(t, f.See(ctx, map[digest.Digest]time.Time{b.CredentialHash: at, "of no cluster": at}))
	}
	b.LastSeen = moment
	assert.Equal(t, []Cluster{a, b}, got(f.Clusters(ctx, "default")))
	assert.Equal(t, b, got(f.ClusterByID(ctx, b.ID)))
	assert.Equal(t, b, got(f.ClusterByCredential(ctx, "secret-b")))
	assert.Equal(t, a, got(f.ClusterByJoinSecret(ctx, "join")))
	assert.ElementsMatch(t, []string{"default", "other"}, got(f.Workspaces(ctx)))
}

func TestQueriesOfObjectsAndTokens(t *testing.T) {
	f, ctx := open(t), t.Context()
	a, b := credential.Credential{Name: "a", Password: "new"}, credential.Credential{Name: "b"}
	f.update(func(tx *Tx) error {
		return errors.Join(
			Credentials.Put(ctx, tx, "default", "b", b), Credentials.Put(ctx, tx, "default", "a", b), Credentials.Put(ctx, tx, "default", "a", a),
			Credentials.Put(ctx, tx, "default", "c", b), Credentials.Delete(ctx, tx, "default", "c"),
			tx.PutToken(ctx, Token{Name: "ci", Hash: wire.Hash("old")}), tx.PutToken(ctx, Token{Name: "ci", Hash: wire.Hash("new")}),
		)
	})
	assert.Equal(t, []credential.Credential{a, b}, got(Credentials.List(ctx, &f.Queries, "default")))
	assert.Equal(t, a, got(Credentials.Get(ctx, &f.Queries, "default", "a")))
	assert.ErrorIs(t, f.Update(ctx, func(tx *Tx) error { return Credentials.Delete(ctx, tx, "default", "c") }), ErrNotFound)

	assert.Equal(t, "ci", got(f.TokenBySecret(ctx, "new")).Name)
	assert.Equal(t, []Token{got(f.Token(ctx, "ci"))}, got(f.Tokens(ctx)))
	_, err := f.TokenBySecret(ctx, "old")
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestNamesAreInTheSameOrderUnderAnyCollation(t *testing.T) {
	f, ctx := open(t), t.Context()
	if server != nil {
		f.update(func(tx *Tx) error {
			// Like en_US in glibc, it passes over dashes.
			err := tx.exec(ctx, `CREATE COLLATION dashless (provider = icu, locale = 'en-u-ka-shifted')`)
			for table, name := range map[string]string{"clusters": "name", "sources": "name", "tokens": "name", "objects": "name", "records": "source"} {
				err = errors.Join(err, tx.exec(ctx, "ALTER TABLE "+table+" ALTER "+name+" TYPE TEXT COLLATE dashless"))
			}
			return err
		})
	}
	for _, name := range []string{"ab", "a-c"} {
		f.cluster(name)
		ref := rollout.SourceID{Workspace: "default", Name: name}
		f.update(func(tx *Tx) error {
			return errors.Join(
				tx.PutSource(ctx, Source{ID: ref}), tx.PutAssigned(ctx, rollout.Unassigned("id-ab", ref)), tx.PutToken(ctx, Token{Name: name, Hash: wire.Hash(name)}),
				Credentials.Put(ctx, tx, "default", name, credential.Credential{Name: name}),
			)
		})
	}
	want := []string{"a-c", "ab"}
	assert.Equal(t, want, pluck(got(f.Clusters(ctx, "default")), func(c Cluster) string { return c.Name }))
	assert.Equal(t, want, pluck(got(f.Sources(ctx, "default")), func(s Source) string { return s.ID.Name }))
	assert.Equal(t, want, pluck(got(f.Tokens(ctx)), func(token Token) string { return token.Name }))
	assert.Equal(t, want, pluck(got(f.AssignedTo(ctx, "id-ab")), func(a rollout.Assigned) string { return a.Source.Name }))
	assert.Equal(t, want, pluck(got(Credentials.List(ctx, &f.Queries, "default")), func(c credential.Credential) string { return c.Name }))
}

func TestQueriesOfSources(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	f.update(func(tx *Tx) error {
		put := func(name string, at time.Time) error {
			ref := rollout.SourceID{Workspace: "default", Name: name}
			return errors.Join(tx.PutSource(ctx, Source{ID: ref, PollAt: at}), tx.PutAssigned(ctx, rollout.Unassigned(c.ID, ref)))
		}
		return errors.Join(
			put("shop", time.Time{}), put("due", moment), put("overdue", moment.Add(-time.Hour)), put("later", moment.Add(time.Hour)),
			tx.ChangeSource(ctx, shop, func(s *Source) error { s.Spec.Paused = true; return nil }),
		)
	})
	name := func(s Source) string { return s.ID.Name }
	assert.Equal(t, []string{"due", "later", "overdue", "shop"}, pluck(got(f.Sources(ctx, "default")), name))
	assert.Equal(t, []string{"overdue", "due"}, pluck(got(f.SourcesDue(ctx, moment, 5)), name))

	other := f.cluster("b")
	together := got(f.readCallers(ctx, []digest.Digest{other.CredentialHash, wire.Hash("nobody's"), c.CredentialHash}))
	assert.Len(t, together, 2)
	assert.Equal(t, []string{"shop"}, together[c.CredentialHash].PausedSources)
	assert.Empty(t, together[other.CredentialHash].PausedSources)
	assert.Equal(t, together[c.CredentialHash], got(f.Caller(ctx, "secret-a")))
	_, err := f.Caller(ctx, "nobody's")
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestQueriesOfRecordsAndReports(t *testing.T) {
	f, ctx := open(t), t.Context()
	c := f.cluster("a")
	data, set, err := assignment.Set{Source: "shop"}.Encode()
	require.NoError(t, err)
	generation, web := moment.UnixMilli(), []assignment.Release{{Namespace: "shop", Name: "web"}}
	standing := rollout.Standing{At: rollout.Position{Revision: 3, Inputs: 4}, PinChanges: 5, Wave: 6, Given: generation, Urgent: true, Attempts: 1, RetryAt: moment}
	standing.Before, standing.BeforeWave = rollout.Position{Revision: 1, Inputs: 2}, 7
	a := rollout.Assigned{ClusterID: c.ID, Source: shop, Record: rollout.Record{Generation: generation, Set: set}, Standing: standing}
	f.update(func(tx *Tx) error {
		return errors.Join(
			tx.PutBlob(ctx, "default", set, data), tx.PutAssigned(ctx, a),
			tx.ApproveRemovals(ctx, c.ID, "shop", web), tx.ApproveRemovals(ctx, c.ID, "shop", web), tx.ApproveRemovals(ctx, "gone", "shop", web),
			tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{{Source: "shop", Generation: generation, Set: set}}}),
		)
	})
	a.Standing.Generation, a.Standing.Set, a.Standing.Empty = generation, set, true
	assert.Equal(t, a, got(f.Assigned(ctx, c.ID, shop)))
	assert.Equal(t, []rollout.Assigned{a}, got(f.AssignedTo(ctx, c.ID)))
	assert.Equal(t, "shop", got(f.Set(ctx, "default", set)).Source)
	assert.Equal(t, web, got(f.ApprovedRemovals(ctx, c.ID, "shop")))
	assert.Empty(t, got(f.ApprovedRemovals(ctx, "gone", "shop")))

	f.update(func(tx *Tx) error { return tx.ClearBackoff(ctx, c.ID) })
	a.Standing.Attempts, a.Standing.RetryAt = 0, time.Time{}
	assert.Equal(t, map[string]rollout.Standing{c.ID: a.Standing}, got(f.Standings(ctx, shop)))

	assert.Equal(t, map[string]rollout.Reported{c.ID: {Generation: generation, Set: set, Ready: true}}, got(f.Reported(ctx, shop)))
	assert.Equal(t, Holding{a, got(f.Report(ctx, c.ID, "shop"))}, got(f.Holdings(ctx, c.ID))[c.ID]["shop"])
}

func TestQueriesOfDiffs(t *testing.T) {
	f, ctx := open(t), t.Context()
	c, answer := f.cluster("a"), wire.Diffs{Releases: []wire.ReleaseDiff{{Diff: "+ a line"}}}
	f.update(func(tx *Tx) error {
		return errors.Join(tx.AskDiff(ctx, c.ID, "1", nil, moment), tx.AnswerDiff(ctx, c.ID, "1", answer))
	})
	assert.Equal(t, answer, got(f.Diff(ctx, c.ID, "1")))
	f.update(func(tx *Tx) error { return tx.DropDiffs(ctx, "another", moment.Add(time.Second)) })
	assert.ErrorIs(t, f.Update(ctx, func(tx *Tx) error { return tx.AnswerDiff(ctx, c.ID, "1", answer) }), ErrNotFound)
}

func TestQueriesOfRollouts(t *testing.T) {
	f, ctx := open(t), t.Context()
	one := shop.Rollout(1)
	f.update(func(tx *Tx) error {
		src := Source{ID: shop, Source: source.Source{Name: "shop"}}
		for _, kind := range []rollout.Kind{rollout.KindDeploy, rollout.KindCatchUp, rollout.KindFollow} {
			got(tx.AddRollout(ctx, &src, rollout.Rollout{Kind: kind}))
		}
		return errors.Join(
			tx.PutMembers(ctx, one, []rollout.Member{
				{ID: rollout.MemberID{Index: 0}, Cluster: "a", Outcome: rollout.OutcomeReady},
				{ID: rollout.MemberID{Index: 1}, Cluster: "b", Outcome: rollout.OutcomeRunning, Wave: 1},
			}),
			tx.PutMembers(ctx, shop.Rollout(2), []rollout.Member{{Cluster: "c"}}),
			tx.StopMembers(ctx, one),
		)
	})
	require.NoError(t, f.ChangeRollout(ctx, one, func(r *rollout.Rollout) error { r.Finish(rollout.Failure(""), moment); return nil }))

	number, cluster := func(r rollout.Rollout) int { return r.ID.Number }, func(m rollout.Member) string { return m.Cluster }
	assert.Equal(t, rollout.Failed, got(f.Rollout(ctx, one)).State)
	assert.Equal(t, []int{3, 2}, pluck(got(f.Rollouts(ctx, shop, 2)), number))
	assert.Equal(t, []int{3, 2, 1}, pluck(got(f.Rollouts(ctx, rollout.SourceID{Workspace: "default"}, 5)), number))
	assert.Equal(t, []int{3, 1}, pluck(got(f.LatestRollouts(ctx, shop, 5)), number))
	assert.Equal(t, []int{2, 3}, pluck(got(f.RolloutsUnderWay(ctx, shop)), number))

	assert.Equal(t, "b", got(f.MembersAt(ctx, one, []int{1}))[1].Cluster)
	assert.Equal(t, []string{"a", "b"}, pluck(got(f.Members(ctx, one)), cluster))
	assert.Equal(t, []string{"b"}, pluck(got(f.MembersThatAre(ctx, rollout.WaveID{Rollout: one, Wave: 1}, rollout.OutcomeStopped, 5)), cluster))
	planned := rollout.Rollout{ID: one, Plan: &rollout.Plan{Waves: make([]rollout.Wave, 3)}}
	assert.Equal(t, []rollout.Tally{{rollout.OutcomeReady: 1}, {rollout.OutcomeStopped: 1}, {}}, got(f.Tallies(ctx, planned)))
}

func TestASetIsInTransitUntilItsClusterReportsIt(t *testing.T) {
	f, ctx := open(t), t.Context()
	fleet := []Cluster{f.cluster("silent"), f.cluster("behind"), f.cluster("installing"), f.cluster("waiting")}
	f.update(func(tx *Tx) error {
		got(tx.AddRollout(ctx, &Source{ID: shop}, rollout.Rollout{}))
		var all []rollout.Member
		for i, c := range fleet {
			all = append(all, rollout.Member{ID: rollout.MemberID{Index: i}, ClusterID: c.ID, Outcome: rollout.OutcomeRunning})
			a := rollout.Unassigned(c.ID, shop)
			a.Record.Generation = 7
			require.NoError(t, tx.PutAssigned(ctx, a))
		}
		all[3].Outcome = rollout.OutcomePending
		return tx.PutMembers(ctx, shop.Rollout(1), all)
	})
	f.report(fleet[1], wire.SourceReport{Source: "shop", Generation: 6})
	f.report(fleet[2], wire.SourceReport{Source: "shop", Generation: 7})
	assert.Equal(t, 2, got(f.SetsInTransit(ctx)))

	require.NoError(t, f.ChangeRollout(ctx, shop.Rollout(1), func(r *rollout.Rollout) error { r.Finish(rollout.Failure(""), moment); return nil }))
	assert.Zero(t, got(f.SetsInTransit(ctx)))
}
