package overview_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/slipway-cd/slipway/internal/hub/overview"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var now = time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)

func everySource(string) bool { return true }

func release(source, bundle string, state wire.State, version int) api.ReleaseStatus {
	return api.ReleaseStatus{
		Source: source, Version: version, Commit: fmt.Sprint("commit", version),
		ReleaseStatus: wire.ReleaseStatus{Bundle: bundle, State: state},
	}
}

func online(name string, releases ...api.ReleaseStatus) api.ClusterStatus {
	return api.ClusterStatus{Cluster: api.Cluster{Name: name, State: api.ClusterOnline}, Releases: releases}
}

func fleetOf(clusters ...api.ClusterStatus) overview.Fleet {
	f := overview.Fleet{AsOf: now}
	for _, c := range clusters {
		f.Clusters = append(f.Clusters, overview.Cluster{Cluster: c.Cluster, Releases: overview.Condense(c.Releases, func(string) string { return c.Labels["ring"] })})
	}
	return f
}

func drawClusters(t *rapid.T) []api.ClusterStatus {
	states := rapid.SampledFrom([]wire.State{wire.StateReady, wire.StateReady, wire.StateReady, wire.StateFailed, wire.StateModified})
	clusters := make([]api.ClusterStatus, rapid.IntRange(0, 30).Draw(t, "clusters"))
	for i := range clusters {
		c := online(fmt.Sprintf("c%02d", i))
		c.Labels = map[string]string{"ring": rapid.SampledFrom([]string{"canary", "prod"}).Draw(t, "ring")}
		for _, id := range [][2]string{{"bank", "ledger"}, {"shop", "db"}, {"shop", "web"}} {
			if rapid.IntRange(0, 5).Draw(t, "has") > 0 {
				c.Releases = append(c.Releases, release(id[0], id[1], states.Draw(t, "state"), rapid.IntRange(1, 2).Draw(t, "version")))
			}
		}
		clusters[i] = c
	}
	return clusters
}

// The referee is a plain reading of each cluster's status.
func TestAGridShowsEveryChosenClusterOnceAndAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clusters := drawClusters(t)
		pick := func(name string, from ...string) string { return rapid.SampledFrom(append(from, "")).Draw(t, name) }
		hidden, ring := pick("hidden", "bank"), pick("ring", "canary")
		q := overview.Query{
			Search: pick("search", "c1", "WEB", "prod db", "commit2"), Source: pick("source", "shop"), State: pick("state", "Failed"),
			Selector: labels.Everything(), Visible: func(source string) bool { return source != hidden },
			ByVersion: rapid.Bool().Draw(t, "byVersion"), Rows: overview.Range{Limit: 100}, Bundles: overview.Range{Limit: 100},
		}
		if ring != "" {
			q.Selector = labels.SelectorFromSet(labels.Set{"ring": ring})
		}
		hasAll := func(text string) bool {
			return !slices.ContainsFunc(strings.Fields(strings.ToLower(q.Search)), func(word string) bool { return !strings.Contains(text, word) })
		}
		want := map[string]string{}
		for _, c := range clusters {
			own, cells, failed := c.Name+" ring="+c.Labels["ring"], []string{}, false
			for _, r := range c.Releases {
				if r.Source != hidden && (q.Source == "" || q.Source == r.Source) && hasAll(strings.Join([]string{own, r.Source, r.Bundle, r.Commit}, " ")) {
					cells = append(cells, r.Bundle+":"+map[bool]string{true: r.Commit, false: string(r.State)}[q.ByVersion])
					failed = failed || r.State == wire.StateFailed
				}
			}
			chosen := len(cells) > 0 || (q.Source == "" && hasAll(own))
			if chosen && (ring == "" || ring == c.Labels["ring"]) && (q.State == "" || failed) {
				want[c.Name] = strings.Join(slices.Sorted(slices.Values(cells)), " ")
			}
		}

		shown := func(grid api.Grid, row api.GridRow) string {
			var cells []string
			for i, cell := range row.Cells {
				if !cell.Absent {
					cells = append(cells, grid.Bundles[i].Name+":"+cell.Commit+string(cell.State))
				}
			}
			return strings.Join(slices.Sorted(slices.Values(cells)), " ")
		}
		fleet, got, seen, wasFine := fleetOf(clusters...), map[string]string{}, map[string]bool{}, false
		collapsed := fleet.Grid(q)
		for _, row := range collapsed.Rows {
			text := shown(collapsed, row)
			require.False(t, seen[text], "two rows are alike")
			seen[text] = true
			require.False(t, wasFine && strings.Contains(text, "Failed"), "a failure is below a row with none")
			wasFine = !strings.Contains(text, "Failed")

			q.Like = row.Clusters.Names[0]
			members := fleet.Grid(q)
			require.Len(t, members.Rows, row.Clusters.Count)
			for _, member := range members.Rows {
				require.Equal(t, text, shown(members, member))
				require.Subset(t, member.Labels, row.Labels)
				got[member.Clusters.Names[0]] = text
			}
		}
		require.Equal(t, want, got)
		require.Equal(t, len(want), collapsed.Matched)
	})
}

