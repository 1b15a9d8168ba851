package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/manual"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

//go:generate go test . -run TestMetricsTellOfTheFleet -update

// metricsPort is a program's --metrics-listen.
type metricsPort struct {
	t       *testing.T
	address string
}

func newMetricsPort(t *testing.T) metricsPort {
	t.Helper()
	address, err := port.Reserve(t.Context())
	require.NoError(t, err)
	return metricsPort{t, address}
}

func (p metricsPort) flag() string { return "--metrics-listen=" + p.address }

// get returns the status 0 if nothing answers.
func (p metricsPort) get(url string) (status int, body string) {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, url, nil)
	require.NoError(p.t, err)
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(p.t, err)
	return response.StatusCode, string(data)
}

func (p metricsPort) status(path string) int {
	status, _ := p.get("http://" + p.address + path)
	return status
}

func (p metricsPort) text() string {
	_, body := p.get("http://" + p.address + "/metrics")
	return body
}

// value sums the series of a metric that have these labels. It is -1 if there is none.
func (p metricsPort) value(metric string, labels ...string) float64 {
	total := -1.0
	for _, series := range regexp.MustCompile(`(?m)^`+metric+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(p.text(), -1) {
		if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(series[1], label) }) {
			value, err := strconv.ParseFloat(series[2], 64)
			require.NoError(p.t, err)
			total = max(total, 0) + value
		}
	}
	return total
}

func (p metricsPort) await(fleet *harness.Fleet, want float64, metric string, labels ...string) {
	p.t.Helper()
	fleet.Await(fmt.Sprint(metric, labels, " is ", want), func() bool { return p.value(metric, labels...) == want })
}

func TestMetricsTellOfTheFleet(t *testing.T) {
	t.Parallel()
	hub, agent := newMetricsPort(t), newMetricsPort(t)
	fleet := harness.NewWithOwnHub(t, hub.flag())
	for _, path := range []string{"/healthz", "/readyz"} {
		onTLS, _ := hub.get(fleet.Hub.URL() + path)
		assert.Equal(t, []int{200, 200}, []int{onTLS, hub.status(path)}, path)
	}
	edge := fleet.Add("edge")
	edge.Start(agent.flag())

	good, bad, gated, slow := newStaged(t, fleet, "good"), newStaged(t, fleet, "bad"), newStaged(t, fleet, "gated"), newStaged(t, fleet, "slow")
	good.push(harness.App("good", "correctDrift: {enabled: true}", "helm: {values: {message: MARKER}}"))
	good.deploy(0, "", "--follow", "--polling-interval", "300ms")
	bad.push(saying("bad", "a"), remotes.Files{"bad/templates/broken.yaml": `{{ fail "MARKER" }}`})
	bad.deploy(1, "")
	gated.say("a")
	gated.deploy(3, "waves: [{name: all, approval: true}]")
	slow.push(harness.App("slow", "dependsOn: [{name: missing}]"))
	slow.start("")
	edge.Kubectl("delete", "configmap", "good", "--namespace", harness.Namespace, "--wait=false")

	hub.await(fleet, 1, "slipway_releases", `source="slow"`, `state="Waiting"`)
	fleet.Git.SetDown(true)
	hub.await(fleet, 1, "slipway_source_last_poll_failed", `source="good"`)
	hub.await(fleet, 1, "slipway_releases", `source="good"`, `state="Ready"`)
	hub.await(fleet, 1, "slipway_releases", `source="bad"`, `state="Failed"`)
	hub.await(fleet, 1, "slipway_rollouts", `source="gated"`, `state="AwaitingApproval"`)
	assert.EqualValues(t, 1, hub.value("slipway_source_last_rollout_failed"))
	assert.Positive(t, hub.value("slipway_release_oldest_wait_seconds", `source="slow"`))
	assert.Positive(t, hub.value("slipway_rollout_oldest_age_seconds", `source="gated"`))
	assert.Positive(t, hub.value("slipway_http_requests_total", `code="200"`))
	assert.Positive(t, hub.value("slipway_prune_last_success_timestamp_seconds"))
	assert.EqualValues(t, 1, hub.value("slipway_temporal_up"))

	agent.await(fleet, 1, "slipway_agent_drift_corrections_total")
	assert.EqualValues(t, 1, agent.value("slipway_agent_apply_duration_seconds_count", `result="success"`))
	assert.Positive(t, agent.value("slipway_agent_apply_duration_seconds_count", `result="failure"`))
	assert.EqualValues(t, 1, agent.value("slipway_agent_releases", `state="Failed"`))
	assert.Positive(t, agent.value("slipway_agent_oldest_wait_seconds"))

	served := hub.text() + agent.text()
	assert.NotContains(t, served, "MARKER")
	assert.NotContains(t, served, `"edge"`, "no series is a cluster's own")
	requireAlertsAreServed(t, served)
	manual.KeepTable(t, "metrics.md", "worker", manual.Metrics(t, hub.text()))
	manual.KeepTable(t, "metrics.md", "agent", manual.Metrics(t, agent.text()))

	// A worker that never saw the rollouts end counts each once, though it replays those under way.
	edge.Agent.Kill()
	fleet.Hub.Kill()
	fleet.StartHub()
	hub.await(fleet, 1, "slipway_clusters", `state="Offline"`)
	assert.EqualValues(t, 1, hub.value("slipway_releases", `source="good"`, `state="Pending"`))
	assert.EqualValues(t, 1, hub.value("slipway_rollout_duration_seconds_count", `kind="deploy"`, `state="Succeeded"`))
	rollout := fleet.Rollout("good/1")
	assert.InDelta(t, rollout.Ended.Sub(rollout.Started).Seconds(), hub.value("slipway_rollout_duration_seconds_sum", `kind="deploy"`, `state="Succeeded"`), 0.01)
}

