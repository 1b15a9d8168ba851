package view

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

var update = flag.Bool("update", false, "write the files in testdata again")

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

const commit = "4f2a9c1d0e5b6a7980112233445566778899aabb"

var stuckPod = []wire.ObjectStatus{{
	Kind: "Deployment", Namespace: "shop", Name: "web", Message: "0 of 2 replicas are available",
	Details: []string{`pod web-7d9f8: ImagePullBackOff: Back-off pulling image "registry.example.com/shop/web:broken"`},
}}

// sampleStatus has an unready last bundle on the last cluster, and the second cluster offline.
func sampleStatus(clusters, bundles int) api.Status {
	latest := sampleRollout()
	status := api.Status{Sources: []api.Source{{
		Name: "shop", From: "https://git.example.com/acme/shop", Ref: "main", Follow: true, Latest: &latest,
		Problem: "the branch main does not exist", ProblemSince: now.Add(-5 * time.Minute),
	}}}
	for i := range clusters {
		c := api.ClusterStatus{Cluster: api.Cluster{
			Name: fmt.Sprintf("eu-%d", i+1), State: api.ClusterOnline, Labels: map[string]string{"env": "prod"},
			LastSeen: now.Add(-3 * time.Hour), KubernetesVersion: "v1.34.1", AgentVersion: "v1.0.0",
		}}
		for j := range bundles {
			name := fmt.Sprintf("shop-app-%d", j+1)
			r := wire.ReleaseStatus{Bundle: name, Release: assignment.Release{Namespace: "shop", Name: name}, Revision: 2, State: wire.StateReady, Since: now.Add(-time.Minute)}
			switch {
			case i == 1:
				c.State, r.State, r.Reason = api.ClusterOffline, wire.StatePending, wire.ReasonOffline
			case i == clusters-1 && j == bundles-1:
				r.State, r.Reason, r.Objects = wire.StateNotReady, wire.ReasonUnhealthy, stuckPod
				r.Message, r.Next = "Deployment shop/web is not ready", "It fails in 4m unless it becomes ready."
			case i == 0 && j == 0:
				continue
			}
			c.Releases = append(c.Releases, api.ReleaseStatus{Source: "shop", Commit: commit, ReleaseStatus: r})
		}
		status.Clusters = append(status.Clusters, c)
	}
	return status
}

func sampleRollout() api.Rollout {
	return api.Rollout{
		Source: "shop", Number: 7, Kind: api.KindFollow, State: api.RolloutRunning, Step: "deploying wave production",
		Commit: commit, Subject: "Raise the limits", By: "admin", Started: now.Add(-75 * time.Second), URL: "http://localhost:8233/workflows/7",
		Changes:  api.Changes{Install: 2, Upgrade: 1000, Remove: 3},
		Problems: []problem.Problem{{Severity: problem.Warning, Bundle: "web", File: "web/fleet.yaml", Line: 3, Field: "helm.valeus", Message: "unknown key", Fix: `did you mean "values"?`}},
		Waves: []api.Wave{
			{Name: "canary", Clusters: map[api.Outcome]int{api.OutcomeReady: 1}},
			{Name: "production", Clusters: map[api.Outcome]int{api.OutcomeReady: 500, api.OutcomeFailed: 1, api.OutcomeRunning: 200, api.OutcomePending: 299}},
			{Name: "empty"},
		},
		Approvals: []api.Approval{{Gate: "wave production", By: "admin", At: now.Add(-time.Minute), Approve: api.Approve{Override: []api.Override{api.OverrideSoak}, Reason: "hotfix"}}},
		Offline:   []string{"edge-1"},
		Removals:  []api.Removal{{Cluster: "eu-1", Bundle: "old", Release: assignment.Release{Namespace: "shop", Name: "old"}}, {Cluster: "eu-2", Bundle: "old", Release: assignment.Release{Namespace: "shop", Name: "old"}}},
		Causes: []api.Cause{
			{Failed: true, Bundle: "web", Reason: wire.ReasonUnhealthy, Message: "not ready after 5m", Objects: stuckPod, Clusters: []string{"eu-3"}},
			{Bundle: "api", Reason: wire.ReasonValuesMissing, Message: "Secret shop/api does not exist", Clusters: []string{"a", "b", "c", "d", "e"}},
		},
		Clusters: []api.RolloutCluster{{Name: "eu-1", Outcome: api.OutcomeReady}, {Name: "eu-3", Outcome: api.OutcomeFailed}},
	}
}

