package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// behindLogin is a server with a private CA and a password of its own.
func behindLogin(name string) remotes.Options {
	return remotes.Options{TLS: true, Username: name, Password: "password-of-" + name}
}

// chartSaying makes a ConfigMap, named after the chart, that [harness.Member.Message] reads.
func chartSaying(message string) remotes.Files {
	return remotes.Files{
		"values.yaml":        "message: " + message,
		"templates/app.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Chart.Name }}'}, data: {message: '{{ .Values.message }}'}}",
	}
}

// remoteChartBundle is a bundle that holds nothing but a helm block.
func remoteChartBundle(name, helm string, args ...any) remotes.Files {
	return remotes.Files{name + "/fleet.yaml": fmt.Sprintf("{name: %s, defaultNamespace: %s, helm: {%s}}", name, harness.Namespace, fmt.Sprintf(helm, args...))}
}

func filesUnder(dir string, files remotes.Files) remotes.Files {
	moved := remotes.Files{}
	for name, content := range files {
		moved[dir+"/"+name] = content
	}
	return moved
}

func passwordsSentTo(server *remotes.Server) []string {
	sent := map[string]bool{}
	for _, r := range server.Requests() {
		if r.Password != "" {
			sent[r.Password] = true
		}
	}
	return slices.Sorted(maps.Keys(sent))
}

func TestChartsComeFromEveryKindOfRemoteWithItsOwnCredential(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	git, helm, registry := remotes.StartGit(behindLogin("git")), remotes.StartChartRepo(behindLogin("helm")), remotes.StartRegistry(behindLogin("oci"))
	public := remotes.StartChartRepo(remotes.Options{})
	for _, stop := range []func(){git.Close, helm.Close, registry.Close, public.Close} {
		t.Cleanup(stop)
	}

	for _, version := range []string{"1.0.0", "1.2.0", "2.0.0"} {
		helm.Add("indexed", version, chartSaying("repository "+version))
		registry.Push("charts/pushed", version, chartSaying("registry "+version))
	}
	helm.List("mirrored", "1.0.0", public.Add("mirrored", "1.0.0", chartSaying("another host")))
	helm.Add("cache", "3.1.0", chartSaying("dependency"))
	registry.Push("charts/queue", "4.0.0", chartSaying("dependency in a registry"))
	oci := registry.Credential().URL + "/charts"
	charts := git.Repo("team/charts")
	charts.Commit("Add a chart", filesUnder("cloned", harness.Merge(chartSaying("git"), remotes.Files{"Chart.yaml": fmt.Sprintf(`
{apiVersion: v2, name: cloned, version: 1.0.0, dependencies: [
  {name: cache, version: ^3, repository: %q}, {name: queue, version: 4.0.0, repository: %q}]}`, helm.URL, oci)})))
	charts.Tag("v1")
	vendored := git.Repo("team/vendored")
	site := git.Repo("team/site")
	site.Commit("Add bundles", harness.Merge(
		remoteChartBundle("indexed", "repo: %q, chart: indexed, version: ^1", helm.URL),
		remoteChartBundle("mirrored", "repo: %q, chart: mirrored", helm.URL),
		remoteChartBundle("pushed", "repo: %q, version: '<2'", oci+"/pushed"),
		remoteChartBundle("archived", "chart: %q", helm.Put("files/archived.tgz", remotes.PackChart("archived", "1.0.0", chartSaying("archive")))),
		remoteChartBundle("cloned", "chart: %q", "git::"+charts.URL+"//cloned?ref=v1"),
	))
	site.Submodule("vendor", vendored.URL, vendored.Commit("Add a bundle", harness.App("vendored", "helm: {values: {message: submodule}}")))
	fleet.StoreCredential("git", git.Credential())
	fleet.StoreCredential("helm", helm.Credential())
	fleet.StoreCredential("oci", registry.Credential())
	messages := func(m *harness.Member) map[string]string {
		all := map[string]string{}
		for _, name := range []string{"indexed", "mirrored", "pushed", "archived", "cloned", "cache", "queue", "vendored"} {
			all[name] = m.Message(name)
		}
		return all
	}

	fleet.Must("deploy", site.URL, "--name", "site", "--all")

	want := map[string]string{
		"indexed": "repository 1.2.0", "mirrored": "another host", "pushed": "registry 1.2.0", "archived": "archive",
		"cloned": "git", "cache": "dependency", "queue": "dependency in a registry", "vendored": "submodule",
	}
	require.Equal(t, want, messages(edge))
	assert.Equal(t, []string{"password-of-git"}, passwordsSentTo(git.Server))
	assert.Equal(t, []string{"password-of-helm"}, passwordsSentTo(helm.Server))
	assert.Equal(t, []string{"password-of-oci"}, passwordsSentTo(registry.Server))
	assert.Empty(t, passwordsSentTo(public.Server))

	// A revision keeps the bytes that it first got, for a retry and for a cluster that joins later.
	helm.Add("indexed", "1.3.0", chartSaying("repository 1.3.0"))
	registry.Push("charts/pushed", "1.2.0", chartSaying("a tag that moved"))
	fetches := len(helm.Requests()) + len(registry.Requests())
	fleet.Must("rollout", "retry", "site/1")
	late := fleet.Join("late")
	fleet.Await("the new cluster has every release", func() bool { return maps.Equal(edge.Deployed(harness.Namespace), late.Deployed(harness.Namespace)) })
	assert.Equal(t, want, messages(edge))
	assert.Equal(t, want, messages(late))
	assert.Equal(t, fetches, len(helm.Requests())+len(registry.Requests()))

	fleet.Must("source", "sync", "site")
	want["indexed"], want["pushed"] = "repository 1.3.0", "a tag that moved"
	assert.Equal(t, want, messages(edge))
	assert.Equal(t, want, messages(late))
}

