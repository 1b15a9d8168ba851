package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

var (
	recordAs      = flag.String("record", "", "first record workflow histories and a data folder under this name, such as v1.2.0")
	recordReplace = flag.Bool("record.replace", false, "let -record replace a recording, which is right only for one that was never released")
)

const (
	recordedHistories = "../../workflows/testdata/histories"
	recordedWorkspace = "default"
)

// recordVersion records what later versions must still read: histories for the
// tests of package workflows, and a folder for TestEveryRecordedDataFolderOpensWhole.
//
//	go test ./testsuite/e2e -run TestEveryRecordedDataFolder -record v1.2.0
func recordVersion(t *testing.T) {
	require.Regexp(t, `^\w[\w.-]*$`, *recordAs)
	folder, archive := filepath.Join(recordedHistories, *recordAs), filepath.Join(recordedData, *recordAs+".zip")
	if !*recordReplace {
		require.NoDirExists(t, folder, "choose another name, or pass -record.replace")
		require.NoFileExists(t, archive, "choose another name, or pass -record.replace")
	}

	shop := anonymousHub(t)
	members := recordShop(t, shop)
	histories := historiesOf(t, shop, "shop")
	for _, m := range members {
		require.NoError(t, m.Agent.Stop())
	}
	require.NoError(t, shop.Hub.Stop())
	data := zipData(t, shop.Hub.Data)

	rare := anonymousHub(t)
	recordRarities(t, rare)
	maps.Copy(histories, historiesOf(t, rare, "rare"))

	require.NoError(t, os.RemoveAll(folder))
	require.NoError(t, os.MkdirAll(folder, 0o755))
	for name, history := range histories {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name+".json.gz"), history, 0o644))
	}
	require.NoError(t, os.MkdirAll(recordedData, 0o755))
	require.NoError(t, os.WriteFile(archive, data, 0o644))
}

// anonymousHub runs a worker with a host name and a path that say nothing of this
// machine, since Temporal records both. It needs Linux's unshare.
func anonymousHub(t *testing.T) *harness.Fleet {
	fleet := harness.NewWithOwnHub(t)
	fleet.Workspace = recordedWorkspace
	fleet.Hub.Kill()
	require.NoError(t, os.RemoveAll(fleet.Hub.Data))
	require.NoError(t, os.Mkdir(fleet.Hub.Data, 0o700))
	script := `hostname hub && mount --bind "$0" /mnt && exec "$@" --data /mnt`
	fleet.Hub.Args = append([]string{"--user", "--map-root-user", "--uts", "--mount", "sh", "-c", script, fleet.Hub.Data, fleet.Hub.Path}, fleet.Hub.Args...)
	fleet.Hub.Path = "unshare"
	fleet.StartHub()
	return fleet
}

// recordShop leaves a hub as useRecordedHub expects it. Later versions may add to it, but take nothing away.
func recordShop(t *testing.T, fleet *harness.Fleet) []*harness.Member {
	members := []*harness.Member{fleet.Join("canary", "ring=canary"), fleet.Join("store", "ring=production")}
	server := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	fleet.Must("credential", "set", "hooks", "--signing-key-file", fleet.Documents("a made-up secret"))
	fleet.Must("token", "create", "pipeline", "--role", "deployer", "--ttl", "never")
	fleet.Must("token", "create", "stores", "--role", "enrol", "--label", "ring=production", "--ttl", "never")
	s := newStaged(t, fleet, "shop")
	policy := fmt.Sprintf(`
waves:
  - {name: canary, clusterName: canary, soak: 1s, checks: [{http: {url: %q}}]}
  - {name: production, approval: true}
onFailure: undo
notify: [{webhook: {url: %[1]q, credential: hooks}, events: [failed]}]`, server.URL)

	s.push(saying("shop", "first"), saying("retired", "first"))
	s.deploy(0, "")
	s.push(serving("shop", "bad", brokenOn("canary")))
	failed := s.deploy(1, policy)
	s.awaitEnd(s.numbered(s.Rollout(failed).UndoneBy))

	s.say("settled")
	s.repo.Delete("Retire a bundle", "retired")
	s.Must("plan", s.repo.URL, "--name", "shop", "--all", "--diff")
	settled := s.deploy(3, policy)
	s.Must("rollout", "approve", settled, "--reason", "the canary looks well")
	s.awaitEnd(settled)

	s.say("waiting")
	s.deploy(3, policy)
	return members
}

