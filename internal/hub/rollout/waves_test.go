package rollout_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestArrange(t *testing.T) {
	const canary = "clusterSelector: {matchLabels: {ring: canary}}"
	for _, tc := range []struct {
		name, policy, strategy string
		clusters               int
		// want has each wave's name, clusters, maxConcurrent, maxFailed and minReady.
		want    []string
		problem string
	}{
		{name: "no policy gates nothing", clusters: 300, want: []string{"all 300 300 300 0"}},
		{name: "undo needs a gate", policy: "onFailure: undo", clusters: 5, want: []string{"all 5 5 0 0"}},
		{
			name: "those left over form a last wave", policy: "waves: [{name: canary, " + canary + "}]", clusters: 5,
			want: []string{"canary 2 2 0 1", "rest 3 3 0 0"},
		},
		{
			name: "the first match wins, and percentages are of the wave", clusters: 12,
			policy: "waves: [{name: canary, minReady: 60%, " + canary + "}, {name: prod, maxConcurrent: 25%, maxFailed: 19%}]",
			want:   []string{"canary 2 2 0 2", "prod 10 2 1 0"},
		},
		{name: "at least one at a time", policy: "waves: [{name: all, maxConcurrent: 1%}]", clusters: 5, want: []string{"all 5 1 0 0"}},
		{
			name: "an empty canary proves nothing", policy: "waves: [{name: canary, clusterName: gone}]", clusters: 5,
			want: []string{"canary 0 1 0 1", "rest 5 5 0 0"}, problem: "the wave canary has 0 clusters, and needs 1 ready",
		},
		{name: "waves replace the strategy", policy: "waves: [{name: w}]", strategy: "maxUnavailable: 1", clusters: 5, want: []string{"w 5 5 0 0"}},
		{name: "Fleet's defaults gate nothing", strategy: "{}", clusters: 199, want: []string{"all 199 199 199 0"}},
		{name: "maxUnavailable", strategy: "maxUnavailable: 30%", clusters: 10, want: []string{"all 10 3 2 0"}},
		{name: "a count in quotes", strategy: "maxUnavailable: '3'", clusters: 10, want: []string{"all 10 3 2 0"}},
		{name: "a percentage with a fraction", strategy: "maxUnavailable: 2.5%", clusters: 160, want: []string{"all 160 4 3 0"}},
		{name: "a percentage is at least one", strategy: "{autoPartitionThreshold: 1, autoPartitionSize: 0.5%}", clusters: 2, want: []string{"partition-1 1 1 1 0", "partition-2 1 1 1 0"}},
		{name: "maxUnavailable 0 goes one by one", strategy: "maxUnavailable: 0", clusters: 10, want: []string{"all 10 1 0 0"}},
		{
			name: "partitions leave nobody out", strategy: "partitions: [{name: first, maxUnavailable: 1, " + canary + "}, {clusterName: gone}]", clusters: 5,
			want: []string{"first 2 1 0 0", "rest 3 3 3 0"},
		},
		{
			name: "automatic partitions", strategy: "{autoPartitionThreshold: 5, autoPartitionSize: 40%}", clusters: 5,
			want: []string{"partition-1 2 2 2 0", "partition-2 2 2 2 0", "partition-3 1 1 1 0"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var policy source.Rollout
			require.NoError(t, yaml.UnmarshalStrict([]byte(tc.policy), &policy))
			require.NoError(t, source.Spec{Repo: "r", Rollout: policy}.Validate())
			var strategies []rollout.Strategy
			if tc.strategy != "" {
				strategies = make([]rollout.Strategy, 1)
				require.NoError(t, yaml.UnmarshalStrict([]byte(tc.strategy), &strategies[0].RolloutStrategy))
			}
			clusters, names := make([]target.Cluster, tc.clusters), make([]string, tc.clusters)
			for i := range clusters {
				clusters[i].Name = fmt.Sprintf("c%03d", i)
				if names[i] = clusters[i].Name; i == 1 || i == 3 {
					clusters[i].Labels = map[string]string{"ring": "canary"}
				}
			}

			schedule, problems := rollout.Arrange(policy, strategies, clusters, false)
			var got, members []string
			for _, w := range schedule.Waves {
				got = append(got, fmt.Sprint(w.Name, " ", len(w.Clusters), w.MaxConcurrent, w.MaxFailed, w.MinReady))
				members = append(members, w.Clusters...)
			}
			assert.Equal(t, tc.want, got)
			assert.ElementsMatch(t, names, members, "each cluster is in exactly one wave")
			if tc.problem == "" {
				assert.Empty(t, problems)
			} else {
				require.Len(t, problems, 1)
				assert.ErrorContains(t, problems[0], tc.problem)
			}
		})
	}
}

func TestFleetsMaxUnavailableCountsOverAllPartitions(t *testing.T) {
	var strategy rollout.Strategy
	require.NoError(t, yaml.Unmarshal([]byte("{maxUnavailable: 2, partitions: [{clusterName: a}, {clusterName: b}]}"), &strategy.RolloutStrategy))
	schedule, _ := rollout.Arrange(source.Rollout{}, []rollout.Strategy{strategy}, []target.Cluster{{Name: "a"}, {Name: "b"}, {Name: "c"}}, false)

	oneFailed := rollout.Tally{rollout.OutcomeFailed: 1}
	assert.False(t, schedule.Exhausted(1, []rollout.Tally{oneFailed, {}, {}}))
	assert.True(t, schedule.Exhausted(2, []rollout.Tally{oneFailed, oneFailed, {}}))
}

func TestACatchUpKeepsToItsClustersWaves(t *testing.T) {
	var policy source.Rollout
	require.NoError(t, yaml.UnmarshalStrict([]byte("waves: [{name: a, clusterName: c0, maxConcurrent: 1}, {name: b, maxConcurrent: 30%}]"), &policy))
	all := make([]target.Cluster, 11)
	for i := range all {
		all[i].Name = fmt.Sprint("c", i)
	}
	limit := func(policy source.Rollout, behind []target.Cluster) int {
		return rollout.CatchUp(policy, behind, all).Waves[0].MaxConcurrent
	}
	assert.Equal(t, 3, limit(policy, all[5:]))
	assert.Equal(t, 1, limit(policy, all))
	assert.Equal(t, 6, limit(source.Rollout{}, all[5:]))
}
