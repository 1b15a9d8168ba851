package operators_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// managing is of a repository that is never fetched.
func managing(workspaces ...string) source.Spec {
	spec := gitSpec()
	spec.Manages = workspaces
	return spec
}

// manager is a source of the workspace home that manages others, with a real repository.
type manager struct {
	*hub
	name string
	repo *remotes.Repo
	spec source.Spec
}

func (h *hub) manager(name string, workspaces ...string) *manager {
	h.t.Helper()
	git := remotes.StartGit(remotes.Options{})
	h.t.Cleanup(git.Close)
	m := &manager{hub: h, name: name, repo: git.Repo(name)}
	m.repo.Commit("Start", remotes.Files{"app/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}"})
	m.spec = source.Spec{Repo: m.repo.URL, Follow: true, Manages: workspaces}
	h.ok(h.apply(h.root, sourceObject(home, name, m.spec)))
	return m
}

// push commits the file of the hub's objects, and has it fetched.
func (m *manager) push(documents ...string) error {
	m.t.Helper()
	text := ""
	for _, document := range documents {
		text += "---\n" + document + "\n"
	}
	m.repo.Commit("Change", remotes.Files{"hub/objects.yaml": text})
	return m.fetch(m.sync())
}

func (m *manager) sync() api.Rollout {
	m.t.Helper()
	return decoded[api.Rollout](m.hub, m.call(m.root, api.SyncSource, nil, home, m.name))
}

// fetch does what the rollout's workflow would have done first.
func (m *manager) fetch(started api.Rollout) error {
	m.t.Helper()
	ctx, id := m.t.Context(), rollout.SourceID{Workspace: home, Name: m.name}
	src, err := m.store.Source(ctx, id)
	require.NoError(m.t, err)
	r, err := m.store.Rollout(ctx, id.Rollout(started.Number))
	require.NoError(m.t, err)
	_, err = m.api.Planner.FetchFor(ctx, src, r)
	return err
}

func (m *manager) agree(secret string) answer {
	m.t.Helper()
	return m.call(secret, api.AgreeSource, api.Agree{ID: m.shown(home, m.name).Held.ID}, home, m.name)
}

func (h *hub) shown(workspace, name string) api.SourceDetail {
	h.t.Helper()
	return decoded[api.SourceDetail](h, h.call(h.root, api.GetSource, nil, workspace, name))
}

func (h *hub) groups(workspace string) []api.Group {
	h.t.Helper()
	return decoded[[]api.Group](h, h.call(h.root, api.ListGroups, nil, workspace))
}

func webRepo(workspace, spec string) string {
	return fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {namespace: %s, name: web}, spec: {repo: 'https://git.invalid/web', %s}}", workspace, spec)
}

func clusterGroup(workspace, name string) string {
	return fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {namespace: %s, name: %s}}", workspace, name)
}

// refused requires an error that no retry would mend.
func refused(t *testing.T, err error, says string) {
	t.Helper()
	require.NotEmpty(t, problem.All(err), "%v", err)
	require.ErrorContains(t, err, says)
}

func TestACommitIsAppliedWholeOrNotAtAll(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	for says, bad := range map[string]string{
		"the source manages only stores":    webRepo("search", ""),
		`has no credential "login"`:         webRepo("stores", "clientSecretName: login"),
		"GitRepo web: spec.pollingInterval": webRepo("stores", "pollingInterval: often"),
		"admin of the workspace search":     webRepo("stores", "manages: [stores, search]"),
		"not valid YAML":                    "{kind: [",
		"no source may apply this kind":     "{apiVersion: slipway.dev/v1, kind: Policy, metadata: {name: default, namespace: stores}, spec: {}}",
	} {
		err := m.push(clusterGroup("stores", "all"), bad)
		refused(t, err, says)
		assert.NotErrorIs(t, err, planner.ErrHeld)
		assert.Empty(t, m.groups("stores"), says)
	}

	require.NoError(t, m.push(clusterGroup("stores", "all"), webRepo("stores", "manages: [stores], targets: [{clusterGroup: all}]")))
	assert.Equal(t, "shop/root", m.shown("stores", "web").Managed.By)
	entry := m.audit()[0]
	assert.Equal(t, []string{"(source shop/root)", "stores", "apply"}, []string{entry.By, entry.Workspace, entry.Action})
	assert.Equal(t, "commit "+m.repo.Head()+"; created ClusterGroup all, created Source web", entry.Detail)
}

