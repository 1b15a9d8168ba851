package operators

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestAClusterStandsOnlyForThoseThatAreLikeIt(t *testing.T) {
	ctx := t.Context()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(ctx, filepath.Join(t.TempDir(), "slipway.db"), keys)
	require.NoError(t, err)
	defer s.Close()

	var clusters []store.Cluster
	// put gives a cluster values of its own, and has it report them ready, but for what differ changes.
	put := func(name string, differ func(*store.Cluster, *rollout.Entry, *wire.ReleaseStatus)) store.Cluster {
		c := store.Cluster{ID: name, Workspace: "default", Name: name, CredentialHash: wire.Hash(name), LastSeen: time.Now()}
		entry := rollout.Entry{Bundle: "web", Release: assignment.Release{Namespace: name, Name: "web"}, Digest: digest.Of([]byte(name)), Commit: "one"}
		said := wire.ReleaseStatus{Bundle: "web", Release: entry.Release, Digest: entry.Digest, State: wire.StateReady, Revision: len(name), Since: time.Now()}
		differ(&c, &entry, &said)
		record := rollout.Assigned{ClusterID: name, Source: rollout.SourceID{Workspace: "default", Name: "shop"}, Record: rollout.Record{Entries: []rollout.Entry{entry}}}
		require.NoError(t, s.Update(ctx, func(tx *store.Tx) error {
			report := wire.Report{Sources: []wire.SourceReport{{Source: "shop", Releases: []wire.ReleaseStatus{said}}}}
			return errors.Join(tx.PutCluster(ctx, c), tx.PutAssigned(ctx, record), tx.PutReport(ctx, c, report))
		}))
		return c
	}
	for _, name := range []string{"first", "second", "third"} {
		clusters = append(clusters, put(name, func(*store.Cluster, *rollout.Entry, *wire.ReleaseStatus) {}))
	}
	fail := func(_ *store.Cluster, _ *rollout.Entry, r *wire.ReleaseStatus) { r.State = wire.StateFailed }
	want := map[string]string{"[0]": "Failed", "[1 2]": "Ready"}
	for _, c := range []struct {
		state  string
		differ func(*store.Cluster, *rollout.Entry, *wire.ReleaseStatus)
	}{
		{"Failed", fail},
		{"Pending", func(c *store.Cluster, _ *rollout.Entry, _ *wire.ReleaseStatus) { c.LastSeen = time.Time{} }},
		{"Pending", func(_ *store.Cluster, e *rollout.Entry, _ *wire.ReleaseStatus) { e.Digest = "newer" }},
		{"Ready", func(_ *store.Cluster, e *rollout.Entry, _ *wire.ReleaseStatus) { e.Commit = "two" }},
		{"Ready", func(_ *store.Cluster, _ *rollout.Entry, r *wire.ReleaseStatus) {
			r.Warnings = []string{"a field is unknown"}
		}},
		{"Ready", func(_ *store.Cluster, _ *rollout.Entry, r *wire.ReleaseStatus) {
			r.Software = &wire.Software{Images: []string{"web:2"}}
		}},
	} {
		want[fmt.Sprint([]int{len(clusters)})] = c.state
		clusters = append(clusters, put(fmt.Sprint("other-", len(clusters)), c.differ))
	}

	p := &planner.Planner{Store: s, Timing: wire.DefaultTiming}
	reader := releaseReader{planner: p, wanted: func(string) bool { return true }}
	reader.workspace, err = p.Workspace(ctx, "default")
	require.NoError(t, err)
	reader.glances, err = s.Glances(ctx, "default")
	require.NoError(t, err)
	put("first", fail) // After its glance, and before it is opened.

	var mu sync.Mutex
	groups := map[string]string{}
	require.NoError(t, reader.each(ctx, clusters, func(group []int, releases []api.ReleaseStatus) {
		mu.Lock()
		defer mu.Unlock()
		groups[fmt.Sprint(group)] = string(releases[0].State)
	}))
	assert.Equal(t, want, groups)
}
