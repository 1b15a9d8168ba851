package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// gitOfGitRepos is as Fleet's users lay one out: raw YAML beside an ordinary object, Kustomize, and a small chart.
var gitOfGitRepos = remotes.Files{
	"setup/fleet.yaml": "defaultNamespace: apps",
	"setup/note.yaml":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {message: ordinary}}",
	"setup/login.yaml": `apiVersion: v1
kind: Secret
type: kubernetes.io/basic-auth
metadata: {name: git-login, namespace: $STORES}
stringData: {username: git, password: $PASSWORD}
`,
	"groups/fleet.yaml":         "",
	"groups/kustomization.yaml": "{namespace: $STORES, resources: [shops.yaml]}",
	"groups/shops.yaml":         "{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: shops}, spec: {selector: {matchLabels: {kind: shop}}}}",

	"repos/fleet.yaml":  "defaultNamespace: $STORES",
	"repos/Chart.yaml":  "{apiVersion: v2, name: repos, version: 1.0.0}",
	"repos/values.yaml": "repos: {site: {undo: false}}",
	"repos/templates/repos.yaml": `{{ range $$name, $$repo := .Values.repos }}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata: {name: {{ $$name }} }
spec:
  repo: $REPO
  branch: main
  caBundle: {{ b64enc ($$.Files.Get "ca.pem") }}
  clientSecretName: git-login
  targets: [{clusterGroup: shops}]
  {{ if $$repo.undo }}rollout: {onFailure: undo}{{ end }}
{{ end }}`,
}

func TestARepositoryOfGitReposIsAppliedToTheHub(t *testing.T) {
	t.Parallel()
	management := harness.New(t)
	stores := management.In(t)
	stores.Workspace = management.Workspace + "-stores"
	local, edge := management.Join("local"), stores.Join("edge", "kind=shop")

	private := remotes.StartGit(behindLogin("git"))
	t.Cleanup(private.Close)
	site := private.Repo("site")
	site.Commit("Add web", webSaying("from a GitRepo in Git"))
	files := remotes.Files{"repos/ca.pem": private.CABundle}
	for name, text := range gitOfGitRepos {
		files[name] = os.Expand(text, func(name string) string {
			return map[string]string{"$": "$", "STORES": stores.Workspace, "REPO": site.URL, "PASSWORD": private.Credential().Password}[name]
		})
	}
	repo := management.Repo("root", files)
	root := func(more string) string {
		return "{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: root}, spec: {repo: '" + repo.URL +
			"', branch: main, pollingInterval: 200ms, targets: [{clusterName: local}], " + more + "}}"
	}
	watch := func(commit string) harness.Result {
		return management.Run("rollout", "watch", "root", "--commit", commit)
	}
	says := func(result harness.Result, code int, texts ...string) {
		t.Helper()
		require.Equal(t, code, result.Code, result.String())
		for _, text := range texts {
			assert.Contains(t, strings.Join(strings.Fields(result.Output()), " "), text)
		}
		assert.NotContains(t, result.Output(), private.Credential().Password)
	}

	// Unmarked, its GitRepos would go to the cluster, which knows no such kind.
	unmarked := management.Run("deploy", repo.URL, "--name", "unmarked", "--path", "repos", "--cluster", "local")
	says(unmarked, 1, "which is sent to the clusters; to apply it to the hub")
	says(management.Run("status", "local", "unmarked-repos"), 0, "no matches for kind", "spec.manages")
	management.Must("source", "remove", "unmarked")
	says(management.Run("plan", repo.URL, "--cluster", "local", "--manages", stores.Workspace), 0, "Source site created", "ClusterGroup shops created")
	assert.Empty(t, harness.JSON[[]api.Source](stores, "source", "list"))

	manages := "manages: [" + stores.Workspace + ", " + management.Workspace + "]"
	marked := management.Documents(root(manages))
	deployer := management.Must("token", "create", "ci-"+management.Workspace, "--role", "deployer", "--scope", management.Workspace+","+stores.Workspace).Stdout
	says(runWithToken(t, management, deployer, "apply", "-f", marked), 1, "takes an admin of the workspace "+stores.Workspace)
	management.Must("apply", "-f", marked, "--reason", "the move from Fleet")
	says(watch(repo.Head()), 0, "created Source "+stores.Workspace+"/site")
	edge.AwaitAppMessage("web", "from a GitRepo in Git")
	assert.Equal(t, "ordinary", local.Message("note"))
	assert.Equal(t, map[string]int{"root-setup": 1}, local.Deployed(harness.Namespace))
	assert.NotContains(t, local.Helm("get", "all", "root-setup", "--namespace", harness.Namespace), "git-login")
	says(stores.Run("audit"), 0, "(source "+management.Workspace+"/root)", "apply: commit "+repo.Head())
	says(management.Run("audit"), 0, "the move from Fleet")

	says(watch(repo.Commit("Undo failures", remotes.Files{"repos/values.yaml": "repos: {site: {undo: true}}"})), 0, "changed Source")
	says(watch(repo.Commit("Drop that", remotes.Files{"repos/values.yaml": "repos: {site: {undo: false}}"})), 2, "rollout.onFailure: undo → (none)", "slipway source agree root")
	says(management.Run("status"), 0, "applies nothing to the hub until")
	says(management.Run("source", "agree", "root"), 3, "Nothing was changed")
	says(runWithToken(t, management, deployer, "source", "agree", "root", "--yes"), 1, "takes the role admin")
	assert.Equal(t, "undo", harness.JSON[api.SourceDetail](stores, "source", "show", "site").Settings["rollout.onFailure"])
	says(management.Run("source", "agree", "root", "--yes"), 0, "changed Source")
	assert.Empty(t, harness.JSON[api.SourceDetail](stores, "source", "show", "site").Settings["rollout.onFailure"])

	// A rollback takes back releases alone.
	says(management.Run("rollback", "root", "--to", "root/1"), 0, "goes on following Git")
	management.Must("unpin", "root")

	// It takes itself over, and then changes its own settings.
	says(watch(repo.Commit("Manage root", remotes.Files{"self/fleet.yaml": "", "self/root.yaml": root(manages)})), 0)
	repo.Commit("Upgrade all", remotes.Files{"self/root.yaml": root(manages + ", forceSyncGeneration: 1")})
	management.Await("the new setting upgrades the release", func() bool { return local.Deployed(harness.Namespace)["root-setup"] == 2 })

	says(watch(repo.Delete("Drop the repos", "repos")), 0, "/site left Git")
	left := "Source " + stores.Workspace + "/site left Git"
	says(management.Run("source", "show", "root"), 0, left)
	says(stores.Run("source", "list"), 0, left)
	says(stores.Run("status"), 0, left, "slipway source remove site")
	assert.Equal(t, map[string]int{"web": 1}, edge.Deployed(harness.Namespace))

	stores.Must("source", "remove", "site")
	assert.Empty(t, management.ListedSource("root").Left)
	assert.Equal(t, "from a GitRepo in Git", edge.Message("web"))
}