func TestOnlyWhatNeedsAPersonIsATrouble(t *testing.T) {
	with := func(bundle string, state wire.State, change func(*wire.ReleaseStatus)) api.ReleaseStatus {
		r := release("shop", bundle, state, 1)
		change(&r.ReleaseStatus)
		return r
	}
	failed := with("failed", wire.StateFailed, func(r *wire.ReleaseStatus) { r.Message = strings.Repeat("é", 1000) })
	away := online("away", failed)
	away.State = api.ClusterOffline
	got := fleetOf(away, online("one", failed), online("two", failed,
		release("shop", "applying", wire.StateApplying, 1), release("shop", "pending", wire.StatePending, 1), release("shop", "drifted", wire.StateModified, 1),
		with("recovering", wire.StateNotReady, func(r *wire.ReleaseStatus) { r.Recovering = true }),
		with("brief", wire.StateWaiting, func(r *wire.ReleaseStatus) { r.Since = now.Add(-time.Second) }),
		with("stuck", wire.StateWaiting, func(r *wire.ReleaseStatus) { r.Since = now.Add(-time.Hour) }),
		with("old-agent", wire.StatePending, func(r *wire.ReleaseStatus) { r.Reason = wire.ReasonAgentTooOld }),
		release("bank", "hidden", wire.StateFailed, 1),
	)).Overview(nil, func(source string) bool { return source == "shop" })

	var troubles []string
	for _, trouble := range got.Troubles {
		troubles = append(troubles, fmt.Sprint(trouble.Bundle, trouble.Clusters.Names))
	}
	assert.Equal(t, []string{"failed[one two]", "stuck[two]", "old-agent[two]", "drifted[two]"}, troubles)
	assert.Less(t, len(got.Troubles[0].Message), 500)
	assert.Equal(t, api.SomeClusters{Count: 1, Names: []string{"away"}}, got.Offline)
	assert.Equal(t, 3, got.Releases[wire.StateFailed])
}

func TestWavesTellWhatRunsAndWhetherAFailureHasMended(t *testing.T) {
	in := func(ring string, c api.ClusterStatus) api.ClusterStatus {
		c.Labels = map[string]string{"ring": ring}
		return c
	}
	shop := []api.Source{{
		Name: "shop", WaveNames: []string{"first", "all"},
		Latest: &api.Rollout{State: api.RolloutFailed, Commit: "commit2", Causes: []api.Cause{{Failed: true}}},
	}}
	current := []api.ReleaseStatus{release("shop", "db", wire.StateReady, 2), release("shop", "web", wire.StateReady, 2)}
	a, b := in("all", online("a", current...)), in("first", online("b", current...))

	got := fleetOf(a, b, in("all", online("c", release("shop", "web", wire.StateReady, 1)))).Overview(shop, everySource).Sources[0]
	require.Len(t, got.Waves, 2)
	assert.Equal(t, "first", got.Waves[0].Name)
	assert.Equal(t, 2, got.Waves[1].Clusters)
	assert.Equal(t, []api.Run{
		{Running: current[0].Running(), Clusters: 1, Releases: 2}, {Running: api.Running{Version: 1, Commit: "commit1"}, Clusters: 1, Releases: 1},
	}, got.Waves[1].Runs)
	assert.False(t, got.Mended)
	assert.True(t, fleetOf(a, b).Overview(shop, everySource).Sources[0].Mended)
	assert.False(t, fleetOf(a, online("c", release("shop", "web", wire.StateFailed, 2))).Overview(shop, everySource).Sources[0].Mended)
}