func samplePlan() api.Plan {
	return api.Plan{
		Source: "shop", Commit: commit, Changes: api.Changes{Upgrade: 2, Remove: 2, Broken: 1}, Offline: []string{"edge-1"},
		NeedsApproval: "it removes more than half of the releases on eu-1",
		Problems:      []problem.Problem{{Severity: problem.Error, Bundle: "db", Message: "no chart"}},
		Waves:         []api.PlanWave{{Name: "canary", Clusters: []string{"eu-1"}, Gates: []string{"soak 10m", "approval"}}, {Name: "rest"}},
		Groups: []api.PlanGroup{{Clusters: []string{"eu-1", "eu-2"}, Releases: []api.PlanRelease{
			{Bundle: "web", Release: assignment.Release{Namespace: "shop", Name: "web"}, Action: "upgrade", Diff: "--- live\n+++ planned\n@@ -1 +1,2 @@\n-a: 1\n+a: 2\n ```\n"},
			{Bundle: "old", Release: assignment.Release{Namespace: "shop", Name: "old"}, Action: "remove"},
			{Bundle: "`@everyone`\n# <b>", Action: "broken", Error: "no chart"},
		}}},
	}
}

// TestViews holds each view, on a terminal of 80 columns, against a file in testdata.
func TestViews(t *testing.T) {
	small := sampleStatus(3, 3)
	for name, render := range map[string]func(screen.Look) string{
		"fleet-words":   func(l screen.Look) string { return Fleet(l, now, small) },
		"fleet-marks":   func(l screen.Look) string { return Fleet(l, now, sampleStatus(4, 14)) },
		"fleet-summary": func(l screen.Look) string { return Fleet(l, now, sampleStatus(200, 50)) },
		"cluster":       func(l screen.Look) string { return Cluster(l, now, small.Clusters[2], small.Sources) },
		"bundle":        func(l screen.Look) string { return Bundle(l, now, sampleStatus(1, 1).Clusters[0], nil) },
		"rollout":       func(l screen.Look) string { return Rollout(l, now, sampleRollout()) },
		"progress": func(l screen.Look) string {
			return strings.Join(Facts(l, sampleRollout()), "") + Progress(l, now, sampleRollout())
		},
		"progress-log":  func(screen.Look) string { return Progress(screen.Look{}, now, sampleRollout()) },
		"plan":          func(l screen.Look) string { return Plan(l, samplePlan()) },
		"plan-markdown": func(screen.Look) string { return PlanMarkdown(samplePlan()) },
		"lists": func(l screen.Look) string {
			return sections(Clusters(l, now, []api.Cluster{small.Clusters[0].Cluster, small.Clusters[1].Cluster}),
				Rollouts(l, now, []api.Rollout{sampleRollout()}), Sources(l, now, small.Sources))
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, file := render(screen.Look{Width: 80}), "testdata/"+name+".txt"
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o600))
			}
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, string(want), got)
			assert.Equal(t, got, ansi.Strip(render(screen.Look{Width: 80, Color: true})), "colour must add nothing else")
		})
	}
}

func TestMessagesDoNotRepeatTheirObjects(t *testing.T) {
	object := words.Object(stuckPod[0])
	for message, want := range map[string]string{
		object: "",
		"timed out: " + object + "; " + stuckPod[0].Details[0]: "timed out:",
		object + "; and more": object + "; and more",
	} {
		assert.Equal(t, want, words.Beside(message, stuckPod))
	}
}

func TestLongMessagesAreCutOnlyOnATerminal(t *testing.T) {
	const message = "one two\nthree four five"
	assert.Equal(t, "    one two three four five\n", brief(screen.Look{}, message))
	assert.Equal(t, "    one\n    two\n    three…\n", brief(screen.Look{Width: 10}, message))
}

