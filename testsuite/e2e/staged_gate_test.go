package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// canaryWith is canaryFirst with more fields in the canary's wave.
func canaryWith(fields string) string {
	return "waves: [{name: canary, clusterName: canary, " + fields + "}, {name: production}]\n"
}

func TestStagedGates(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, east, west := fleet.Join("canary", "ring=canary"), fleet.Join("east"), fleet.Join("west")
	all := []*harness.Member{canary, east, west}

	t.Run("an approval is recorded, and is of one rollout", func(t *testing.T) {
		s := newStaged(t, fleet, "approved")
		s.say("one")
		older := s.deploy(3, approvedProduction)
		assert.Equal(t, []string{"one", "", ""}, messagesOf(s.name, all...))
		s.say("two")
		newer := s.deploy(3, approvedProduction)
		assert.Equal(t, api.RolloutSuperseded, s.Rollout(older).State)

		for _, name := range []string{older, s.name} {
			assert.NotZero(t, s.Run("rollout", "approve", name).Code, name)
		}
		assert.Equal(t, api.RolloutAwaitingApproval, s.Rollout(newer).State)
		assert.Equal(t, []string{"two", "", ""}, messagesOf(s.name, all...), "the newer commit starts from the first wave")

		asked := time.Now()
		s.Must("rollout", "approve", newer, "--reason", "the canary looks well")
		approvals := s.watch(0, newer).Approvals
		assert.Equal(t, []string{"two", "two", "two"}, messagesOf(s.name, all...))
		require.Len(t, approvals, 1)
		assert.Equal(t, "admin", approvals[0].By)
		assert.Equal(t, "wave production", approvals[0].Gate)
		assert.Equal(t, "the canary looks well", approvals[0].Reason)
		assert.WithinRange(t, approvals[0].At, asked.Add(-time.Second), time.Now())
		assert.Equal(t, "wave-production", approvals[0].GateID)
	})

	t.Run("a release that turns unhealthy fails the soak", func(t *testing.T) {
		s := newStaged(t, fleet, "soaked")
		s.push(serving(s.name, "one"))
		rollout := s.start(canaryWith("soak: 1h"))
		s.awaitStep(rollout, "soaking wave canary")

		mend := canary.Break(harness.Namespace, s.name)
		failed := s.watch(1, rollout)
		mend()

		require.Len(t, failed.Causes, 1)
		assert.Equal(t, wire.ReasonUnhealthy, failed.Causes[0].Reason)
		assert.Zero(t, failed.UndoneBy, "the default is to halt")
		assert.Equal(t, []string{"one", "", ""}, messagesOf(s.name, all...))

		retry := s.exits(0, "rollout", "retry", rollout, "--detach").Name()
		s.awaitStep(retry, "soaking wave canary")
		s.Must("rollout", "approve", retry, "--override", "soak", "--reason", "it was the node")
		s.watch(0, retry)
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf(s.name, all...))
	})

	t.Run("checks", func(t *testing.T) {
		monitoring := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/api/v1/query" {
				if r.URL.Path != "/up/canary" {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return
			}
			samples := map[string]string{`low{cluster="canary"}`: `{"value":[0,"0.001"]}`, `high{cluster="canary"}`: `{"value":[0,"0.5"]}`}
			fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, samples[r.FormValue("query")])
		}))
		defer monitoring.Close()
		query := func(metric string) string {
			return fmt.Sprintf(`{prometheus: {url: %q, query: '%s{cluster="${ .ClusterName }"}', max: 0.01}}`, monitoring.URL, metric)
		}
		call := func(path string) string {
			return fmt.Sprintf(`{http: {url: "%s/%s/${ .ClusterName }"}}`, monitoring.URL, path)
		}
		s := newStaged(t, fleet, "checked")
		s.say("one")

		for check, want := range map[string]string{query("high"): "0.5 is above the maximum", query("absent"): "no data", call("down"): "HTTP 503"} {
			result := s.Run(s.args(canaryWith("checks: [" + check + "]"))...)
			assert.Equal(t, 1, result.Code, result.String())
			assert.Contains(t, result.Output(), want)
		}
		assert.Equal(t, []string{"one", "", ""}, messagesOf(s.name, all...))
		s.deploy(0, canaryWith("checks: ["+query("low")+", "+call("up")+"]"))
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf(s.name, all...))
	})

	t.Run("maxConcurrent and maxFailed", func(t *testing.T) {
		s := newStaged(t, fleet, "limited")
		s.push(serving(s.name, "one", brokenOn("canary")))
		s.deploy(1, "waves: [{name: all, maxConcurrent: 40%}]")
		assert.Equal(t, []string{"bad", "", ""}, messagesOf(s.name, all...), "no cluster is started on once too many have failed")

		rollout := s.deploy(0, "waves: [{name: all, maxConcurrent: 40%, maxFailed: 1}]")
		assert.Equal(t, []string{"bad", "one", "one"}, messagesOf(s.name, all...))
		s.requireOneAtATime(rollout, "canary", "east", "west")
	})

	t.Run("Fleet's rolloutStrategy gives the waves", func(t *testing.T) {
		const strategy = "rolloutStrategy: {maxUnavailable: 1, partitions: [{name: first, clusterName: west}, {name: second, clusterName: east}]}"
		s := newStaged(t, fleet, "partitioned")
		s.push(serving(s.name, "one", strategy))
		rollout := s.deploy(0, "")
		assert.Equal(t, []string{"first", "second", "rest"}, waveNames(s.Rollout(rollout)))
		s.requireOneAtATime(rollout, "west", "east", "canary")

		s.push(serving(s.name, "two", strategy, brokenOn("west")))
		s.deploy(1, "")
		assert.Equal(t, []string{"one", "one", "bad"}, messagesOf(s.name, all...))
	})

	t.Run("a block that is wrong is refused", func(t *testing.T) {
		s := newStaged(t, fleet, "refused")
		s.say("one")
		for block, want := range map[string]string{
			canaryWith("sok: 10m"):         "sok",
			canaryWith("maxFailed: a few"): "maxFailed",
			"onFailure: retreat":           "onFailure",
			"windows: [{from: '09:00', to: '17:00', timeZone: Mars/Olympus}]": "Mars/Olympus",
			"waves: [{name: canary, clusterName: misspelt}, {name: others}]":  "the wave canary has 0 clusters",
		} {
			result := s.Run(s.args(block)...)
			assert.Equal(t, 2, result.Code, result.String())
			assert.Contains(t, result.Output(), want)
		}
		assert.Equal(t, []string{"", "", ""}, messagesOf(s.name, all...))
	})
}