// recordRarities takes the workflows' other paths, on a hub whose data is not kept.
func recordRarities(t *testing.T, fleet *harness.Fleet) {
	edge := fleet.Add("edge")
	installAsFleet(t, fleet, edge, "site", "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {message: old}}")
	edge.Start()
	s := newStaged(t, fleet, "site")
	s.say("adopted")
	adopting := s.deploy(3, "")
	s.Must("rollout", "approve", adopting)
	s.awaitEnd(adopting)

	s.say("superseded")
	s.deploy(3, approvedByAPerson)
	s.say("aborted")
	aborted := s.deploy(3, approvedByAPerson)
	for _, verb := range []string{"pause", "resume", "abort"} {
		s.Must("rollout", verb, aborted)
	}
	s.awaitEnd(aborted)

	day := func(offset int) string { return time.Now().AddDate(0, 0, offset).Format(time.DateOnly) }
	s.say("hotfix")
	frozen := s.start(fmt.Sprintf("{waves: [{name: all, soak: 1h}], freezes: [{from: %q, to: %q}]}", day(-2), day(2)))
	s.awaitStep(frozen, "waiting for its window")
	s.Must("rollout", "approve", frozen, "--override", "window", "--reason", "a hotfix")
	s.awaitStep(frozen, "soaking")
	s.Must("rollout", "approve", frozen, "--override", "soak", "--reason", "a hotfix")
	s.watch(0, frozen)

	require.NoError(t, edge.Agent.Stop())
	s.say("caught up")
	s.awaitEnd(s.start(""))
	edge.Start()
	s.awaitMessage(edge, "caught up")

	// A change of the cluster's values is a rollout of its own, which a person undoes.
	s.Must("apply", "-f", fleet.Documents(fleetCluster("edge", "", "size: small")))
	s.say("${ .ClusterValues.size }")
	s.deploy(0, "")
	s.Must("apply", "-f", fleet.Documents(fleetCluster("edge", "", "size: large")))
	s.awaitMessage(edge, "large")
	inputs := s.awaitEnd(s.ListedSource("site").Latest.Name())
	require.Equal(t, api.KindInputs, inputs.Kind)
	s.Must("rollout", "undo", inputs.Name())
	require.Equal(t, "small", edge.Message("site"))
	s.Must("source", "remove", "site", "--uninstall")

	// Clusters that never join make a rollout large enough for batches.
	var clusters []string
	for i := range 250 {
		clusters = append(clusters, fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: absent-%03d}}", i))
	}
	s.Must("apply", "-f", fleet.Documents(clusters...))
	large := newStaged(t, fleet, "large")
	large.say("in batches")
	large.deploy(0, "")
}

// historiesOf returns every run's history, compressed, once only approvals keep any open.
func historiesOf(t *testing.T, fleet *harness.Fleet, prefix string) map[string][]byte {
	var runs []*workflowpb.WorkflowExecutionInfo
	fleet.Await("the hub is at rest", func() bool {
		before, open, want := len(runs), 0, 0
		for _, r := range harness.JSON[[]api.Rollout](fleet, "rollout", "list") {
			if r.State == api.RolloutAwaitingApproval {
				want += 2 // Its own workflow, and its source's.
			}
		}
		runs = fleet.Workflows()
		for _, run := range runs {
			if run.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
				open++
			}
		}
		return open == want && len(runs) == before
	})
	slices.SortFunc(runs, func(a, b *workflowpb.WorkflowExecutionInfo) int {
		return a.GetStartTime().AsTime().Compare(b.GetStartTime().AsTime())
	})
	histories := map[string][]byte{}
	for i, run := range runs {
		events := fleet.History(run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId())
		text, err := temporalproto.CustomJSONMarshalOptions{Indent: " "}.Marshal(&historypb.History{Events: events})
		require.NoError(t, err)
		requireAnonymous(t, text)
		var compressed bytes.Buffer
		w := gzip.NewWriter(&compressed)
		_, err = w.Write(text)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		histories[fmt.Sprintf("%s-%02d-%s", prefix, i+1, strings.ToLower(run.GetType().GetName()))] = compressed.Bytes()
	}
	return histories
}

// zipData packs the folder of a worker that has stopped.
func zipData(t *testing.T, data string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range []string{"admin.yaml", "hub.key", "slipway.db", "temporal.db"} {
		path := filepath.Join(data, name)
		if filepath.Ext(name) == ".db" {
			querySQLite(t, path, "VACUUM") // Closing it then empties the log into the file.
			require.NoFileExists(t, path+"-wal")
		}
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		requireAnonymous(t, content)
		file, err := w.Create(name)
		require.NoError(t, err)
		_, err = file.Write(content)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.Less(t, archive.Len(), 500<<10)
	return archive.Bytes()
}

func requireAnonymous(t *testing.T, content []byte) {
	t.Helper()
	root, err := local.Root()
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	for _, text := range []string{root, os.TempDir() + "/", "@" + host + "@"} {
		require.False(t, bytes.Contains(content, []byte(text)), "the recording holds %q", text)
	}
}
