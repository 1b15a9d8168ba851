package store

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func (f fixture) report(c Cluster, sources ...wire.SourceReport) {
	f.t.Helper()
	f.update(func(tx *Tx) error {
		return tx.PutReport(f.t.Context(), c, wire.Report{Sources: sources})
	})
}

func TestAReportReplacesAllThatAClusterSaid(t *testing.T) {
	f := open(t)
	c := f.cluster("a")
	f.report(c, wire.SourceReport{Source: "gone"}, wire.SourceReport{Source: "shop", Generation: 1})
	f.report(c, wire.SourceReport{Source: "shop", Generation: 2})
	held := got(f.Holdings(t.Context(), c.ID))[c.ID]
	assert.Len(t, held, 1)
	assert.Equal(t, wire.SourceReport{Source: "shop", Generation: 2}, held["shop"].Report.Body)
}

func TestOnlyReadyMembersWithNewTroubleAreRead(t *testing.T) {
	f, ctx := open(t), t.Context()
	unhealthy := func(source string) wire.SourceReport {
		return wire.SourceReport{Source: source, Releases: []wire.ReleaseStatus{{Digest: "d", State: wire.StateNotReady}}}
	}
	var all []rollout.Member
	for i, name := range []string{"troubled", "earlier", "elsewhere", "failed"} {
		all = append(all, rollout.Member{ID: rollout.MemberID{Index: i}, ClusterID: f.cluster(name).ID, Cluster: name, Outcome: rollout.OutcomeReady})
	}
	ref := shop.Rollout(1)
	f.update(func(tx *Tx) error {
		_, err := tx.AddRollout(ctx, &Source{ID: shop}, rollout.Rollout{})
		return errors.Join(err, tx.PutMembers(ctx, ref, all), tx.SetOutcome(ctx, ref, rollout.OutcomeFailed, 3))
	})
	f.report(f.cluster("earlier"), unhealthy("shop"))
	f.update(func(tx *Tx) error { return tx.ForgetTrouble(ctx, ref.Wave(0)) })
	f.report(f.cluster("earlier"), wire.SourceReport{Source: "shop"})
	f.report(f.cluster("troubled"), unhealthy("shop"))
	f.report(f.cluster("elsewhere"), unhealthy("other"))
	f.report(f.cluster("failed"), unhealthy("shop"))
	found := got(f.ReadyButTroubled(ctx, ref.Wave(0)))
	assert.Equal(t, []string{"troubled"}, pluck(found, func(m rollout.Member) string { return m.Cluster }))
}