func TestALossWaitsForAnAdminOfAllThatIsManaged(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	require.NoError(t, m.push(webRepo("stores", "serviceAccount: narrow")))
	require.ErrorIs(t, m.push(webRepo("stores", ""), clusterGroup("stores", "all")), planner.ErrHeld)
	first := m.shown(home, "root").Held
	assert.Equal(t, []string{"Source stores/web: serviceAccount: narrow → (none)"}, first.Losses)
	assert.Empty(t, m.groups("stores"))
	assert.Equal(t, store.AuditRefused, m.audit()[0].Result)
	m.expect(m.agree(m.token("ci", api.RoleDeployer)), http.StatusForbidden, "")
	m.expect(m.agree(m.token("local", api.RoleAdmin, home)), http.StatusForbidden, "admin of the workspace stores")

	// The agreement is for one commit, and another has come before the fetch.
	agreed := decoded[api.Rollout](m.hub, m.agree(m.root))
	m.repo.Commit("More", remotes.Files{"hub/more.yaml": clusterGroup("stores", "more")})
	require.ErrorIs(t, m.fetch(agreed), planner.ErrHeld)
	m.expect(m.call(m.root, api.AgreeSource, api.Agree{ID: first.ID}, home, "root"), http.StatusConflict, "does not wait for this")
	assert.Equal(t, "narrow", m.shown("stores", "web").Settings["serviceAccount"])

	require.NoError(t, m.fetch(decoded[api.Rollout](m.hub, m.agree(m.root))))
	assert.Empty(t, m.shown("stores", "web").Settings["serviceAccount"])
	assert.Len(t, m.groups("stores"), 2)
	assert.Nil(t, m.shown(home, "root").Held)
	assert.Contains(t, m.audit()[0].Detail, "agreed by root")
}

func TestGitUndoesNoPersonsWorkUnasked(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	web := func(branch string) api.Object {
		return sourceObject("stores", "web", source.Spec{Repo: "https://git.invalid/web", Branch: branch, Follow: true})
	}
	held := func(err error, says string) {
		t.Helper()
		require.ErrorIs(t, err, planner.ErrHeld)
		require.ErrorContains(t, err, says)
	}
	m.ok(m.apply(m.root, web("main")))
	held(m.push(webRepo("stores", "branch: next")), "Source stores/web was made by hand")
	require.NoError(t, m.push(webRepo("stores", "branch: main")), "what is alike is taken over")
	m.ok(m.call(m.root, api.PauseSource, api.Pause{Paused: true}, "stores", "web"))
	require.NoError(t, m.push(webRepo("stores", "branch: next")), "a pause by a command is kept, so nothing is undone")
	assert.True(t, m.shown("stores", "web").Paused)

	m.expect(m.apply(m.root, web("hotfix")), http.StatusOK, "is managed by the source shop/root")
	held(m.push(webRepo("stores", "branch: next")), "branch: hotfix → next")
	require.NoError(t, m.push(webRepo("stores", "branch: hotfix")))

	m.ok(m.call(m.root, api.RemoveSource, api.Remove{}, "stores", "web"))
	held(m.fetch(m.sync()), "was removed by hand")
	require.NoError(t, m.push())
	assert.Empty(t, m.shown(home, "root").Objects)
}

func TestACredentialThatAnotherSourceWouldSendNeedsAgreement(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	m.ok(m.apply(m.token("ci", api.RoleDeployer), sourceObject("stores", "web", gitSpec())))
	err := m.push("{apiVersion: v1, kind: Secret, metadata: {name: gitcredential, namespace: stores}, stringData: {username: git, password: hunter2}}")
	require.ErrorIs(t, err, planner.ErrHeld)
	require.ErrorContains(t, err, "last set by ci, will send the credential gitcredential")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAnObjectHasOneManagerAndStaysWhenItLeavesGit(t *testing.T) {
	h := newHub(t)
	one, other := h.manager("one", "stores"), h.manager("other", "stores")
	objects := []string{webRepo("stores", ""), clusterGroup("stores", "kept"), clusterGroup("stores", "old")}
	require.NoError(t, one.push(objects...))
	refused(t, other.push(objects[0]), "Source stores/web is managed by the source shop/one")

	require.NoError(t, one.push())
	assert.Len(t, h.shown(home, "one").Left, 3)
	assert.Equal(t, one.repo.Head(), h.shown("stores", "web").Managed.LeftIn)
	assert.Len(t, h.groups("stores"), 2)
	assert.Contains(t, h.audit()[0].Detail, "Source web left Git")

	require.NoError(t, other.fetch(other.sync()))
	assert.Equal(t, &api.ManagedObject{Workspace: "stores", Kind: "Source", Name: "web", By: "shop/other"}, h.shown("stores", "web").Managed)
	h.ok(h.apply(h.root, api.Object{Workspace: "stores", Group: &target.Group{Name: "kept"}}))
	h.ok(h.call(h.root, api.DeleteObjects, api.Delete{Objects: []api.ObjectRef{{Kind: api.KindGroup, Name: "old"}}}, "stores"))
	assert.Empty(t, h.shown(home, "one").Left)

	h.ok(h.call(h.root, api.RemoveSource, api.Remove{}, home, "other"))
	assert.Nil(t, h.shown("stores", "web").Managed)
	require.NoError(t, one.push(objects[0]))
}

func TestASourceManagesItselfWithinItsWorkspaces(t *testing.T) {
	m := newHub(t).manager("root", home, "stores")
	itself := func(spec string) string {
		return fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: root}, spec: {repo: '%s', %s}}", m.repo.URL, spec)
	}
	require.NoError(t, m.push(itself("manages: [shop, stores]")))
	require.NoError(t, m.push(itself("manages: [shop, stores], pollingInterval: 1m")))
	assert.Equal(t, "1m0s", m.shown(home, "root").Settings["pollingInterval"])

	refused(t, m.push(itself("manages: [shop, stores, search]")), "admin of the workspace search")
	for _, spec := range []string{"", "manages: [shop, stores], branch: other"} {
		require.ErrorIs(t, m.push(itself(spec)), planner.ErrHeld, spec)
	}
	assert.Equal(t, []string{home, "stores"}, m.shown(home, "root").Manages)
}

