package metrics

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var shop = rollout.SourceID{Workspace: "default", Name: "shop"}

type fixture struct {
	*Fleet
	store *store.Store
	t     testing.TB
}

func open(t testing.TB) fixture {
	t.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "store.db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	p := &planner.Planner{Store: s, Timing: wire.Timing{CheckIn: duration.Duration(time.Hour)}}
	f := fixture{NewFleet(p, true, zap.NewNop()), s, t}
	f.update(func(tx *store.Tx) error { return tx.PutSource(t.Context(), store.Source{ID: shop}) })
	return f
}

func (f fixture) update(change func(*store.Tx) error) {
	f.t.Helper()
	require.NoError(f.t, f.store.Update(f.t.Context(), change))
}

func onlineCluster(name string) store.Cluster {
	return store.Cluster{ID: name, Workspace: shop.Workspace, Name: name, CredentialHash: wire.Hash(name), LastSeen: time.Now()}
}

// put gives a cluster a release in each state, since an hour ago.
func (f fixture) put(tx *store.Tx, c store.Cluster, states ...wire.State) error {
	ctx, since := f.t.Context(), time.Now().Add(-time.Hour)
	record, said := rollout.Record{Generation: 1, Set: "set"}, wire.SourceReport{Source: shop.Name, Generation: 1, Set: "set"}
	for i, state := range states {
		name := fmt.Sprint("bundle-", i)
		release, d := assignment.Release{Namespace: "apps", Name: name}, digest.Of([]byte(c.Name+name))
		record.Entries = append(record.Entries, rollout.Entry{Bundle: name, Release: release, Digest: d, Content: "content"})
		said.Releases = append(said.Releases, wire.ReleaseStatus{Bundle: name, Release: release, Digest: d, State: state, Since: since})
	}
	c.Agent.ReportDigest = digest.Of(fmt.Append(nil, states))
	return errors.Join(
		tx.PutCluster(ctx, c), tx.PutAssigned(ctx, rollout.Assigned{ClusterID: c.ID, Source: shop, Record: record}),
		tx.PutReport(ctx, c, wire.Report{Sources: []wire.SourceReport{said}}),
	)
}

func (f fixture) served() string {
	f.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(f.Fleet)
	families, err := registry.Gather()
	require.NoError(f.t, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		require.NoError(f.t, err)
	}
	return text.String()
}

func TestReleasesFollowTheStore(t *testing.T) {
	f, c := open(t), onlineCluster("a")
	paused, offline := c, c
	paused.Paused, offline.LastSeen = true, time.Now().AddDate(0, 0, -1)
	f.update(func(tx *store.Tx) error { return f.put(tx, onlineCluster("b"), wire.StateReady) })
	for _, step := range []struct {
		cluster store.Cluster
		state   wire.State
		want    map[wire.State]int
		wait    string
	}{
		{c, wire.StateReady, map[wire.State]int{wire.StateReady: 2, wire.StateWaiting: 0}, "0\n"},
		{c, wire.StateFailed, map[wire.State]int{wire.StateReady: 1, wire.StateFailed: 1}, "0\n"},
		{c, wire.StateWaiting, map[wire.State]int{wire.StateWaiting: 1, wire.StateFailed: 0}, "36"},
		{paused, wire.StateWaiting, map[wire.State]int{wire.StateWaiting: 1}, "0\n"},
		{c, wire.StateWaiting, map[wire.State]int{wire.StateWaiting: 1}, "36"},
		{offline, wire.StateWaiting, map[wire.State]int{wire.StateWaiting: 0, wire.StatePending: 1}, "0\n"},
	} {
		f.update(func(tx *store.Tx) error { return f.put(tx, step.cluster, step.state) })
		require.NoError(t, f.refresh(t.Context()))
		text := f.served()
		for state, n := range step.want {
			assert.Contains(t, text, fmt.Sprintf(`slipway_releases{source="shop",state=%q,workspace="default"} %d`, state, n))
		}
		assert.Contains(t, text, `slipway_release_oldest_wait_seconds{source="shop",workspace="default"} `+step.wait)
	}
}

func TestNamesKeepToPrometheusRules(t *testing.T) {
	f, registry := open(t), prometheus.NewPedanticRegistry()
	require.NoError(t, f.refresh(t.Context()))
	registry.MustRegister(f.Fleet, Temporal(t.Context(), f.store.Ping))
	Requests(registry)("GET /", http.StatusOK, time.Second)
	families, err := registry.Gather()
	require.NoError(t, err)
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestAStoreThatIsDownGivesNoZeros(t *testing.T) {
	f := open(t)
	before := f.served()
	require.NoError(t, f.refresh(t.Context()))
	require.Contains(t, f.served(), "slipway_store_up 1")
	require.Contains(t, f.served(), "slipway_clusters{")

	require.NoError(t, f.store.Close())
	require.Error(t, f.refresh(t.Context()))
	for _, text := range []string{before, f.served()} {
		assert.Contains(t, text, "slipway_store_up 0")
		assert.Equal(t, 1, strings.Count(text, "# TYPE"), text)
	}
}

func TestLastFailed(t *testing.T) {
	failed, succeeded := rollout.Rollout{State: rollout.Failed}, rollout.Rollout{State: rollout.Succeeded}
	undo := func(by string) rollout.Rollout {
		return rollout.Rollout{Kind: rollout.KindUndo, By: by, State: rollout.Succeeded}
	}
	assert.False(t, lastFailed(nil))
	assert.False(t, lastFailed([]rollout.Rollout{succeeded, failed}))
	assert.False(t, lastFailed([]rollout.Rollout{undo("ada"), failed}))
	assert.True(t, lastFailed([]rollout.Rollout{undo(rollout.Automatic), failed}))
	assert.True(t, lastFailed([]rollout.Rollout{{State: rollout.Running}, {State: rollout.Superseded}, failed}))
}

// BenchmarkReading reads 10,000 clusters of 50 bundles: as after a start, and at rest.
func BenchmarkReading(b *testing.B) {
	f, states := open(b), slices.Repeat([]wire.State{wire.StateReady}, 50)
	f.update(func(tx *store.Tx) (err error) {
		for i := 0; i < 10_000 && err == nil; i++ {
			err = f.put(tx, onlineCluster(fmt.Sprint("cluster-", i)), states...)
		}
		return err
	})
	for _, name := range []string{"first", "at rest"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if name == "first" {
					clear(f.reader.known)
				}
				require.NoError(b, f.refresh(b.Context()))
			}
		})
	}
}
