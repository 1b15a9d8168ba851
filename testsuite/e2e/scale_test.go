package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

func workerLog(t *testing.T, w *local.Hub) string {
	t.Helper()
	log, err := os.ReadFile(w.Log)
	require.NoError(t, err)
	return string(log)
}

// runnerOf returns the worker that ran a workflow's latest task.
func runnerOf(t *testing.T, stack *harness.Stack, history harness.History) *local.Hub {
	t.Helper()
	for _, event := range slices.Backward(history) {
		for _, w := range stack.Workers {
			if strings.Contains(event.GetWorkflowTaskStartedEventAttributes().GetIdentity(), fmt.Sprintf("/%d@", w.Process().PID())) {
				return w
			}
		}
	}
	require.FailNow(t, "no worker ran the workflow")
	return nil
}

// This is docker-compose.yaml with no containers: the workers have its settings, and the servers are real.
func TestThreeWorkersOutliveEachFailure(t *testing.T) {
	t.Parallel()
	fleet, stack := harness.NewWithWorkers(t, 3)
	east, west := fleet.Join("east", "ring=canary"), fleet.Join("west")

	t.Run("workers that start together set up once", func(t *testing.T) {
		var logs string
		for _, w := range stack.Workers {
			logs += workerLog(t, w)
			files, err := os.ReadDir(w.Data)
			require.NoError(t, err)
			for _, file := range files {
				assert.Contains(t, []string{"lock", api.ConfigFile}, file.Name())
			}
			stack.Must("probe", "--listen", w.Address)
		}
		assert.Equal(t, 1, strings.Count(logs, "Registered the search attributes"))
		assert.NotContains(t, logs, `"level":"error"`)
	})

	t.Run("a rollout", func(t *testing.T) {
		fleet := fleet.In(t)
		site := newStaged(t, fleet, "site")
		site.push(serving("db", "1"), serving("web", "1", "dependsOn: [{name: db}]"))
		eastDB, eastWeb, westDB := east.Hold(harness.Namespace, "db"), east.Hold(harness.Namespace, "web"), west.Hold(harness.Namespace, "db")
		installed := func(m *harness.Member, app string) {
			fleet.Await(app+" is installed on "+m.Name, func() bool { return m.Deployment(harness.Namespace, app) != nil })
		}
		deploy := fleet.Begin("deploy", site.repo.URL, "--name", "site", "--all", "--rollout", site.file(canaryFirst))

		installed(east, "db")
		killed := runnerOf(t, stack, fleet.History(fleet.RolloutID("site/1"), ""))
		killed.Kill()
		eastDB()

		// The canary gets ready while nothing can be recorded.
		installed(east, "web")
		stack.Postgres.Stop()
		eastWeb()
		fleet.Await("a worker misses PostgreSQL", func() bool {
			return slices.ContainsFunc(stack.Workers, func(w *local.Hub) bool { return strings.Contains(workerLog(t, w), "Cannot claim") })
		})
		require.Empty(t, west.Deployed(harness.Namespace))
		require.NoError(t, stack.Postgres.Start(t.Context()))

		// The last cluster gets ready while there is no Temporal to tell.
		installed(west, "db")
		stack.Temporal.Kill()
		westDB()
		installed(west, "web")
		require.NoError(t, killed.Daemon.Start())
		fleet.Await("the worker says what it waits for", func() bool { return strings.Contains(workerLog(t, killed), "Waiting for Temporal") })
		require.NoError(t, stack.Temporal.Start(t.Context()))
		require.NoError(t, killed.WaitReady(t.Context()))

		result := deploy()
		require.Zero(t, result.Code, result)
		rollout := fleet.Rollout("site/1")
		assert.Equal(t, api.RolloutSucceeded, rollout.State)
		assert.Empty(t, rollout.Offline, result)
		assert.Equal(t, "http://127.0.0.1:8233/namespaces/slipway/workflows/rollout%2F"+fleet.Workspace+"%2Fsite%2F1", rollout.URL)
		for _, m := range []*harness.Member{east, west} {
			assert.Equal(t, map[string]int{"db": 1, "web": 1}, m.Deployed(harness.Namespace), m.Name)
			assert.Equal(t, "1", m.Message("web"), m.Name)
		}
		temporal := fleet.Temporal()
		fleet.Await("Temporal finds the rollout by its attributes", func() bool {
			found, err := temporal.CountWorkflowExecutions(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{
				Namespace: harness.TemporalNamespace, Query: "SlipwaySource = 'site' AND SlipwayState = 'Succeeded'",
			})
			return err == nil && found.GetCount() >= 1
		})
	})

	t.Run("no worker needs another", func(t *testing.T) {
		fleet, a, b, c := fleet.In(t), stack.Workers[0], stack.Workers[1], stack.Workers[2]
		require.NoError(t, east.Agent.Stop())
		east.Agent.Args = append(east.Agent.Args, "--hub", c.URL())
		east.Rejoin(east.Token)

		// The worker that took an upload is gone, with its folder, before the cluster gets it.
		throughA := stack.Through(a).In(t)
		gated := fleet.Documents("waves: [{name: all, approval: true}]")
		result := throughA.Run("deploy", fleet.Folder(saying("upload", "from a")), "--name", "upload", "--cluster", "east", "--rollout", gated)
		require.Equal(t, 3, result.Code, result)
		require.NoError(t, a.Stop())
		require.NoError(t, os.RemoveAll(a.Data))
		throughB := stack.Through(b).In(t)
		throughB.Must("rollout", "approve", "upload/1")
		east.AwaitAppMessage("upload", "from a")

		// One worker asks for a diff, and another takes the agent's answer.
		plan := throughB.Must("plan", fleet.Folder(saying("upload", "a preview")), "--name", "upload", "--cluster", "east", "--diff")
		assert.Contains(t, plan.Stdout, "a preview")

		repo := fleet.Repo("hooked", saying("hooked", "first"))
		fleet.StoreCredential("hooks", credential.Credential{URL: fleet.Git.URL, Webhook: credential.Webhook{Any: "a secret"}})
		fleet.Must("apply", "-f", fleet.Documents(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: hooked}, "+
			"spec: {repo: %q, branch: main, disablePolling: true, targets: [{clusterName: east}]}}", repo.URL)))
		east.AwaitAppMessage("hooked", "first")
		repo.Commit("Change it", saying("hooked", "second"))
		require.Equal(t, http.StatusOK, sendWebhook(t, throughB, gitHosts[0].header, fmt.Sprintf(gitHosts[0].body, repo.URL), "a secret"))
		east.AwaitAppMessage("hooked", "second")
		fleet.Await("Helm has finished", func() bool { return east.Deployed(harness.Namespace)["hooked"] != 0 })
		assert.Equal(t, map[string]int{"db": 1, "web": 1, "upload": 1, "hooked": 2}, east.Deployed(harness.Namespace))
	})
}

