package starter

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

func TestWhatEachCommandAsks(t *testing.T) {
	token := api.JoinToken{Token: "join-me"}
	done := shopRollout(8, api.RolloutSucceeded)
	tests := []struct {
		line              string
		route             api.Route
		answer            any
		url, body, stdout string
	}{
		{"cluster add eu --label a=b,c=d", api.AddCluster, token, "clusters", `{"name":"eu","labels":{"a":"b","c":"d"},"ttl":"24h0m0s"}`, "join-me\n"},
		{"cluster token eu --ttl 1h", api.ClusterToken, token, "clusters/eu/token", `{"ttl":"1h0m0s"}`, "join-me\n"},
		{"cluster token eu --replace", api.ClusterToken, token, "clusters/eu/token", `{"replace":true,"ttl":"24h0m0s"}`, "join-me\n"},
		{"cluster list -o json", api.ListClusters, nil, "clusters", "", "[]\n"},
		{"cluster pause eu", api.PauseCluster, api.PausedClusters{Clusters: []string{"eu"}}, "clusters/eu/pause", `{"paused":true}`, "Paused cluster eu.\n"},
		{"cluster resume -l a=b --reason done", api.PauseClusters, api.PausedClusters{Clusters: []string{"eu", "us"}}, "clusters/pause?reason=done",
			`{"paused":false,"selector":"a=b"}`, "Resumed 2 clusters (eu, us).\n"},
		{"credential list", api.ListCredentials, []api.Credential{{Name: "sops", Holds: []string{"age keys"}}}, "credentials", "", "NAME  HOLDS\nsops  age keys\n"},
		{"credential remove git", api.RemoveCredential, nil, "credentials/git", "", "Removed credential git.\n"},
		{"source sync shop", api.SyncSource, done, "sources/shop/sync", "", "shop/8 succeeded\n"},
		{"source pause shop", api.PauseSource, nil, "sources/shop/pause", `{"paused":true}`, "Paused source shop.\n"},
		{"source resume shop", api.PauseSource, nil, "sources/shop/pause", `{"paused":false}`, "Resumed source shop.\n"},
		{"rollout list shop --limit 3", api.ListRollouts, nil, "rollouts?limit=3&source=shop", "", ""},
		{"rollout approve shop/7 --override window,soak --reason fire", api.ApproveRollout, nil, "sources/shop/rollouts/7/approve?reason=fire",
			`{"override":["window","soak"]}`, "Approved rollout shop/7.\n"},
		{"rollout pause shop", api.PauseRollout, nil, "sources/shop/rollouts/7/pause", `{"paused":true}`, "Paused rollout shop/7.\n"},
		{"rollout resume shop", api.PauseRollout, nil, "sources/shop/rollouts/7/pause", `{"paused":false}`, "Resumed rollout shop/7.\n"},
		{"rollout abort shop", api.AbortRollout, nil, "sources/shop/rollouts/7/abort", "", "Aborted rollout shop/7.\n"},
		{"rollout retry shop --failed", api.RetryRollout, done, "sources/shop/rollouts/7/retry", `{"failed":true}`, "shop/8 succeeded\n"},
		{"rollout undo shop --cluster a --bundle b", api.UndoRollout, done, "sources/shop/rollouts/7/undo", `{"clusters":["a"],"bundles":["b"]}`, "shop/8 succeeded\n"},
		{"status --source shop", api.GetStatus, api.Status{}, "status?alike=true&source=shop", "", "Nothing matches.\n"},
	}
	// These are meant for deploy, and must not reach the flags of the same names above.
	t.Setenv("SLIPWAY_REPLACE", "true")
	t.Setenv("SLIPWAY_CLUSTER", "eu")
	t.Setenv("SLIPWAY_SELECTOR", "env=prod")
	for _, tt := range tests {
		t.Run(tt.line, func(t *testing.T) {
			h := newFakeHub(t)
			h.on(api.FindRollout, shopRollout(7, api.RolloutRunning))
			h.on(api.GetRollout, done)
			h.on(tt.route, tt.answer)
			got := runLine(t, tt.line)
			require.Equal(t, 0, got.code, got.stderr)
			assert.Equal(t, tt.stdout, got.stdout)
			require.Len(t, h.asked(tt.route), 1)
			assert.Equal(t, "/api/v1/workspaces/default/"+tt.url, h.asked(tt.route)[0].url)
			assert.Equal(t, tt.body, string(h.asked(tt.route)[0].body))
		})
	}
}

