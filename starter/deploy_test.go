package starter

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const deployShop = "deploy https://git.example.com/acme/shop.git --all"

func shopRollout(number int, state api.RolloutState, edits ...func(*api.Rollout)) api.Rollout {
	r := api.Rollout{Source: "shop", Number: number, Kind: api.KindDeploy, State: state}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func TestDeploySendsExactlyItsArguments(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.DeploySource, shopRollout(7, api.RolloutPending))
	t.Setenv("SLIPWAY_PATH", "apps/*\ninfra")
	t.Setenv("SLIPWAY_CLUSTER", "outranked-by-all")
	got := runLine(t, deployShop+" -w team --ref v1 --follow --polling-interval 1m --correct-drift --adopt --replace --detach --rollout",
		writeFile(t, "rollout.yaml", "onFailure: undo"))

	assert.Equal(t, ending{stdout: "shop/7\n", stderr: "Watch it with: slipway rollout watch shop/7 --workspace team\n"}, got)
	assert.Equal(t, "/api/v1/workspaces/team/sources/shop/deploy", h.asked(api.DeploySource)[0].url)
	assert.Equal(t, api.Deploy{Replace: true, Spec: source.Spec{
		Repo: "https://git.example.com/acme/shop.git", Revision: "v1", Paths: []string{"apps/*", "infra"},
		Targets: []target.Target{{Criteria: target.All()}}, CorrectDrift: &source.CorrectDrift{Enabled: true}, Adopt: true,
		Follow: true, PollingInterval: duration.Duration(time.Minute), Rollout: source.Rollout{OnFailure: source.Undo},
	}}, sent[api.Deploy](h, api.DeploySource))
}

func TestDeployTargetsClustersByName(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.DeploySource, shopRollout(1, api.RolloutPending))
	runLine(t, "deploy https://git.example.com/shop --cluster a --cluster b --detach")
	assert.Equal(t, []target.Target{{Criteria: target.Criteria{ClusterName: "a"}}, {Criteria: target.Criteria{ClusterName: "b"}}},
		sent[api.Deploy](h, api.DeploySource).Spec.Targets)
}

func TestDeployUploadsAFolder(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.UploadFolder, api.Upload{Digest: "abc"})
	h.on(api.DeploySource, shopRollout(1, api.RolloutPending))
	got := runLine(t, "deploy --all --detach", filepath.Dir(writeFile(t, "My Shop/fleet.yaml", "name: web")))

	require.Equal(t, 0, got.code, got.stderr)
	uploaded, err := tree.OpenArchive(h.asked(api.UploadFolder)[0].body)
	require.NoError(t, err)
	data, err := fs.ReadFile(uploaded, "fleet.yaml")
	require.NoError(t, err)
	assert.Equal(t, "name: web", string(data))
	assert.EqualValues(t, "abc", sent[api.Deploy](h, api.DeploySource).Spec.Upload)
	assert.Contains(t, h.asked(api.DeploySource)[0].url, "/sources/my-shop/")
}