func TestACredentialServesOnlyItsPrefixAndCountsFromTheNextFetch(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	git := remotes.StartGit(behindLogin("git"))
	t.Cleanup(git.Close)
	ours, theirs := git.Repo("team/site"), git.Repo("team-b/site")
	push := func(message string) {
		ours.Commit(message, harness.App("web", "helm: {values: {message: "+message+"}}"))
	}
	push("one")
	theirs.Commit("Add a bundle", harness.App("theirs"))
	deploy := func(url string) harness.Result { return fleet.Run("deploy", url, "--name", "site", "--all", "--yes") }
	refused := func(url, why string) {
		t.Helper()
		result := deploy(url)
		assert.Equal(t, 2, result.Code, result)
		assert.Contains(t, result.Output(), why)
		assert.NotContains(t, result.Output(), "password-of")
	}

	refused(ours.URL, "certificate")
	fleet.StoreCredential("ca", credential.Credential{URL: git.URL, CABundle: git.CABundle})
	team := git.Credential()
	team.URL += "/team"
	fleet.StoreCredential("team", team)
	refused(theirs.URL, "credential")
	assert.Empty(t, passwordsSentTo(git.Server))
	require.Zero(t, deploy(ours.URL).Code)
	assert.Equal(t, "one", edge.Message("web"))

	push("two")
	team.Password = "password-of-the-next-year"
	git.SetPassword(team.Password)
	refused(ours.URL, "credential")
	assert.Equal(t, "one", edge.Message("web"))
	fleet.StoreCredential("team", team)
	require.Zero(t, deploy(ours.URL).Code)
	assert.Equal(t, "two", edge.Message("web"))

	assert.Equal(t, []api.Credential{
		{Name: "ca", URL: git.URL, Holds: []string{"CA"}},
		{Name: "team", URL: team.URL, Holds: []string{"password", "CA"}},
	}, harness.JSON[[]api.Credential](fleet, "credential", "list"))
	fleet.Must("credential", "remove", "team")
	refused(ours.URL, "credential")

	push("three")
	ssh := git.SSHCredential()
	impostor := ssh
	impostor.KnownHosts = fleet.Git.SSHCredential().KnownHosts
	fleet.StoreCredential("ssh", impostor)
	refused(ours.SSHURL, "host")
	fleet.StoreCredential("ssh", ssh)
	require.Zero(t, deploy(ours.SSHURL).Code)
	assert.Equal(t, "three", edge.Message("web"))
}
