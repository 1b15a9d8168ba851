package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// storeSet is a set of the second source, "store".
func (w *world) storeSet(bundles ...bundle) assignment.Set {
	set := w.set(bundles...)
	set.Source = "store"
	return set
}

// as gives a bundle, and so its release, another name. Its objects keep theirs.
func (b bundle) as(name string) bundle {
	b.name = name
	return b
}

func (w *world) statusIn(source, bundle string) wire.ReleaseStatus {
	for _, report := range w.Report().Sources {
		for _, status := range report.Releases {
			if report.Source == source && status.Bundle == bundle {
				return status
			}
		}
	}
	return wire.ReleaseStatus{}
}

func (w *world) reachesInStore(bundle string, state wire.State, reason wire.Reason) wire.ReleaseStatus {
	w.Helper()
	var status wire.ReleaseStatus
	w.until("store's "+bundle+" is "+string(state), func() bool {
		status = w.statusIn("store", bundle)
		return status.State == state && status.Reason == reason
	})
	return status
}

// sameObject returns a check that a ConfigMap still has its UID, and belongs to a release.
func (w *world) sameObject(name string) func(release string) {
	uid := w.configMap(name).UID
	return func(release string) {
		w.Helper()
		live := w.configMap(name)
		require.NotNil(w, live)
		assert.Equal(w, uid, live.UID)
		assert.Equal(w, release, live.Annotations["meta.helm.sh/release-name"])
	}
}

func (w *world) awaitCleared(release string) {
	w.Helper()
	w.until("the records of "+release+" are gone", func() bool { return len(w.secrets("owner=helm,name="+release)) == 0 })
}

// forEachName runs a test with the release's name kept, and with another.
func forEachName(t *testing.T, test func(w *world, name string)) {
	t.Helper()
	for _, name := range []string{"app", "renamed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t), name)
		})
	}
}

func TestANewSourceWaitsUntilTheOldOneDropsTheBundle(t *testing.T) {
	t.Parallel()
	forEachName(t, func(w *world, name string) {
		w.deploy(settings("app", "a: shop"))
		belongsTo := w.sameObject("app")
		done := w.begin(w.stage(w.storeSet(settings("app", "a: store").as(name))))
		status := w.reachesInStore(name, wire.StateWaiting, wire.ReasonNotOwned)
		assert.Contains(w, status.Message, "source shop")
		assert.Equal(w, "shop,default", w.shown("app"))

		w.deploy()
		assert.Equal(w, wire.Result{Ready: 1}, w.finish(done))
		assert.Equal(w, wire.Result{Ready: 1}, w.remove(w.removal("app")))
		belongsTo(name)
		assert.Equal(w, "store,default", w.shown("app"))
		w.until("the old source has nothing left", func() bool { return w.statusIn("shop", "app").State == "" })
	})
}

func TestTheWaitForAnotherSourceOutlastsTheDeliveryAndARestart(t *testing.T) {
	t.Parallel()
	forEachName(t, func(w *world, name string) {
		w.deploy(settings("app", ""))
		belongsTo := w.sameObject("app")
		result := w.deliver(w.storeSet(settings("app", "").as(name).within(1)))
		assert.Equal(w, wire.Result{Failed: failures(name, wire.ReasonNotOwned)}, result)
		w.restart()
		w.reachesInStore(name, wire.StateWaiting, wire.ReasonNotOwned)

		// No removal follows, as after `source remove`.
		w.deploy()
		assert.Equal(w, 1, w.reachesInStore(name, wire.StateReady, "").Revision)
		belongsTo(name)
		w.until("one release is left", func() bool { return len(w.secrets("owner=helm")) == 1 })
	})
}

func TestARemovalSparesWhatAnotherSourceHasYetToTake(t *testing.T) {
	t.Parallel()
	forEachName(t, func(w *world, name string) {
		teardown := bundle{template: `{apiVersion: v1, kind: ConfigMap, metadata: {name: teardown, annotations: {helm.sh/hook: pre-delete}}}`}
		w.deploy(settings("app", "").and(teardown))
		belongsTo := w.sameObject("app")
		w.deploy()
		letGo := server.Hold(w.namespace, "db")
		done := w.begin(w.stage(w.storeSet(settings("app", "").as(name).after("db"), workload("db", "one"))))
		w.reachesInStore(name, wire.StateWaiting, wire.ReasonDependency)

		assert.Equal(w, wire.Result{Ready: 1}, w.remove(w.removal("app")))
		assert.Nil(w, w.configMap("teardown"))
		letGo()
		assert.Equal(w, wire.Result{Ready: 2}, w.finish(done))
		belongsTo(name)
	})
}

func TestABundleSplitsBetweenSources(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").and(settings("part", "")))
	belongsTo := w.sameObject("part")
	done := w.begin(w.stage(w.storeSet(settings("part", ""))))
	w.reachesInStore("part", wire.StateWaiting, wire.ReasonNotOwned)
	w.deploy(settings("app", ""))
	assert.Equal(t, wire.Result{Ready: 1}, w.finish(done))
	belongsTo("part")
}