func TestDefaultName(t *testing.T) {
	for location, want := range map[string]string{
		"https://github.com/acme/Shop.git/": "shop",
		"git@github.com:fleet_examples.git": "fleet-examples",
		"ssh://git@host:2222/a/b":           "b",
		".":                                 "starter",
	} {
		got, err := defaultName(location)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := defaultName("https://git.example.com")
	assert.ErrorContains(t, err, "give --name")
}

func TestSelectorsMeanWhatTheyDoToKubectl(t *testing.T) {
	labels := map[string]string{"env": "prod", "ring": "a"}
	for text, want := range map[string]bool{
		"env=prod": true, "env!=prod": false, "region!=eu": true, "ring in (a,b),env": true, "!env": false, "env=dev,env=prod": false,
	} {
		selector, err := parseSelector(text)
		require.NoError(t, err)
		require.NoError(t, target.Criteria{ClusterSelector: selector}.Validate())
		assert.Equal(t, want, target.Selects(selector, labels), text)
	}
	_, err := parseSelector(" ")
	assert.Error(t, err, "a blank selector would match every cluster")
}

func TestWaitingForARollout(t *testing.T) {
	running := shopRollout(7, api.RolloutRunning, func(r *api.Rollout) {
		r.Step, r.URL = "wave canary", "http://ui/7"
		r.Problems = []problem.Problem{{Severity: problem.Warning, Message: "unknown key"}}
	})
	offline := shopRollout(7, api.RolloutSucceeded, func(r *api.Rollout) { r.Offline = []string{"edge"} })
	broken := func(r *api.Rollout) {
		r.Causes = []api.Cause{{Failed: true, Bundle: "web", Reason: wire.ReasonUnhealthy, Message: "no image", Clusters: []string{"a", "b"}}}
	}
	ready := func(r *api.Rollout) {
		r.Waves = []api.Wave{{Name: "all", Clusters: map[api.Outcome]int{api.OutcomeReady: 1}}}
	}
	tests := []struct {
		name, flags string
		answers     []any
		code        int
		stdout      string
		// stderr has each of these exactly once.
		stderr []string
	}{
		{name: "succeeds", answers: []any{running, running, running, shopRollout(7, api.RolloutSucceeded)},
			stdout: "shop/7 succeeded\n", stderr: []string{"http://ui/7", "warning: unknown key", "shop/7 is running: wave canary"}},
		{name: "is ready before it ends", answers: []any{shopRollout(7, api.RolloutRunning, ready), shopRollout(7, api.RolloutSucceeded, ready)},
			stdout: "shop/7 succeeded\n", stderr: []string{"1/1 ready"}},
		{name: "outlasts a restart", answers: []any{running, dropped{}, refusal(503, "starting"), shopRollout(7, api.RolloutSucceeded)},
			stdout: "shop/7 succeeded\n", stderr: []string{"Still trying"}},
		{name: "fails", answers: []any{shopRollout(7, api.RolloutFailed, broken)},
			code: 1, stdout: "shop/7 failed\n", stderr: []string{"web failed on a, b: Unhealthy\n    no image", "slipway rollout retry shop/7\n"}},
		{name: "follows its undo", answers: []any{
			shopRollout(7, api.RolloutFailed, broken, func(r *api.Rollout) { r.UndoneBy = 8 }),
			shopRollout(8, api.RolloutRunning), shopRollout(8, api.RolloutSucceeded, func(r *api.Rollout) { r.Kind, r.Of = api.KindUndo, 7 }),
		}, code: 1, stdout: "shop/7 failed\nshop/8 (the undo of shop/7) succeeded\n"},
		{name: "bad input", answers: []any{shopRollout(7, api.RolloutFailed, func(r *api.Rollout) {
			r.BadInput, r.Problems = true, []problem.Problem{{Severity: problem.Error, Message: "no such ref"}}
		})}, code: 2, stdout: "shop/7 failed\n", stderr: []string{"error: no such ref"}},
		{name: "needs approval", flags: "-w team", answers: []any{shopRollout(7, api.RolloutAwaitingApproval)},
			code: 3, stdout: "shop/7 is waiting for approval\n", stderr: []string{"slipway rollout approve shop/7 --workspace team\n"}},
		{name: "superseded", answers: []any{shopRollout(7, api.RolloutSuperseded)}, code: 1, stdout: "shop/7 was superseded\n"},
		{name: "aborted", answers: []any{shopRollout(7, api.RolloutAborted, func(r *api.Rollout) { r.Step = "aborted by admin" })},
			code: 1, stdout: "shop/7 was aborted by admin\n"},
		{name: "offline", answers: []any{offline}, stdout: "shop/7 succeeded\n", stderr: []string{"edge"}},
		{name: "offline and required", flags: "--require-all", answers: []any{offline},
			code: 1, stdout: "shop/7 succeeded\n", stderr: []string{"1 cluster missed the rollout: edge"}},
		{name: "times out", flags: "--timeout 50ms", answers: []any{running},
			code: 1, stdout: "shop/7 is running: wave canary\n", stderr: []string{"Timed out after 50ms. The rollout goes on."}},
		{name: "is refused", answers: []any{refusal(http.StatusForbidden, "not yours")}, code: 1, stderr: []string{"error: not yours"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			h := newFakeHub(t)
			h.on(api.DeploySource, running)
			h.on(api.GetRollout, tt.answers...)
			got := runLine(t, deployShop+" "+tt.flags)
			assert.Equal(t, tt.code, got.code, got.stderr)
			assert.Equal(t, tt.stdout, got.stdout)
			for _, want := range tt.stderr {
				assert.Equal(t, 1, strings.Count(got.stderr, want), "%q in:\n%s", want, got.stderr)
			}
		})
	}
}

func TestInterruptDetaches(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	h := newFakeHub(t)
	h.on(api.GetRollout, shopRollout(7, api.RolloutRunning), func() { interrupt() })
	got := invocation{}.run(ctx, "rollout", "watch", "shop/7")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "Detached. The rollout goes on.\nWatch it with: slipway rollout watch shop/7\n")
}

