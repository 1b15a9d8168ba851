package operators_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

func hubWithDeployer(t *testing.T) (h *hub, deployer string) {
	t.Helper()
	h = newHub(t)
	h.addCluster("edge")
	return h, h.token("ci", api.RoleDeployer, home)
}

func TestADeployerAppliesOnlyItsWorkspacesSources(t *testing.T) {
	h, ci := hubWithDeployer(t)
	own := sourceObject(home, "web", gitSpec())
	for _, other := range []api.Object{
		sourceObject("elsewhere", "web", gitSpec()),
		{Workspace: home, Cluster: &api.ClusterSpec{Name: "edge"}},
		{Workspace: home, Group: &target.Group{Name: "all"}},
		{Workspace: home, Schedule: &window.Schedule{Name: "nights", Cron: "0 0 22 * * *", Duration: hour}},
		{Workspace: home, Credential: &credential.Credential{Name: "git", Token: "hunter2"}},
		{Workspace: home, Resource: &assignment.Copy{Kind: assignment.Secret, Name: "pull"}},
	} {
		other.Origin = "all.yaml:7"
		h.expect(h.apply(ci, own, other), http.StatusForbidden, "all.yaml:7")
		h.expect(h.call(ci, api.ApplyObjects, api.Apply{Objects: []api.Object{other}, DryRun: true}), http.StatusForbidden, "all.yaml:7")
		h.ok(h.apply(h.root, other))
	}
	assert.Empty(t, decoded[[]api.Source](h, h.call(ci, api.ListSources, nil, home)), "nothing is half applied")
}

func guardedSpec() source.Spec {
	spec := gitSpec()
	spec.Rollout = source.Rollout{
		Windows: []window.Window{{From: "01:00", To: "02:00"}},
		Freezes: []window.Freeze{{From: "2030-01-01", To: "2030-01-02"}},
		Waves: []source.Wave{
			{Name: "canary", Criteria: target.Criteria{ClusterName: "canary"}, Windows: []window.Window{{From: "09:00", To: "17:00"}}},
			{Name: "production"},
		},
	}
	return spec
}

func TestADeployerCannotLiftAWindow(t *testing.T) {
	h, ci := hubWithDeployer(t)
	h.ok(h.apply(h.root, sourceObject(home, "web", guardedSpec())))
	for name, change := range map[string]func(*source.Rollout){
		"no policy":            func(r *source.Rollout) { *r = source.Rollout{} },
		"a wider window":       func(r *source.Rollout) { r.Windows[0].To = "23:00" },
		"no freeze":            func(r *source.Rollout) { r.Freezes = nil },
		"a wave's own window":  func(r *source.Rollout) { r.Waves[1].Windows = r.Waves[0].Windows },
		"a move between waves": func(r *source.Rollout) { r.Waves[0].ClusterName = "edge" },
		"a renamed wave":       func(r *source.Rollout) { r.Waves[0].Name = "first" },
		"no waves":             func(r *source.Rollout) { r.Waves = nil },
	} {
		spec := guardedSpec()
		change(&spec.Rollout)
		t.Log(name)
		h.expect(h.call(ci, api.DeploySource, api.Deploy{Spec: spec, Replace: true}, home, "web"), http.StatusForbidden, "windows or freezes")
		h.expect(h.apply(ci, sourceObject(home, "web", spec)), http.StatusForbidden, "windows or freezes")
	}
	override := api.Approve{Override: []api.Override{api.OverrideSoak, api.OverrideWindow}, Reason: "urgent"}
	h.expect(h.call(ci, api.ApproveRollout, override, home, "web", 1), http.StatusForbidden, "overriding a window")
	h.expect(h.call(ci, api.RemoveSource, api.Remove{}, home, "web"), http.StatusForbidden, "removing a source that has windows")

	spec := guardedSpec()
	spec.Branch, spec.Rollout.Waves[0].Soak = "next", hour
	h.ok(h.call(ci, api.DeploySource, api.Deploy{Spec: spec}, home, "web"))

	ana := h.token("ana", api.RoleAdmin, home)
	h.ok(h.call(ana, api.ApproveRollout, override, home, "web", 2))
	h.ok(h.call(ana, api.DeploySource, api.Deploy{Spec: gitSpec(), Agreed: true}, home, "web"))
}

func TestADeployerCannotRetryIntoOldWindows(t *testing.T) {
	h, ci := hubWithDeployer(t)
	spec := guardedSpec()
	h.ok(h.apply(h.root, sourceObject(home, "web", spec)))
	h.fail("web")
	spec.Rollout.Waves[0].Windows[0].To = "10:00"
	h.ok(h.apply(h.root, sourceObject(home, "web", spec)))
	h.ok(h.call(ci, api.RetryRollout, api.Scope{}, home, "web", 1))

	retry, err := h.store.Rollout(t.Context(), rollout.SourceID{Workspace: home, Name: "web"}.Rollout(2))
	require.NoError(t, err)
	assert.Equal(t, rollout.KindRetry, retry.Kind)
	assert.Equal(t, "10:00", retry.Source.Spec.Rollout.Waves[0].Windows[0].To)
}