func TestStagedSoakAndApprovalOutliveTheWorker(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	canary, prod := fleet.Join("canary"), fleet.Join("prod")
	s := newStaged(t, fleet, "web")
	s.say("one")
	restart := func() {
		fleet.Hub.Kill()
		fleet.StartHub()
	}
	rollout := s.start("waves: [{name: canary, clusterName: canary, soak: 12s}, {name: production, approval: true}]")
	_, end, _ := strings.Cut(s.awaitStep(rollout, "soaking wave canary until ").Step, " until ")
	until, err := time.Parse(time.RFC3339, end)
	require.NoError(t, err)

	restart()
	s.watch(3, rollout)
	assert.False(t, time.Now().Before(until), "the soak was cut short")

	restart()
	assert.Equal(t, api.RolloutAwaitingApproval, s.Rollout(rollout).State)
	assert.Empty(t, prod.Message("web"))
	s.Must("rollout", "approve", rollout)

	restart()
	done := s.watch(0, rollout)
	assert.Len(t, done.Approvals, 1)
	assert.Empty(t, done.Offline)
	for _, m := range []*harness.Member{canary, prod} {
		assert.Equal(t, map[string]int{"web": 1}, m.Deployed(harness.Namespace), m.Name)
	}
	soaks := 0
	for _, event := range s.History(s.RolloutID(rollout), "") {
		if strings.Contains(string(event.GetUserMetadata().GetSummary().GetData()), "Soak wave") {
			soaks++
		}
	}
	assert.Equal(t, 1, soaks, "the soak began again")
}

func TestStagedCatchUpsRespectGates(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	gated, paused, plain := newStaged(t, fleet, "gated"), newStaged(t, fleet, "paused"), newStaged(t, fleet, "plain")
	gated.say("one")
	gated.deploy(0, canaryFirst)
	gated.say("two")
	waiting := gated.deploy(3, approvedProduction)
	paused.say("one")
	held := paused.deploy(3, approvedProduction)
	fleet.Must("rollout", "pause", held)

	// Each newcomer gets the last revision that passed its wave, while the rollout waits.
	late := fleet.Join("late")
	gated.awaitMessage(late, "one")
	fleet.Must("cluster", "label", "late", "ring=canary", "--yes")
	gated.awaitMessage(late, "two")
	assert.Equal(t, api.RolloutAwaitingApproval, fleet.Rollout(waiting).State)
	assert.Equal(t, "one", prod.Message("gated"))
	assert.Len(t, harness.JSON[[]api.Rollout](fleet, "rollout", "list", "paused"), 1, "a paused rollout's revision spreads no further")
	fleet.Must("rollout", "resume", held)
	paused.awaitMessage(late, "one")
	fleet.Must("cluster", "label", "late", "ring-", "--yes")

	require.NoError(t, canary.Agent.Stop())
	fleet.AwaitState("canary", api.ClusterOffline)
	gated.say("three")
	unproven := fleet.Rollout(gated.deploy(1, canaryFirst))
	assert.Contains(t, unproven.Step, "1 offline, and minReady is 1")
	assert.Equal(t, "one", prod.Message("gated"))

	plain.say("one")
	result := fleet.Must(plain.args("", "-o", "json")...)
	assert.Contains(t, result.Stderr, "Offline, to catch up when back: canary")
	first := printedJSON[api.Rollout](t, result).Name()
	result = fleet.Run("rollout", "watch", first, "--require-all")
	assert.Equal(t, 1, result.Code, result.String())
	assert.Contains(t, result.Stderr, "missed the rollout: canary")
	strict := newStaged(t, fleet, "strict")
	strict.say("one")
	assert.Equal(t, api.RolloutSucceeded, fleet.Rollout(strict.deploy(1, "", "--require-all")).State)

	canary.Start()
	plain.awaitMessage(canary, "one")
	assert.Equal(t, "two", canary.Message("gated"), "a revision that passed no gate is not caught up to")

	// An undo also takes back what a catch-up spread. What has passed its gate goes only within the source's limits.
	undo := plain.exits(3, "rollout", "undo", first)
	assert.Equal(t, []string{"one", "one", "one"}, messagesOf("plain", canary, prod, late))
	plain.approve(undo)
	assert.Equal(t, []string{"", "", ""}, messagesOf("plain", canary, prod, late))
}