func TestAFetchUnderOldSettingsAppliesNothing(t *testing.T) {
	m := newHub(t).manager("root", "stores", "search")
	m.repo.Commit("Add", remotes.Files{"hub/objects.yaml": clusterGroup("search", "all")})
	stale := m.sync()
	m.update(func(tx *store.Tx) error {
		id := rollout.SourceID{Workspace: home, Name: "root"}.Rollout(stale.Number)
		return tx.ChangeRollout(t.Context(), id, func(r *rollout.Rollout) error { r.Begin(); return nil })
	})
	m.spec.Manages = []string{"stores"}
	m.ok(m.call(m.root, api.ApplyObjects, api.Apply{Objects: []api.Object{sourceObject(home, "root", m.spec)}, Agreed: true}))
	require.NoError(t, m.fetch(stale))
	assert.Empty(t, m.groups("search"))
}

func TestOnlyAnAdminOfWhatIsManagedSetsAManagingSource(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	m.addCluster("local")
	m.repo.Switch("proposed")
	m.repo.Commit("Propose", remotes.Files{"hub/objects.yaml": clusterGroup("stores", "all")})
	edits := map[string]func(*source.Spec){
		"repo":  func(s *source.Spec) { s.Repo = gitSpec().Repo },
		"ref":   func(s *source.Spec) { s.Revision = "proposed" },
		"paths": func(s *source.Spec) { s.Paths = []string{"hub"} },
		"image": func(s *source.Spec) {
			s.Images = []source.Image{{Name: "web", Repository: "registry.invalid/web", Tag: "1"}}
		},
		"namespace": func(s *source.Spec) { s.TargetNamespace = "stores" },
		"unmark":    func(s *source.Spec) { s.Manages = nil },
	}
	deployer, localAdmin := m.token("ci", api.RoleDeployer), m.token("local", api.RoleAdmin, home)
	for _, secret := range []string{deployer, localAdmin} {
		for name, edit := range edits {
			spec := m.spec
			edit(&spec)
			t.Log(name)
			m.expect(m.call(secret, api.ApplyObjects, api.Apply{Objects: []api.Object{sourceObject(home, "root", spec)}, Agreed: true}), http.StatusForbidden, "takes an admin")
			m.expect(m.call(secret, api.DeploySource, api.Deploy{Spec: spec, Replace: true, Agreed: true}, home, "root"), http.StatusForbidden, "takes an admin")
		}
		m.expect(m.apply(secret, sourceObject(home, "new", managing("stores"))), http.StatusForbidden, "takes an admin")
		m.expect(m.call(secret, api.RemoveSource, api.Remove{}, home, "root"), http.StatusForbidden, "takes an admin")
		m.expect(m.call(secret, api.PlanSource, api.Preview{Manages: []string{"search"}}, home, "root"), http.StatusForbidden, "takes an admin")
	}
	promoted := source.Spec{From: &source.Upstream{Source: "root"}, Manages: []string{"stores"}}
	m.expect(m.apply(m.root, sourceObject(home, "prod", promoted)), http.StatusBadRequest, "a promotion applies nothing")

	m.expect(m.call(localAdmin, api.PlanSource, api.Preview{Ref: "proposed"}, home, "root"), http.StatusForbidden, "stores")
	plan := decoded[api.Plan](m.hub, m.call(deployer, api.PlanSource, api.Preview{Ref: "proposed"}, home, "root"))
	assert.Equal(t, []api.AppliedObject{{Workspace: "stores", Kind: "ClusterGroup", Name: "all", Result: api.Created}}, plan.Hub.Objects)
	assert.Empty(t, m.groups("stores"))
	assert.Empty(t, m.shown(home, "root").Objects)
}

func TestAnExportHoldsNoTokenOfAURLAndNoValuesFromGit(t *testing.T) {
	m := newHub(t).manager("root", "stores")
	require.NoError(t, m.push(
		clusterGroup("stores", "all"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: stores, name: map}, data: {dsn: hunter2}}",
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {namespace: stores, name: edge}, spec: {templateValues: {password: hunter2}}}",
		`{apiVersion: slipway.dev/v1, kind: Source, metadata: {namespace: stores, name: web},
  spec: {repo: 'https://git.invalid/web', rollout: {waves: [{name: all, checks: [{http: {url: 'https://web.invalid/?key=hunter2'}}]}]}}}`,
	))
	export := decoded[api.Export](m.hub, m.call(m.root, api.ExportWorkspace, nil, "stores"))
	require.Len(t, export.Objects, 1)
	assert.Equal(t, "all", export.Objects[0].Group.Name)
	assert.Len(t, export.LeftOut, 3)
}