func TestADeployerCannotSendACredentialSomewhereNew(t *testing.T) {
	h, ci := hubWithDeployer(t)
	blessed := gitSpec()
	blessed.ClientSecretName, blessed.HelmSecretName, blessed.HelmRepoURLRegex = "imported", "imported", `https://charts\.invalid/`
	h.ok(h.apply(h.root,
		api.Object{Workspace: home, Credential: &credential.Credential{Name: "imported", Token: "hunter2"}},
		api.Object{Workspace: home, Credential: &credential.Credential{Name: "gitcredential", Token: "hunter2"}},
		api.Object{Workspace: home, Credential: &credential.Credential{Name: "bound", URL: "https://bound.invalid", Token: "hunter2"}},
		sourceObject(home, "blessed", blessed),
	))
	const elsewhere = "https://elsewhere.invalid/web"
	for _, spec := range []source.Spec{
		{Repo: elsewhere, ClientSecretName: "imported"},
		{Repo: "http://git.invalid/acme/web", ClientSecretName: "imported"},
		{Repo: elsewhere, ClientSecretName: "not-yet-applied"},
		{Repo: elsewhere}, // It would get gitcredential.
		{Repo: "https://bound.invalid/web", HelmSecretName: "imported", HelmRepoURLRegex: ".*"},
	} {
		spec.Targets = blessed.Targets
		h.expect(h.call(ci, api.DeploySource, api.Deploy{Spec: spec}, home, "web"), http.StatusForbidden, "only an admin can first send it")
		h.expect(h.call(ci, api.PlanSource, api.Preview{Spec: &spec}, home, "blessed"), http.StatusForbidden, "only an admin can first send it")
		h.expect(h.apply(ci, sourceObject(home, "blessed", spec)), http.StatusForbidden, "only an admin can first send it")
	}
	sibling := blessed
	sibling.Repo += "-two"
	for i, spec := range []source.Spec{sibling, {Repo: "https://bound.invalid/web"}, {Repo: elsewhere, ClientSecretName: "bound"}} {
		h.ok(h.apply(ci, sourceObject(home, fmt.Sprint("web-", i), spec)))
	}
}

func TestAnImportWarnsOfTheSourcesThatWillSendIt(t *testing.T) {
	h, ci := hubWithDeployer(t)
	h.ok(h.apply(ci, sourceObject(home, "web", gitSpec())))
	warnings := func(dryRun bool, c credential.Credential) []string {
		objects := []api.Object{{Workspace: home, Credential: &c}, sourceObject(home, "own", gitSpec())}
		return decoded[api.Applied](h, h.call(h.root, api.ApplyObjects, api.Apply{Objects: objects, DryRun: dryRun})).Warnings
	}
	assert.Empty(t, warnings(false, credential.Credential{Name: "unnamed", Token: "hunter2"}))
	imported := credential.Credential{Name: "gitcredential", Token: "hunter2"}
	want := []string{"the source web in the workspace shop, last set by ci, will send the credential gitcredential to https://git.invalid"}
	assert.Equal(t, want, warnings(true, imported))
	assert.Equal(t, want, warnings(false, imported))
	assert.Empty(t, warnings(false, imported), "it is no longer news")
}

func TestACredentialDoesNotHandItsSourcesToGitcredential(t *testing.T) {
	h, ci := hubWithDeployer(t)
	set := func(url string) answer {
		return h.call(h.root, api.SetCredential, credential.Credential{URL: url, Token: "hunter2"}, home, "team")
	}
	remove := func() answer { return h.call(h.root, api.RemoveCredential, nil, home, "team") }
	h.ok(set("https://team.invalid"))
	h.ok(h.apply(h.root, api.Object{Workspace: home, Credential: &credential.Credential{Name: "gitcredential", Token: "hunter3"}}))
	spec := source.Spec{Repo: "https://team.invalid/acme/web"}
	h.ok(h.apply(ci, sourceObject(home, "web", spec)))

	const refusal = "the source web would then send the credential gitcredential to https://team.invalid"
	h.expect(remove(), http.StatusConflict, refusal)
	h.expect(set("https://team.invalid/other"), http.StatusConflict, refusal)
	h.expect(h.apply(h.root, api.Object{Workspace: home, Credential: &credential.Credential{Name: "team", Token: "hunter4"}}), http.StatusConflict, refusal)
	h.expect(h.call(h.root, api.ListCredentials, nil, home), http.StatusOK, `"https://team.invalid"`)
	h.ok(set("https://team.invalid/acme"))

	spec.ClientSecretName = "gitcredential"
	h.ok(h.apply(h.root, sourceObject(home, "web", spec)))
	h.ok(remove())
}
