package operators_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// pulls is a hub whose source web has fetched its repository's first commit, and a planner of it.
type pulls struct {
	*hub
	git           *remotes.Git
	repo          *remotes.Repo
	base, planner string
}

func chartOf(dir, fleet, data string) remotes.Files {
	return remotes.Files{
		dir + "/fleet.yaml": "name: " + dir + "\n" + fleet, dir + "/Chart.yaml": "{apiVersion: v2, name: " + dir + ", version: 1.0.0}",
		dir + "/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + dir + "}\ndata:\n  " + data + "\n",
	}
}

func newPulls(t *testing.T, files ...remotes.Files) *pulls {
	t.Helper()
	h, git := newHub(t), remotes.StartGit(remotes.Options{Username: "hub", Password: "hunter2"})
	t.Cleanup(git.Close)
	p := &pulls{hub: h, git: git, repo: git.Repo("shop/web")}
	for _, some := range append(files, chartOf("web", "helm: {values: {message: old}}", "message: {{ .Values.message }}")) {
		p.base = p.repo.Commit("Add", some)
	}
	spec, login := gitSpec(), git.Credential()
	spec.Repo, login.Name = p.repo.URL, "git"
	h.addCluster("edge")
	h.ok(h.apply(h.root, api.Object{Workspace: home, Credential: &login}, sourceObject(home, "web", spec)))
	h.update(func(tx *store.Tx) error {
		return tx.ChangeSource(t.Context(), rollout.SourceID{Workspace: home, Name: "web"}, func(src *store.Source) error {
			src.History.Latest.Commit = p.base
			return nil
		})
	})
	p.planner = h.mint(h.root, api.NewToken{Name: "pulls", Role: api.RolePlanner, Workspaces: []string{home}, Sources: []string{"web"}})
	return p
}

func (p *pulls) plan(commit string) answer {
	p.t.Helper()
	return p.call(p.planner, api.PlanSource, api.Preview{Ref: commit, Diff: true}, home, "web")
}

func sopsFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../../internal/build/revision/internal/sops/testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestAPlannerSeesWhatACommitChanges(t *testing.T) {
	locked := chartOf("locked", "helm: {valuesFiles: [secrets.yaml]}", "a: b")
	locked["locked/secrets.yaml"] = sopsFile(t, "values.yaml")
	needy := `a: {{ required "give it" .Values.fromCluster }}`
	p := newPulls(t, chartOf("same", "", "a: b"), chartOf("dropped", "", "a: b"), chartOf("breaks", "", "a: b"), chartOf("needy", "", needy), locked)
	p.repo.Delete("Drop", "dropped/fleet.yaml", "dropped/Chart.yaml", "dropped/templates/map.yaml")
	commit := p.repo.Commit("Propose", remotes.Files{
		"web/fleet.yaml": "name: web\nhelm: {values: {message: new}}", "breaks/templates/map.yaml": `{{ fail "a typo" }}`, "needy/values.yaml": "more: 1",
		"added/fleet.yaml": "name: added", "added/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: added}, stringData: {key: in-the-clear}}",
		"locked/secrets.yaml": strings.Replace(locked["locked/secrets.yaml"], "ENC[AES256_GCM,data:", "ENC[AES256_GCM,data:AAAA", 1),
	})
	plan := decoded[api.Plan](p.hub, p.plan(commit))
	assert.Equal(t, []any{true, p.base, commit}, []any{plan.Isolated, plan.Base, plan.Commit})
	assert.Equal(t, api.Changes{Install: 1, Upgrade: 4, Remove: 1, Unchanged: 1}, plan.Changes)
	require.Len(t, plan.Groups, 1)
	releases := map[string]api.PlanRelease{}
	for _, r := range plan.Groups[0].Releases {
		releases[r.Bundle] = r
	}
	assert.Contains(t, releases["web"].Diff, "-  message: old\n+  message: new\n")
	assert.Contains(t, releases["dropped"].Diff, "-kind: ConfigMap")
	assert.Contains(t, releases["added"].Diff, "+kind: Secret")
	assert.NotContains(t, releases["added"].Diff, "in-the-clear")
	assert.Contains(t, releases["breaks"].Error, "a typo")
	assert.Equal(t, "upgrade", releases["locked"].Action)
	assert.Empty(t, releases["needy"].Error, "it needs a cluster in both commits")
	assert.Contains(t, fmt.Sprint(plan.Problems), "does not render without a cluster")

	p.ok(p.apply(p.root, api.Object{Workspace: home, Policy: &policy.Policy{Name: "shop", Spec: &policy.Spec{Namespaces: []string{"shop"}}}}))
	p.expect(p.plan(commit), http.StatusOK, "does not allow")
}