func TestLabelsThatRemoveNeedAgreement(t *testing.T) {
	removals := []api.ReleaseRef{{Source: "shop", Bundle: "web", Release: assignment.Release{Namespace: "shop", Name: "web"}}}
	for name, tt := range map[string]struct {
		invocation
		flags string
		code  int
	}{
		"no terminal": {invocation{stdin: "y\n"}, "", 3},
		"--yes":       {invocation{}, "--yes", 0},
		"agreed":      {invocation{stdin: "y\n", interactive: true}, "", 0},
		"declined":    {invocation{stdin: "\n", interactive: true}, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			h.on(api.LabelCluster, api.Relabelled{Removals: removals}, api.Relabelled{Done: true})
			got := tt.run(t.Context(), strings.Fields("cluster label eu env=dev ring- "+tt.flags)...)
			assert.Equal(t, tt.code, got.code)
			assert.Contains(t, got.stderr, "shop/web")
			want := api.Relabel{Set: map[string]string{"env": "dev"}, Unset: []string{"ring"}, DryRun: tt.code != 0}
			if tt.code == 0 {
				want.Confirm = removals
			}
			assert.Equal(t, want, sent[api.Relabel](h, api.LabelCluster))
		})
	}
}

func clusterWith(name string, state api.ClusterState, release wire.State) api.ClusterStatus {
	return api.ClusterStatus{Cluster: api.Cluster{Name: name, State: state}, Releases: []api.ReleaseStatus{{
		Source:        "shop",
		ReleaseStatus: wire.ReleaseStatus{Bundle: "web", Release: assignment.Release{Namespace: "ns", Name: "web"}, Revision: 1, State: release},
	}}}
}

func statusOf(clusters ...api.ClusterStatus) api.Status { return api.Status{Clusters: clusters} }

func TestRemovingASourceNamesWhatIsLeft(t *testing.T) {
	for flags, want := range map[string]string{"": "on eu, edge\n", "--uninstall": "on edge\nEach is uninstalled when its cluster is back.\n"} {
		h := newFakeHub(t)
		h.on(api.GetStatus, statusOf(clusterWith("eu", api.ClusterOnline, wire.StateReady), clusterWith("edge", api.ClusterOffline, wire.StatePending)))
		h.on(api.RemoveSource, shopRollout(8, api.RolloutPending))
		h.on(api.GetRollout, shopRollout(8, api.RolloutSucceeded, func(r *api.Rollout) { r.Offline = []string{"edge"} }))
		got := runLine(t, "source remove shop "+flags)
		assert.Equal(t, "shop/8 succeeded\nLeft running\n  - web (ns/web) "+want, got.stdout)
		assert.Equal(t, flags != "", sent[api.Remove](h, api.RemoveSource).Uninstall)
	}
}

func TestRemovingAClusterWaitsUntilItIsGone(t *testing.T) {
	for state, left := range map[api.ClusterState]bool{api.ClusterOnline: false, api.ClusterOffline: true} {
		h := newFakeHub(t)
		listed := statusOf(clusterWith("eu", state, wire.StatePending))
		h.on(api.RemoveCluster, api.ClusterRemoved{Leaving: true, Releases: []api.ReleaseRef{{Release: listed.Clusters[0].Releases[0].Release}}})
		h.on(api.GetStatus, listed, listed, refusal(http.StatusNotFound, "gone"))
		got := runLine(t, "cluster remove eu --uninstall")
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Len(t, h.asked(api.GetStatus), 3)
		assert.Equal(t, left, strings.Contains(got.stdout, "ns/web"), got.stdout)
	}
}

func TestAnUninstallIsListedAndAskedAboutOnATerminal(t *testing.T) {
	for line, route := range map[string]api.Route{"source remove shop --uninstall": api.RemoveSource, "cluster remove eu --uninstall": api.RemoveCluster} {
		h := newFakeHub(t)
		h.on(api.GetStatus, statusOf(clusterWith("eu", api.ClusterOnline, wire.StateReady)))
		got := invocation{stdin: "n\n", interactive: true}.run(t.Context(), strings.Fields(line)...)
		assert.Equal(t, 1, got.code, got.stderr)
		assert.Contains(t, got.stderr, "web (ns/web) on eu\nUninstall these? [y/N]")
		assert.Empty(t, h.asked(route))
	}
}