// requireAlertsAreServed checks each metric that an example rule names, with the labels that it matches, groups by or prints.
func requireAlertsAreServed(t *testing.T, served string) {
	t.Helper()
	root, err := local.Root()
	require.NoError(t, err)
	data, err := os.ReadFile(filepath.Join(root, "deploy", "prometheus", "alerts.yaml"))
	require.NoError(t, err)
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(data, &file))
	require.NotEmpty(t, file.Groups)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			labels := regexp.MustCompile(`\w+="\w+"`).FindAllString(rule.Expr, -1)
			for _, used := range regexp.MustCompile(`by \((.*?)\)|\$labels\.(\w+)|(\w+)=~`).FindAllStringSubmatch(rule.Expr+rule.Annotations.Summary, -1) {
				for label := range strings.SplitSeq(used[1]+used[2]+used[3], ", ") {
					if label != "instance" { // Prometheus adds it.
						labels = append(labels, label+`="`)
					}
				}
			}
			metrics := regexp.MustCompile(`slipway_\w+`).FindAllString(rule.Expr, -1)
			require.NotEmpty(t, metrics, rule.Alert)
			for _, metric := range metrics {
				series := strings.Join(regexp.MustCompile(`(?m)^`+metric+`[{ ].*`).FindAllString(served, -1), "\n")
				for _, want := range append(labels, metric) {
					require.Contains(t, series, want, rule.Alert)
				}
			}
		}
	}
}

func TestAnAgentsProbes(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	first, second := newMetricsPort(t), newMetricsPort(t)
	edge := fleet.Add("edge")
	link, down := edge.FaultyLink(), edge.FaultyAPI().Fail(faults.Any, http.StatusServiceUnavailable)
	awaitReadyz := func(p metricsPort, want int, why string) {
		t.Helper()
		fleet.Await(fmt.Sprint("/readyz says ", want, " ", why), func() bool {
			status, body := p.get("http://" + p.address + "/readyz")
			return status == want && strings.Contains(body, why)
		})
		assert.Equal(t, http.StatusOK, p.status("/healthz"))
	}

	link.Cut()
	edge.Agent.Args = append(edge.Agent.Args, first.flag())
	require.NoError(t, edge.Agent.Start())
	awaitReadyz(first, http.StatusServiceUnavailable, "API server")
	down.Lift()
	first.await(fleet, 0, "slipway_agent_hub_connected")
	awaitReadyz(first, http.StatusServiceUnavailable, "not joined")
	link.Heal()
	first.await(fleet, 1, "slipway_agent_hub_connected")
	awaitReadyz(first, http.StatusOK, "")

	link.Cut()
	first.await(fleet, 0, "slipway_agent_hub_connected")
	assert.Equal(t, http.StatusOK, first.status("/readyz"), "a hub that is down is not the agent's fault")

	// As in a rolling update: the old agent stops only once the new one is ready.
	successor := fleet.NewMember(edge.Cluster, "edge", edge.Token)
	successor.Agent.Args = append(successor.Agent.Args, second.flag(), "--hub", "https://"+link.Address)
	require.NoError(t, successor.Agent.Start())
	awaitReadyz(second, http.StatusOK, "")
	assert.EqualValues(t, 0, second.value("slipway_agent_leader"))
	assert.EqualValues(t, -1, second.value("slipway_agent_hub_connected"), "a standby raises no alert")
	require.NoError(t, edge.Agent.Stop())
	fleet.Await("the successor leads", func() bool {
		require.Equal(t, http.StatusOK, second.status("/readyz"))
		return second.value("slipway_agent_leader") == 1
	})
}

func TestAWorkerThatWaitsForItsStoreIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	fleet, probes := harness.New(t), newMetricsPort(t)
	nobody, err := port.Reserve(t.Context())
	require.NoError(t, err)
	worker, err := local.NewWorker(t.Context(), filepath.Dir(fleet.Hub.Path), fleet.Dir, "waiting")
	require.NoError(t, err)
	key := filepath.Join(fleet.Hub.Data, "hub.key")
	worker.Args = append(worker.Args, probes.flag(), "--database", "postgres://slipway@"+nobody+"/slipway", "--temporal", nobody, "--key-file", key)
	t.Cleanup(worker.Kill)
	require.NoError(t, worker.Daemon.Start())
	fleet.Await("it is alive", func() bool {
		require.True(t, worker.Running())
		return probes.status("/healthz") == http.StatusOK
	})
	assert.Equal(t, http.StatusServiceUnavailable, probes.status("/readyz"))
}