// Whatever a commit does with the secrets, its plan must be the same for any values of them.
func TestAPlannersPlanDoesNotDependOnAnySecret(t *testing.T) {
	p := newPulls(t)
	stolen := chartOf("sops", "helm: {valuesFiles: [other-team.yaml]}", "all: {{ toJson .Values | quote }}")
	stolen["sops/other-team.yaml"] = sopsFile(t, "values.yaml")
	var commit string
	for _, files := range []remotes.Files{
		stolen,
		chartOf("prints", `helm: {values: {all: '${ toJson .ClusterValues | b64enc }'}}`, "all: {{ .Values.all }}"),
		chartOf("fails", `helm: {values: {all: '${ fail (toJson .ClusterValues) }'}}`, "a: b"),
		chartOf("guesses", `helm: {values: {a: '${ if hasPrefix "f" .ClusterValues.db.password }${ fail "yes" }${ end }'}}`, "a: b"),
		chartOf("copies", "downstreamResources: [{kind: Secret, name: pull}]\nhelm: {valuesFrom: [{secretKeyRef: {name: pull}}]}", "all: {{ toJson .Values | quote }}"),
		chartOf("looks", "", `all: {{ lookup "v1" "Secret" "" "" | toJson | quote }}`),
	} {
		commit = p.repo.Commit("Propose", files)
	}
	planWith := func(secret string, pin int, ageKeys string) answer {
		values := json.RawMessage(fmt.Sprintf(`{"db": {"password": %q, "pins": [%d]}}`, secret, pin))
		p.ok(p.apply(p.root,
			api.Object{Workspace: home, Cluster: &api.ClusterSpec{Name: "edge", TemplateValues: values}},
			api.Object{Workspace: home, Resource: &assignment.Copy{Kind: assignment.Secret, Name: "pull", Data: map[string][]byte{"values.yaml": []byte("key: " + secret)}}},
			api.Object{Workspace: home, Credential: &credential.Credential{Name: "sops", AgeKeys: ageKeys, Token: secret}},
		))
		return p.plan(commit)
	}
	first := planWith("first-secret", 4711, sopsFile(t, "keys.txt"))
	p.expect(p.call(p.root, api.PlanSource, api.Preview{Ref: commit}, home, "web"), http.StatusOK, "first-secret")
	assert.Equal(t, first, planWith("second", 815, ""))
	assert.Equal(t, api.Changes{Install: 5, Unchanged: 1, Broken: 1}, decoded[api.Plan](p.hub, first).Changes)
}

func TestAPlannersPlanReachesNoNewPlace(t *testing.T) {
	charts := remotes.StartChartRepo(remotes.Options{})
	t.Cleanup(charts.Close)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		charts.Add("cache", version, remotes.Files{"templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}, data: {v: '{{ .Chart.Version }}'}}"})
	}
	using := func(version string) remotes.Files {
		return remotes.Files{"cache/fleet.yaml": fmt.Sprintf("helm: {repo: %q, chart: cache, version: %s}", charts.URL, version)}
	}
	p := newPulls(t, using("1.0.0"))
	p.expect(p.plan(p.repo.Commit("Upgrade", using("1.1.0"))), http.StatusOK, `+  v: 1.1.0`)

	bystander, private := remotes.Serve(remotes.Options{}, http.NotFoundHandler()), p.git.Repo("search/private")
	t.Cleanup(bystander.Close)
	theirs := private.Commit("Add", chartOf("theirs", "", "password: of-another-team"))
	schema := chartOf("schema", "", "a: b")
	schema["schema/values.schema.json"] = `{"$ref": "` + bystander.URL + `/schema.json"}`
	p.repo.Commit("Propose", schema)
	commit := p.repo.Commit("Propose", remotes.Files{
		"chart/fleet.yaml": "helm: {repo: " + bystander.URL + ", chart: x}", "git/fleet.yaml": "helm: {chart: 'git::" + private.URL + "//theirs'}",
		"remote/fleet.yaml": "{}", "remote/kustomization.yaml": "resources: [" + bystander.URL + "/map.yaml]",
	})
	got := p.plan(commit)
	assert.Equal(t, api.Changes{Install: 1, Upgrade: 1, Unchanged: 1, Broken: 3}, decoded[api.Plan](p.hub, got).Changes)
	withSubmodule := p.plan(p.repo.Submodule("vendor", private.URL, theirs))
	assert.Contains(t, withSubmodule.body, `submodule \"vendor\"`)
	assert.NotContains(t, got.body+withSubmodule.body, "of-another-team")
	assert.Zero(t, private.ObjectsSent())

	own := gitSpec()
	own.Repo = bystander.URL + "/web.git"
	image := source.Image{Name: "web", Repository: strings.TrimPrefix(bystander.URL, "http://") + "/web", Tag: "1"}
	p.expect(p.call(p.planner, api.PlanSource, api.Preview{Spec: &own}, home, "web"), http.StatusForbidden, "takes the role deployer")
	p.expect(p.call(p.planner, api.PlanSource, api.Preview{Images: []source.Image{image}}, home, "web"), http.StatusForbidden, "takes the role deployer")
	assert.Empty(t, bystander.Requests())
}