func TestFleetFitsTheTerminal(t *testing.T) {
	for _, width := range []int{60, 80, 200} {
		for _, clusters := range []int{0, 1, 30, 31} {
			for bundles := range 60 {
				for line := range strings.Lines(Fleet(screen.Look{Width: width, Color: true}, now, sampleStatus(clusters, bundles))) {
					require.LessOrEqual(t, screen.Width(line), width, "%d×%d: %s", clusters, bundles, line)
				}
			}
		}
	}
}

func TestStatusForgetsAFailureOnceItIsMended(t *testing.T) {
	unhealthy := []api.Cause{{Failed: true, Reason: wire.ReasonUnhealthy}}
	untried := []api.Wave{{Clusters: map[api.Outcome]int{api.OutcomePending: 1}}}
	for name, tt := range map[string]struct {
		rollout api.Rollout
		state   wire.State
		commit  string
		told    bool
	}{
		"the cluster recovered":        {api.Rollout{Causes: unhealthy}, wire.StateReady, commit, false},
		"a cluster joined later":       {api.Rollout{Offline: []string{"eu"}}, wire.StateReady, commit, false},
		"it still fails":               {api.Rollout{Causes: unhealthy}, wire.StateFailed, commit, true},
		"it runs an older commit":      {api.Rollout{Causes: unhealthy}, wire.StateReady, "older", true},
		"a check failed":               {api.Rollout{Causes: []api.Cause{{Failed: true, Reason: wire.ReasonCheckFailed}}}, wire.StateReady, commit, true},
		"some clusters were not tried": {api.Rollout{Causes: unhealthy, Waves: untried}, wire.StateReady, commit, true},
		"it could not be read":         {api.Rollout{BadInput: true}, wire.StateReady, commit, true},
	} {
		latest := tt.rollout
		latest.Source, latest.Number, latest.State, latest.Commit = "shop", 1, api.RolloutFailed, commit
		text := Fleet(screen.Look{}, now, api.Status{
			Sources: []api.Source{{Name: "shop", Latest: &latest}},
			Clusters: []api.ClusterStatus{{
				Cluster:  api.Cluster{Name: "eu", State: api.ClusterOnline},
				Releases: []api.ReleaseStatus{{Source: "shop", Commit: tt.commit, ReleaseStatus: wire.ReleaseStatus{Bundle: "web", State: tt.state}}},
			}},
		})
		assert.Equal(t, tt.told, strings.Contains(text, "Rollout shop/1 failed"), name)
	}
}

func TestAnUndoDoesNotLookLikeARolloutOfItsCommit(t *testing.T) {
	var l screen.Look
	undo := sampleRollout()
	undo.Kind, undo.State = api.KindUndo, api.RolloutSucceeded
	for _, text := range []string{
		Rollout(l, now, undo), strings.Join(Facts(l, undo), ""),
		Rollouts(l, now, []api.Rollout{undo}), Sources(l, now, []api.Source{{Latest: &undo}}),
	} {
		assert.Contains(t, text, "undo "+short(commit))
	}
}

func TestARollbackNamesTheVersionThatItGoesTo(t *testing.T) {
	rollback := api.Rollout{Source: "shop", Number: 3, Kind: api.KindRollback, Of: 1}
	assert.Equal(t, "Rollout   shop/3, the rollback to shop/1\n", Facts(screen.Look{}, rollback)[0])
}

func TestStatusTellsApartBundlesOfOneName(t *testing.T) {
	for view, size := range map[string][2]int{"words": {3, 2}, "marks": {3, 14}, "summary": {40, 2}} {
		status := sampleStatus(size[0], size[1])
		status.Clusters[2].Releases[0].Source = "staging"
		text := Fleet(screen.Look{}, now, status)
		assert.Contains(t, text, "shop-app-1 (shop)", view)
		assert.Contains(t, text, "shop-app-1 (staging)", view)
		assert.NotContains(t, text, "shop-app-2 (", view)
	}
}