func TestASourceThatWaitsForAReleaseTakesNoPartOfIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").and(settings("part", "")))
	belongsTo := w.sameObject("part")
	done := w.begin(w.stage(w.storeSet(settings("app", ""), settings("part", ""))))
	w.reachesInStore("part", wire.StateWaiting, wire.ReasonNotOwned)
	belongsTo("app")
	w.deploy()
	assert.Equal(t, wire.Result{Ready: 2}, w.finish(done))
	belongsTo("part")
}

func TestADroppedReleaseKeepsItsRecordsUntilItsLastObjectIsTaken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shared := func(s *assignment.Spec) { s.Copies = []assignment.Copy{{Kind: assignment.ConfigMap, Name: "shared"}} }
	w.deploy(settings("one", "").and(settings("two", "")).as("app").with(shared), settings("witness", ""))
	w.deploy()
	w.deliver(w.storeSet(settings("one", "").with(shared)))
	w.deliver(w.storeSet(settings("one", "").with(shared), settings("witness", "").as("new-witness")))
	w.awaitCleared("witness")
	assert.NotEmpty(t, w.secrets("owner=helm,name=app"))

	w.deliver(w.storeSet(settings("one", "").with(shared), settings("two", "")))
	w.awaitCleared("app")
	assert.Equal(t, map[string]string{"copy.slipway.dev/one": "true"}, w.configMap("shared").Labels)
}

func TestGoingBackHandsObjectsBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	whole := settings("app", "").and(settings("part", ""))
	w.deploy(whole)
	belongsTo := w.sameObject("part")
	w.deploy(settings("part", "a: taken"))
	belongsTo("part")

	// The deployed revision of app is still this assignment.
	w.deploy(whole)
	removal := w.removal("part")
	removal.CreatedSince = 2
	assert.Equal(t, wire.Result{Ready: 1}, w.remove(removal))
	belongsTo("app")
	assert.Equal(t, "default,default", w.shown("part"))
}

func TestNothingIsTakenFromASourceThatTheAgentHasLostTrackOf(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*world){
		"its set": func(w *world) { w.deleteSecrets(staging.SetLabel) },
		"the ledger": func(w *world) {
			require.NoError(w, server.Client.CoreV1().ConfigMaps(w.namespace).Delete(w.Context(), "slipway-agent-ledger", metav1.DeleteOptions{}))
		},
		"its bundle, which is broken": func(w *world) { w.deliver(assignment.Set{Source: "shop", Broken: []string{"app", "other"}}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(settings("app", "a: shop"), settings("other", "a: shop"))
			lose(w)
			w.restart()
			result := w.deliver(w.storeSet(settings("app", "a: store").within(2), settings("other", "a: store").as("renamed").within(2)))
			assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonNotOwned, "renamed", wire.ReasonNotOwned)}, result)

			w.deploy(settings("app", "a: shop"), settings("other", "a: shop"))
			w.deploy()
			w.shows("app", "store,default")
			w.shows("other", "store,default")
		})
	}
}

// tenant makes an account that may keep Helm's records, and only read ConfigMaps.
func (w *world) tenant() func(*assignment.Spec) {
	meta := metav1.ObjectMeta{Name: "tenant"}
	_, err := server.Client.CoreV1().ServiceAccounts(w.namespace).Create(w.Context(), &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	require.NoError(w, err)
	_, err = server.Client.RbacV1().Roles(w.namespace).Create(w.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"*"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}},
	}}, metav1.CreateOptions{})
	require.NoError(w, err)
	_, err = server.Client.RbacV1().RoleBindings(w.namespace).Create(w.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.namespace, Name: "tenant"}},
	}, metav1.CreateOptions{})
	require.NoError(w, err)
	return func(s *assignment.Spec) { s.ServiceAccount = "tenant" }
}

func TestAConfinedSourceNeitherTakesNorKeepsWhatItMayNotWrite(t *testing.T) {
	t.Parallel()
	forEachName(t, func(w *world, name string) {
		confined := w.tenant()
		w.deploy(settings("app", ""))
		belongsTo := w.sameObject("app")
		w.deploy()
		result := w.deliver(w.storeSet(settings("app", "").as(name).with(confined).within(2)))
		assert.Equal(w, wire.Result{Failed: failures(name, wire.ReasonForbidden)}, result)
		belongsTo("app")
		assert.Equal(w, wire.StateUnassigned, w.statusIn("shop", "app").State)

		assert.Equal(w, wire.Result{Ready: 1}, w.remove(w.removal("app")))
		assert.Nil(w, w.configMap("app"))
	})
}

func TestABundleThatCannotRenderHoldsNoDeleteOfAnotherSource(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deliver(w.storeSet(bundle{name: "bad", template: `{{ fail "no" }}`}, settings("unread", "").reading(assignment.Secret, "missing").within(1)))
	w.deploy(settings("app", ""))
	w.deploy()
	assert.Equal(t, wire.Result{Ready: 1}, w.remove(w.removal("app")))
	assert.Nil(t, w.configMap("app"))
}