func TestSecretsStayOffTheCommandLine(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.SetCredential, nil)
	const line = "credential set git --url https://git.example.com --username me "
	want := credential.Credential{Name: "git", URL: "https://git.example.com", Username: "me", Password: "hunter2 "}
	check := func(got ending) {
		t.Helper()
		assert.Equal(t, ending{stdout: "Set credential git.\n"}, got)
		assert.Equal(t, want, sent[credential.Credential](h, api.SetCredential))
	}
	check(invocation{stdin: "hunter2 \n"}.run(t.Context(), strings.Fields(line+"--password-file -")...))
	check(runLine(t, line+"--password-file", writeFile(t, "password", "\ufeffhunter2 \r\n")))
	t.Setenv("SLIPWAY_CREDENTIAL_PASSWORD", "hunter2 ")
	check(runLine(t, line))

	for flags, want := range map[string]string{
		"--password-file hunter2":          "no such file",
		"--password-file - --token-file -": "only once",
	} {
		got := invocation{stdin: "hunter2"}.run(t.Context(), strings.Fields(line+flags)...)
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stderr, "hunter2")
	}
}

func TestApply(t *testing.T) {
	const good = "apiVersion: fleet.cattle.io/v1alpha1\nkind: Cluster\nmetadata: {name: eu}\nspec: {hostNetwork: true}\n"
	h := newFakeHub(t)
	h.on(api.ApplyObjects, api.Applied{Objects: []api.AppliedObject{{Workspace: "team", Kind: "Cluster", Name: "eu", Result: "created"}}})
	file := writeFile(t, "deep/eu.YML", good)

	got := invocation{stdin: "kind: [oops"}.run(t.Context(), "apply", "-f", file, "-f", "-")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "error: stdin:1")
	assert.Empty(t, h.asked(api.ApplyObjects))

	got = runLine(t, "apply -w team --dry-run -f", filepath.Dir(filepath.Dir(file)))
	assert.Equal(t, 0, got.code)
	assert.Contains(t, got.stderr, "spec.hostNetwork: is not acted on")
	assert.Contains(t, got.stdout, "team       Cluster  eu    created")
	assert.Equal(t, api.Apply{DryRun: true, Objects: []api.Object{{Origin: file + ":1", Workspace: "team", Cluster: &api.ClusterSpec{Name: "eu"}}}},
		sent[api.Apply](h, api.ApplyObjects))
}

func TestStatusFiltersByState(t *testing.T) {
	newFakeHub(t).on(api.GetStatus, statusOf(clusterWith("good", api.ClusterOnline, wire.StateReady), clusterWith("bad", api.ClusterOnline, wire.StateFailed)))
	got := runLine(t, "status --state failed")
	assert.Contains(t, got.stdout, "web is Failed on bad")
	assert.NotContains(t, got.stdout, "good")
}

func TestStatusWatchPrintsOnlyNews(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	ready, checkedIn := clusterWith("eu", api.ClusterOnline, wire.StateReady), clusterWith("eu", api.ClusterOnline, wire.StateReady)
	checkedIn.LastSeen = time.Now()
	newFakeHub(t).on(api.GetStatus, statusOf(ready), statusOf(ready), statusOf(checkedIn),
		statusOf(clusterWith("eu", api.ClusterOnline, wire.StateFailed)), func() { interrupt() })
	got := invocation{}.run(ctx, "status", "--watch")
	assert.Equal(t, 0, got.code)
	assert.Equal(t, 1, strings.Count(got.stdout, "1/1 releases ready"))
	assert.Equal(t, 1, strings.Count(got.stdout, "0/1 releases ready"))
}

func TestStatusSaysThatAClaimWaits(t *testing.T) {
	for _, line := range []string{"status", "status shop"} {
		claimed := api.Cluster{Name: "shop", State: api.ClusterNotJoined, Claims: []api.Claim{{Cluster: "shop"}}}
		newFakeHub(t).on(api.GetStatus, api.Status{Clusters: []api.ClusterStatus{{Cluster: claimed}}})
		assert.Contains(t, runLine(t, line).stdout, "Waiting for `slipway cluster approve`: shop")
	}
}

func TestACredentialTakesOnlyItsOwnVariables(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.SetCredential, nil)
	t.Setenv("SLIPWAY_TOKEN_FILE", writeFile(t, "token", "the hub's"))
	t.Setenv("SLIPWAY_CREDENTIAL_URL", "https://git.example.com")
	t.Setenv("SLIPWAY_CREDENTIAL_PASSWORD_FILE", writeFile(t, "password", "hunter2"))
	got := runLine(t, "credential set git --username me")
	require.Equal(t, 0, got.code, got.stderr)
	assert.Equal(t, credential.Credential{Name: "git", URL: "https://git.example.com", Username: "me", Password: "hunter2"},
		sent[credential.Credential](h, api.SetCredential))
}

func TestABadVariableIsNamedWithItsFlag(t *testing.T) {
	t.Setenv("SLIPWAY_APPROVE_ALL", "perhaps")
	got := runLine(t, "cluster approve")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "SLIPWAY_APPROVE_ALL is not a valid bool for --all")
}