func TestJSONIsAloneOnStdout(t *testing.T) {
	h := newFakeHub(t)
	failed := shopRollout(7, api.RolloutFailed, func(r *api.Rollout) { r.UndoneBy = 8 })
	h.on(api.DeploySource, shopRollout(7, api.RolloutPending))
	h.on(api.GetRollout, failed, shopRollout(8, api.RolloutSucceeded), failed)
	got := runLine(t, deployShop+" -o json")
	var printed api.Rollout
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &printed))
	assert.Equal(t, failed, printed)
	assert.Equal(t, 1, got.code)
}

func TestWatchingForACommit(t *testing.T) {
	const line = "rollout watch shop --commit abc"
	none := refusal(http.StatusNotFound, "none yet")
	start := func(t *testing.T, found ...any) *fakeHub {
		t.Helper()
		h := newFakeHub(t)
		h.on(api.ListSources, []api.Source{{Name: "shop"}})
		h.on(api.FindRollout, found...)
		return h
	}
	t.Run("moves on when superseded", func(t *testing.T) {
		h := start(t, none, shopRollout(7, api.RolloutRunning), shopRollout(7, api.RolloutSuperseded), shopRollout(9, api.RolloutRunning))
		h.on(api.GetRollout, shopRollout(7, api.RolloutSuperseded), shopRollout(9, api.RolloutSucceeded))
		got := runLine(t, line)
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Equal(t, "shop/9 succeeded\n", got.stdout)
		assert.Contains(t, h.asked(api.FindRollout)[0].url, "?commit=abc")
	})
	t.Run("times out", func(t *testing.T) {
		start(t, none)
		got := runLine(t, line+" --timeout 50ms")
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, "No rollout of shop with commit abc")
	})
}

func TestAPlanThatFailsSaysWhyOnStderr(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.PlanSource, api.Plan{Groups: []api.PlanGroup{{
		Clusters: []string{"eu-1"},
		Releases: []api.PlanRelease{{Bundle: "web", Action: "upgrade", Error: "parse error at (web/templates/app.yaml:11)"}},
	}}})
	got := runLine(t, "plan shop -o markdown")

	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stdout, "parse error")
	assert.Equal(t, "error: cannot plan web on eu-1: parse error at (web/templates/app.yaml:11)\n", got.stderr)
}

func TestPlan(t *testing.T) {
	same, changed := api.Plan{Changes: api.Changes{Unchanged: 1}}, api.Plan{Changes: api.Changes{Remove: 1}}
	broken := api.Plan{Groups: []api.PlanGroup{{Releases: []api.PlanRelease{{Action: "broken", Error: "no chart"}}}}}
	for _, tt := range []struct {
		answer          any
		plain, withFlag int
	}{{same, 0, 0}, {changed, 0, 1}, {broken, 2, 2}, {dropped{}, 1, 2}} {
		h := newFakeHub(t)
		h.on(api.PlanSource, tt.answer)
		assert.Equal(t, tt.plain, runLine(t, "plan https://git.example.com/shop --all").code, tt.answer)
		assert.Equal(t, "https://git.example.com/shop", sent[api.Preview](h, api.PlanSource).Spec.Repo)
		assert.Equal(t, tt.withFlag, runLine(t, "plan --name shop --ref pr --diff --exit-code").code, tt.answer)
		assert.Equal(t, api.Preview{Ref: "pr", Diff: true}, sent[api.Preview](h, api.PlanSource))
	}
}
