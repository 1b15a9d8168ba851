package release_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func adopting(in release.Input) release.Input {
	in.Spec.Helm.TakeOwnership = true
	return in
}

// foreign makes a ConfigMap of that name as someone else, and returns a check that it was given up.
func (w *world) foreign() (givenUp func()) {
	w.createNamespace()
	uid := w.put("someone", configMap("foreign", "")).GetUID()
	return func() {
		w.t.Helper()
		live := w.get("ConfigMap", "foreign")
		require.NotNil(w.t, live)
		assert.Equal(w.t, uid, live.GetUID())
		assert.Empty(w.t, live.GetLabels())
		assert.Empty(w.t, live.GetAnnotations())
	}
}

func (w *world) undoInstall(name string) {
	removal := w.removal(name)
	removal.CreatedSince = 10
	w.uninstall(removal)
}

func TestGoingBackGivesUpWhatWasAdopted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The release first ran version "one".
		version         string
		undone, deleted bool
	}{
		"to the assignment before":          {version: "one"},
		"to one that the cluster never ran": {version: "zero", undone: true},
		"but going on deletes":              {version: "four", deleted: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			givenUp := w.foreign()
			w.apply(w.raw("web", configMap("web", "v: one")))
			// The adoption outlasts the revision that made it, and the history that had it.
			for _, version := range []string{"two", "three", "still-three"} {
				w.apply(adopting(w.raw("web", configMap("web", "v: "+version), configMap("foreign", ""), configMap("made", ""))))
			}

			next := w.raw("web", configMap("web", "v: "+c.version))
			next.Undone = c.undone
			changes, err := w.Diff(t.Context(), next)
			require.NoError(t, err)
			assert.Empty(t, w.apply(next).Leftovers)
			assert.Nil(t, w.get("ConfigMap", "made"))
			if c.deleted {
				assert.Len(t, changes, 3)
				assert.Nil(t, w.get("ConfigMap", "foreign"))
				return
			}
			assert.Len(t, changes, 2)
			w.uninstall(w.removal("web"))
			givenUp()
		})
	}
}

func TestAFailedAdoptionIsGivenUpThoughTheFirstTryAtThatFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	givenUp := w.foreign()
	first := w.raw("web", configMap("web", "v: one"))
	w.apply(first)
	w.fails(adopting(w.raw("web", configMap("foreign", ""), job("check", "broken", "helm.sh/hook: post-upgrade"))), wire.ReasonHookFailed, true)
	require.NotEmpty(t, w.get("ConfigMap", "foreign").GetAnnotations())

	w.refuse(http.MethodPatch, "/foreign")
	assert.Len(t, w.apply(first).Leftovers, 1)
	w.restart()
	assert.Empty(t, w.apply(w.raw("web", configMap("web", "v: later"))).Leftovers)
	givenUp()
}

func TestUndoingAnInstallLeavesWhatRanBefore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	givenUp := w.foreign()
	uid := w.put("someone", deployment("app", "app", "")).GetUID()
	app := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: app, envFrom: [{configMapRef: {name: needed}}]}]}}}}`
	in := adopting(w.raw("web", app, configMap("needed", ""), configMap("made", ""), job("teardown", "broken", "helm.sh/hook: pre-delete")))
	in.Spec.Copies = []assignment.Copy{{Kind: assignment.ConfigMap, Name: "foreign"}}
	w.apply(in)

	w.undoInstall("web")
	assert.Zero(t, w.state("web"))
	assert.Equal(t, []string{"foreign", "needed"}, w.names("ConfigMap"))
	assert.Equal(t, uid, w.get("Deployment.apps", "app").GetUID())
	assert.Zero(t, release.OwnerOf(w.get("Deployment.apps", "app")))
	givenUp()
}

func TestARemovalThatIsNoUndoDeletesWhatWasAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.foreign()
	w.apply(adopting(w.raw("web", configMap("foreign", ""))))
	w.uninstall(w.removal("web"))
	assert.Empty(t, w.names("ConfigMap"))
}

func TestWhatWasHandedOverCountsAsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("old", configMap("moved", "")))
	uid := w.get("ConfigMap", "moved").GetUID()
	taker := w.raw("new", configMap("moved", ""))
	taker.Siblings = answer(release.Yes)
	w.apply(taker)
	w.uninstall(w.removal("old"))

	w.undoInstall("new")
	assert.Zero(t, w.state("new"))
	require.NotNil(t, w.get("ConfigMap", "moved"))
	assert.Equal(t, uid, w.get("ConfigMap", "moved").GetUID())
}

func TestAllThatAnAdoptedReleaseHadCountsAsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.helm("install", "web", writeChart(t, configMap("old", "")))
	w.apply(adopting(w.raw("web", configMap("web", ""), configMap("old", ""))))
	earlier := w.raw("web", configMap("web", ""))
	earlier.Undone = true
	w.apply(earlier)
	assert.Equal(t, []string{"old", "web"}, w.names("ConfigMap"))
}
