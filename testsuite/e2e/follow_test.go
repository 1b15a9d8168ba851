package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// followed is a source that polls a repository's main branch, and goes to every cluster.
type followed struct {
	*harness.Fleet

	t    *testing.T
	name string
	repo *remotes.Repo
	// file holds the Source.
	file string
}

// startFollowing applies the source, and does not wait for it. Spec has further fields, each with a comma after it.
func startFollowing(t *testing.T, fleet *harness.Fleet, name, spec string, files ...remotes.Files) followed {
	t.Helper()
	s := followed{Fleet: fleet, t: t, name: name, repo: fleet.Repo(name, files...)}
	s.file = fleet.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s},
  spec: {%s repo: %q, branch: main, pollingInterval: 300ms, targets: [{clusterSelector: {}}]}}`, name, spec, s.repo.URL))
	fleet.Must("apply", "-f", s.file)
	return s
}

func webSaying(message string, lines ...string) remotes.Files {
	return harness.App("web", append(lines, "helm: {values: {message: '"+message+"'}}")...)
}

func (s followed) push(message string) string { return s.repo.Commit(message, webSaying(message)) }

// watch waits, as CI would, until the commit or a later one is rolled out.
func (s followed) watch(commit string) api.Rollout {
	s.t.Helper()
	return harness.JSON[api.Rollout](s.Fleet, "rollout", "watch", s.name, "--commit", commit)
}

// awaitPolls waits until the Git server has had several more requests.
func (s followed) awaitPolls() {
	s.t.Helper()
	before := len(s.Git.Requests())
	s.Await("the hub polls", func() bool { return len(s.Git.Requests()) >= before+6 })
}

func (s followed) awaitProblem(text string) {
	s.t.Helper()
	s.Await("the source's problem mentions "+text, func() bool { return strings.Contains(s.ListedSource(s.name).Problem, text) })
	assert.Contains(s.t, s.Must("status").Output(), text)
}

func TestASourceRollsOutWhatIsNewAndNothingElse(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	site := startFollowing(t, fleet, "site", "", webSaying("first"))
	site.watch(site.repo.Head())
	assert.Equal(t, "first", edge.Message("web"))

	dispatcher := "source/" + fleet.Workspace + "/site"
	var idle harness.History
	fleet.Await("the source's workflow ends", func() bool {
		idle = fleet.History(dispatcher, "")
		return idle[len(idle)-1].EventType == enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
	})
	site.awaitPolls()
	assert.Equal(t, idle[0].EventTime.AsTime(), fleet.History(dispatcher, "")[0].EventTime.AsTime(), "a poll has started the workflow")
	assert.Len(t, harness.JSON[[]api.Rollout](fleet, "rollout", "list"), 1)

	writes := len(edge.Writes())
	note := site.watch(site.repo.Commit("Add a note", remotes.Files{"README.md": "No bundle holds this.\n"}))
	assert.Len(t, edge.Writes(), writes)
	assert.Equal(t, "site/1", note.Name())
	assert.Equal(t, idle[0].EventTime.AsTime(), fleet.History(dispatcher, "")[0].EventTime.AsTime(), "a commit that changes nothing has started the workflow")

	var commits []string
	for i := range 20 {
		commits = append(commits, site.push(fmt.Sprint("quick ", i)))
		if i%4 == 0 {
			polls := len(fleet.Git.Requests())
			fleet.Await("the hub looks", func() bool { return len(fleet.Git.Requests()) > polls })
		}
	}
	assert.Contains(t, commits[2:], site.watch(commits[2][:10]).Commit)
	assert.Equal(t, commits[19], site.watch(commits[19]).Commit)
	site.awaitPolls()
	assert.Equal(t, "quick 19", edge.Message("web"))

	other := fleet.Repo("other", webSaying("other"))
	refusal := fleet.Run("deploy", other.URL, "--name", "site", "--all")
	assert.NotZero(t, refusal.Code, refusal)
	assert.Contains(t, refusal.Output(), "--replace")
	assert.Equal(t, site.repo.URL, fleet.ListedSource("site").From)
	fleet.Must("deploy", other.URL, "--name", "site", "--all", "--replace", "--yes")
	assert.Equal(t, "other", edge.Message("web"))
	assert.False(t, fleet.ListedSource("site").Follow)
}

func TestASourceOutlastsWhateverHappensToItsRemote(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	site := startFollowing(t, fleet, "site", "", webSaying("first"))
	first := site.repo.Head()
	site.watch(first)
	recovered := func(commit, message string) {
		t.Helper()
		site.watch(commit)
		assert.Equal(t, message, edge.Message("web"))
		assert.Empty(t, fleet.ListedSource("site").Problem)
	}

	fleet.Git.SetDown(true)
	during := site.push("during the outage")
	site.awaitProblem("503")
	assert.Equal(t, wire.StateReady, edge.Reported("web").State)
	fleet.Git.SetDown(false)
	recovered(during, "during the outage")

	site.repo.ForcePush(first)
	rewritten := site.push("rewritten")
	recovered(rewritten, "rewritten")

	site.repo.Tag("v1")
	site.repo.DeleteBranch("main")
	site.awaitProblem("main")
	fleet.Join("late").AwaitAppMessage("web", "rewritten")
	assert.Equal(t, "rewritten", edge.Message("web"))
	site.repo.ForcePush(rewritten)
	recovered(site.push("back"), "back")

	emptied := site.repo.Delete("Delete everything", "web")
	result := fleet.Run("rollout", "watch", "site", "--commit", emptied)
	assert.NotZero(t, result.Code, result)
	assert.Contains(t, fleet.Must("status").Output(), "no bundle")
	assert.Equal(t, "back", edge.Message("web"))
	recovered(site.push("mended"), "mended")
}

func TestACredentialThatComesLateMendsASourceThatFollows(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	helm := remotes.StartChartRepo(behindLogin("helm"))
	t.Cleanup(helm.Close)
	helm.Add("web", "1.0.0", chartSaying("private"))
	site := startFollowing(t, fleet, "site", "", remoteChartBundle("web", "repo: %q, chart: web", helm.URL), harness.App("public"))
	result := fleet.Run("rollout", "watch", "site", "--commit", site.repo.Head())
	require.NotZero(t, result.Code, result)

	fleet.StoreCredential("helm", helm.Credential())

	edge.AwaitAppMessage("web", "private")
}

func TestWhatIsPausedStaysAsItIsAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	east, west := fleet.Join("east"), fleet.Join("west")
	site := startFollowing(t, fleet, "site", "", webSaying("one"))
	clock := startFollowing(t, fleet, "clock", "", harness.App("clock"))
	site.watch(site.repo.Head())

	fleet.Must("source", "pause", "site")
	fleet.Must("apply", "-f", site.file)
	assert.True(t, fleet.ListedSource("site").Paused, "a file that says nothing of the pause has ended it")
	two := site.push("two")
	assert.Contains(t, fleet.Run("source", "sync", "site").Output(), "paused")
	clock.watch(clock.repo.Commit("Tick", harness.App("clock", "helm: {values: {message: tick}}")))
	assert.Equal(t, "one", east.Message("web"))

	fleet.Must("cluster", "pause", "west")
	fleet.Must("source", "resume", "site")
	site.watch(two)
	assert.Equal(t, []string{"two", "one"}, []string{east.Message("web"), west.Message("web")})
	fleet.Must("cluster", "resume", "west")
	west.AwaitAppMessage("web", "two")

	site.watch(site.repo.Commit("Pause web", harness.Merge(webSaying("three", "paused: true"), harness.App("db"))))
	assert.Equal(t, map[string]int{"web": 2, "db": 1, "clock": 2}, east.Deployed(harness.Namespace))
	assert.Equal(t, wire.StatePaused, east.Reported("web").State)
	site.watch(site.push("three"))
	assert.Equal(t, "three", east.Message("web"))

	fleet.Must("source", "remove", "clock")
	fleet.Must("source", "remove", "site", "--uninstall")
	assert.Empty(t, harness.JSON[[]api.Source](fleet, "source", "list"))
	assert.Equal(t, map[string]int{"clock": 2}, east.Deployed(harness.Namespace))
}

func TestClustersConvergeWithNoNewCommit(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	declare := func(labels, values, copied string) {
		t.Helper()
		fleet.Must("apply", "-f", fleet.Documents(
			fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge, labels: {%s}}, spec: {templateValues: {%s}}}", labels, values),
			fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: handed-down}, stringData: {values.yaml: 'message: %s'}}", copied)))
	}
	declare("zone: north", "size: small", "one")
	site := startFollowing(t, fleet, "site", "",
		webSaying("${ .ClusterLabels.zone } ${ .ClusterValues.size }"),
		harness.App("copier", "downstreamResources: [{kind: Secret, name: handed-down}]", "helm: {valuesFrom: [{secretKeyRef: {name: handed-down}}]}"),
		harness.App("reader", "helm: {valuesFrom: [{configMapKeyRef: {name: local, namespace: default}}]}"),
		harness.App("shop", "dependsOn: [{name: db}]"))
	fleet.Await("the first rollout has found no cluster online", func() bool { return fleet.Rollout("site/1").State.Ended() })

	edge := fleet.NewMember(fleet.Borrow(), "edge", strings.TrimSpace(fleet.Must("cluster", "token", "edge").Stdout))
	edge.Kubectl("create", "configmap", "local", "-n", "default", "--from-literal", "values.yaml=message: one")
	edge.Start()
	edge.AwaitAppMessage("web", "north small")
	edge.AwaitAppMessage("copier", "one")
	edge.AwaitAppMessage("reader", "one")

	assert.Contains(t, edge.AwaitReported("shop", wire.StateWaiting, wire.ReasonDependency).Message, "db")
	mend := edge.Hold(harness.Namespace, "db")
	startFollowing(t, fleet, "platform", "", harness.App("db", "helm: {values: {image: 'db:1'}}"))
	edge.AwaitReported("db", wire.StateNotReady, "")
	assert.Empty(t, edge.Message("shop"))
	mend()
	edge.AwaitReported("shop", wire.StateReady, "")

	fleet.Must("cluster", "label", "edge", "zone=south", "--yes")
	edge.AwaitAppMessage("web", "south small")
	declare("zone: south", "size: large", "one")
	edge.AwaitAppMessage("web", "south large")
	declare("zone: south", "size: large", "two")
	edge.AwaitAppMessage("copier", "two")
	assert.Equal(t, "message: two", secretValue(t, edge, "handed-down", "values.yaml"))
	edge.Kubectl("patch", "configmap", "local", "-n", "default", "-p", `{"data": {"values.yaml": "message: two"}}`)
	edge.AwaitAppMessage("reader", "two")

	want := map[string]int{"web": 3, "copier": 2, "reader": 2, "shop": 1, "db": 1}
	fleet.Await(fmt.Sprint("the revisions are ", want), func() bool { return assert.ObjectsAreEqual(want, edge.Deployed(harness.Namespace)) })
	assert.Equal(t, site.repo.Head(), edge.Reported("web").Commit)
}
