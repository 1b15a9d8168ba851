package store

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func (f fixture) report(c Cluster, at int64, sources ...wire.SourceReport) {
	f.t.Helper()
	f.update(func(tx *Tx) error {
		return tx.PutReport(f.t.Context(), c, wire.Report{Sources: sources}, time.UnixMilli(at))
	})
}

func TestAReportReplacesAllThatAClusterSaid(t *testing.T) {
	f := open(t)
	c := f.cluster("a")
	f.report(c, 1, wire.SourceReport{Source: "gone"}, wire.SourceReport{Source: "shop", Generation: 1})
	f.report(c, 2, wire.SourceReport{Source: "shop", Generation: 2})
	said := pluck(got(f.ReportsOf(t.Context(), c.ID)), func(r Report) wire.SourceReport { return r.Body })
	assert.Equal(t, []wire.SourceReport{{Source: "shop", Generation: 2}}, said)
}

func TestOnlyReadyMembersWithNewTroubleAreRead(t *testing.T) {
	f, ctx := open(t), t.Context()
	unhealthy := func(source string) wire.SourceReport {
		return wire.SourceReport{Source: source, Releases: []wire.ReleaseStatus{{Digest: "d", State: wire.StateNotReady}}}
	}
	var all []Member
	for i, name := range []string{"troubled", "earlier", "elsewhere", "failed"} {
		all = append(all, Member{Place: flow.Place{Position: i}, ClusterID: f.cluster(name).ID, Cluster: name, Outcome: api.OutcomeReady})
	}
	f.report(f.cluster("troubled"), 11, unhealthy("shop"))
	f.report(f.cluster("earlier"), 10, unhealthy("shop"))
	f.report(f.cluster("elsewhere"), 11, unhealthy("other"))
	f.report(f.cluster("failed"), 11, unhealthy("shop"))
	ref := shop.Rollout(1)
	f.update(func(tx *Tx) error {
		_, err := tx.AddRollout(ctx, &Source{Ref: shop}, Rollout{})
		return errors.Join(err, tx.PutMembers(ctx, ref, all), tx.SetOutcome(ctx, flow.Place{Rollout: ref, Position: 3}, api.OutcomeFailed))
	})
	found := got(f.ReadyButTroubled(ctx, flow.WaveOf{Rollout: ref}, time.UnixMilli(10)))
	assert.Equal(t, []string{"troubled"}, pluck(found, func(m Member) string { return m.Cluster }))
}
