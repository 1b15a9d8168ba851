package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// sameObjects returns a check that ConfigMaps still have their UIDs, and belong to a release, or to none.
func (s promiseSite) sameObjects(m *harness.Member, names ...string) func(release string) {
	uids := map[string]string{}
	for _, name := range names {
		uids[name] = string(m.ConfigMap(harness.Namespace, name).UID)
	}
	return func(release string) {
		s.t.Helper()
		for name, uid := range uids {
			object := m.ConfigMap(harness.Namespace, name)
			require.NotNil(s.t, object, name)
			assert.Equal(s.t, uid, string(object.UID), name)
			assert.Equal(s.t, release, object.Annotations["meta.helm.sh/release-name"], name)
		}
	}
}

func TestDeletionByAnUndoSparesWhatWasAdopted(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.commit(s.raw("web", "", s.configMap("web", "")))
	s.deploy(0)
	s.put(edge, s.configMap("by-upgrade", ""), s.configMap("by-install", ""))
	belongTo := s.sameObjects(edge, "by-upgrade", "by-install")

	const adopt = "helm: {takeOwnership: true}"
	s.commit(s.raw("web", adopt, s.configMap("web", ""), s.configMap("by-upgrade", ""), s.configMap("added", "")),
		s.raw("new", adopt, s.configMap("new", ""), s.configMap("by-install", "")))
	s.Must("rollout", "undo", s.deploy(0).Name())

	belongTo("")
	assert.ElementsMatch(t, []string{"configmaps/added", "configmaps/new"}, s.deleted(edge))
	assert.Equal(t, []string{"web"}, s.releases(edge))
}

// movable is a bundle whose release is named after its source and folder, unless config names it.
func (s promiseSite) movable(dir, config string) remotes.Files {
	return remotes.Files{dir + "/fleet.yaml": "defaultNamespace: apps\n" + config, dir + "/objects.yaml": s.configMap(dir, "message: here")}
}

// movables has one bundle that keeps its release's name when it moves, and one that does not.
func (s promiseSite) movables() remotes.Files {
	return harness.Merge(s.movable("fixed", "helm: {releaseName: fixed}"), s.movable("derived", ""))
}

// waitToTakeOver deploys the movables as the source "store", and returns its rollout once both wait.
func (s promiseSite) waitToTakeOver(m *harness.Member, url string) string {
	s.t.Helper()
	rollout := strings.TrimSpace(s.Must("deploy", url, "--name", "store", "--cluster", m.Name, "--detach").Stdout)
	for _, bundle := range []string{"store-fixed", "store-derived"} {
		assert.Contains(s.t, s.awaitStatus(m, bundle, wire.StateWaiting, wire.ReasonNotOwned).Message, "source site")
	}
	return rollout
}

func (s promiseSite) awaitReleases(m *harness.Member, want ...string) {
	s.t.Helper()
	s.Await("the releases are "+strings.Join(want, ", "), func() bool { return slices.Equal(want, s.releases(m)) })
}

func TestDeletionSparesABundleThatMovesToAnotherSource(t *testing.T) {
	t.Parallel()
	for name, newFirst := range map[string]bool{"the new source first": true, "the old source first": false} {
		t.Run(name, func(t *testing.T) {
			s := newPromiseSite(t, harness.New(t))
			edge := s.Join("edge")
			s.Join("last")
			s.commit(s.movables(), s.movable("stays", ""))
			s.deploy(0)
			fixed, derived := s.sameObjects(edge, "fixed"), s.sameObjects(edge, "derived")
			store := s.Repo("store", s.movables())

			var waiting string
			if newFirst {
				waiting = s.waitToTakeOver(edge, store.URL)
				derived("site-derived")
			}
			s.repo.Delete("Move two bundles out", "fixed", "derived")
			// The first wave gets the set, and its removals wait for the last gate.
			removal := s.deploy(3, "--rollout", s.file("{removals: {maxPercent: 100}, waves: [{name: first, clusterName: edge}, {name: last, approval: true}]}"))
			if newFirst {
				s.Must("rollout", "watch", waiting)
			} else {
				s.Must("deploy", store.URL, "--name", "store", "--cluster", "edge")
			}
			s.Must("rollout", "approve", removal.Name())
			s.Must("rollout", "watch", removal.Name())

			fixed("fixed")
			derived("store-derived")
			assert.Equal(t, map[string]int{"fixed": 1, "site-stays": 1, "store-derived": 1}, edge.Deployed(harness.Namespace))
			assert.Empty(t, s.deleted(edge))

			// They are the new source's to remove.
			s.Must("source", "remove", "store", "--uninstall")
			assert.Equal(t, []string{"site-stays"}, s.releases(edge))
			assert.ElementsMatch(t, []string{"configmaps/fixed", "configmaps/derived"}, s.deleted(edge))
		})
	}
}

func TestDeletionSparesARenamedSource(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		deployFirst bool
		flags       []string
	}{
		"deploy, then remove":    {deployFirst: true},
		"deploy, then uninstall": {deployFirst: true, flags: []string{"--uninstall"}},
		"remove, then deploy":    {},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPromiseSite(t, harness.New(t))
			edge := s.Join("edge")
			s.commit(s.movables())
			s.deploy(0)
			fixed, derived := s.sameObjects(edge, "fixed"), s.sameObjects(edge, "derived")

			var waiting string
			if c.deployFirst {
				waiting = s.waitToTakeOver(edge, s.repo.URL)
			}
			s.Must(append([]string{"source", "remove", "site"}, c.flags...)...)
			if c.deployFirst {
				s.Must("rollout", "watch", waiting)
			} else {
				s.Must("deploy", s.repo.URL, "--name", "store", "--all")
			}

			s.awaitReleases(edge, "fixed", "store-derived")
			fixed("fixed")
			derived("store-derived")
			assert.Empty(t, s.deleted(edge))
		})
	}
}

func TestDeletionByAnUndoSparesWhatWasHandedOver(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	noLimit := "--rollout=" + s.file("removals: {maxPercent: 100}")
	s.commit(s.raw("old", "", s.configMap("moved", "message: old")))
	s.deploy(0)
	belongsTo := s.sameObjects(edge, "moved")

	s.repo.Delete("Rename a folder", "old")
	s.commit(s.raw("new", "", s.configMap("moved", "message: new")))
	s.Must("rollout", "undo", s.deploy(0, noLimit).Name())
	belongsTo("old")
	assert.Equal(t, "old", edge.Message("moved"))
	s.awaitReleases(edge, "old")

	// With its source removed, there is no bundle to hand it back to.
	s.Must("source", "remove", "site")
	s.Must("deploy", s.repo.URL, "--name", "store", "--all", noLimit)
	belongsTo("new")
	s.Must("rollout", "undo", "store/1")
	belongsTo("")
	s.awaitReleases(edge)
	assert.Empty(t, s.deleted(edge))
}