func TestTheComposeFileIsSafeToScale(t *testing.T) {
	t.Parallel()
	services, err := local.Compose(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, services)
	for name, s := range services {
		if name != "worker" {
			assert.Regexp(t, `:\d+\.\d+`, s.Image, "%s has a pinned image", name)
		}
		assert.Equal(t, s.Restart != "", len(s.Healthcheck.Test) > 0, "%s has a health check if it keeps running", name)
		for _, port := range s.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}

	worker := services["worker"]
	assert.Empty(t, worker.Ports, "replicas cannot share a port")
	assert.Empty(t, worker.ContainerName, "or a name")
	assert.Equal(t, services["key"].Volumes[0].Source, worker.Volumes[0].Source)
	assert.Empty(t, worker.Volumes[1].Source, "each has a data folder of its own")
	ui := services["temporal-ui"].Ports[0]
	assert.Equal(t, "http://"+ui.HostIP+":"+ui.Published, worker.Environment["SLIPWAY_TEMPORAL_UI"])

	root, err := local.Root()
	require.NoError(t, err)
	dockerfile, err := os.ReadFile(filepath.Join(root, "Dockerfile"))
	require.NoError(t, err)
	assert.Contains(t, string(dockerfile), " AS "+worker.Build.Target+"\n")
	assert.Contains(t, string(dockerfile), fmt.Sprintf("ENTRYPOINT [%q]", worker.Healthcheck.Test[1]))
}
