package rig

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// Runs returns the version of a bundle that runs on a cluster, or absent.
func (r *rig) Runs(name, bundle string) string { return r.Content(name, bundle)[inVersion] }

// Fleet returns the version of a bundle on each cluster that runs it.
func (r *rig) Fleet(bundle string) map[string]string {
	versions := map[string]string{}
	for name := range r.agents {
		if version := r.Runs(name, bundle); version != absent {
			versions[name] = version
		}
	}
	return versions
}

// Notices returns the bodies of the notifications that were sent.
func (r *rig) Notices() []string { return r.notices }

// Content returns all that a running release was made from.
func (r *rig) Content(name, bundle string) content {
	if running := r.agents[name].releases[bundle]; running != nil {
		return running.content
	}
	return nil
}

func (r *rig) Rollout(number int) (found api.Rollout) {
	require.NoError(r.t, r.call(api.GetRollout, "?clusters=all", nil, &found, sourceName, number))
	return found
}

// Latest returns the newest rollout, catch-ups and pins aside.
func (r *rig) Latest() (found api.Rollout) {
	require.NoError(r.t, r.call(api.FindRollout, "?clusters=all", nil, &found, sourceName))
	return found
}

// Status also requires that a status which lists like clusters only once says the same.
func (r *rig) Status() (status api.Status) {
	require.NoError(r.t, r.call(api.GetStatus, "", nil, &status))
	var brief api.Status
	require.NoError(r.t, r.call(api.GetStatus, "?alike=true", nil, &brief))
	require.Len(r.t, brief.Clusters, len(status.Clusters))
	told := map[string][]api.ReleaseStatus{}
	for i, c := range brief.Clusters {
		told[c.Name] = c.Releases
		require.Equal(r.t, inCommon(status.Clusters[i].Releases), inCommon(told[cmp.Or(c.Like, c.Name)]), "%s, like %q", c.Name, c.Like)
	}
	return status
}

// inCommon leaves out what like clusters may differ in.
func inCommon(releases []api.ReleaseStatus) []api.ReleaseStatus {
	releases = slices.Clone(releases)
	for i := range releases {
		r := &releases[i]
		r.Release, r.Digest, r.Revision, r.Since = assignment.Release{}, "", 0, time.Time{}
	}
	return releases
}

// Newest returns the number of the newest rollout of any kind, as of the last Advance.
func (r *rig) Newest() int { return len(r.history.rollouts) - 1 }

// Starts returns when a rollout started on each cluster, by the cluster's name.
func (r *rig) Starts(number int) map[string][]time.Time {
	starts := map[string][]time.Time{}
	for _, s := range r.history.starts {
		if s.by == number {
			starts[s.cluster] = append(starts[s.cluster], s.at)
		}
	}
	return starts
}

// Expect requires a rollout's state, and some words in its step.
func (r *rig) Expect(number int, state api.RolloutState, says string) {
	r.t.Helper()
	got := r.Rollout(number)
	require.Equal(r.t, state, got.State, got.Step)
	require.Contains(r.t, got.Step, says)
}
