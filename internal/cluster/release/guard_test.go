package release_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestTheGuardSparesTheSameInPruneAndUninstall(t *testing.T) {
	t.Parallel()
	everything := assignment.Keep{DeleteCRDs: true, DeleteNamespaces: true, DeleteClaims: true}
	for name, c := range map[string]struct {
		before, keep assignment.Keep
		uninstall    bool
	}{
		"prune": {}, "uninstall": {uninstall: true},
		"prune, just allowed": {keep: everything}, "prune, no longer allowed": {before: everything},
		"prune all": {before: everything, keep: everything}, "uninstall all": {keep: everything, uninstall: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first := w.raw("web", configMap("plain", ""), annotated("policy", "helm.sh/resource-policy: keep"), configMap("taken", ""),
				configMap("recreated", ""), claim("data", "fast"), namespace("NS-empty"), namespace("NS-used"), widgetCRD("a"))
			first.Spec.Keep = c.before
			w.apply(first)
			w.put("someone", annotated("taken", "meta.helm.sh/release-name: other"))
			require.NoError(t, w.api("ConfigMap").Delete(t.Context(), "recreated", metav1.DeleteOptions{}))
			w.put("someone", configMap("recreated", ""))
			tenant := w.raw("tenant", configMap("tenant", ""))
			tenant.Release.Namespace += "-used"
			w.apply(tenant)

			if c.uninstall {
				removal := w.removal("web")
				removal.Keep = c.keep
				w.uninstall(removal)
			} else {
				in := w.raw("web", deployment("web", "a", ""))
				in.Spec.Keep = c.keep
				assert.Empty(t, w.apply(in).Leftovers)
			}
			assert.Equal(t, []string{"policy", "recreated", "taken"}, w.names("ConfigMap"))
			assert.NotNil(t, w.get("Namespace", "NS-used"), "it holds another release")
			for kind, name := range map[string]string{"PersistentVolumeClaim": "data", "Namespace": "NS-empty", crdKind: crdName} {
				assert.Equal(t, c.keep == everything && (c.uninstall || c.before == everything), w.get(kind, name) == nil, kind)
			}
		})
	}
}

func TestAReleaseTakesItsOwnNamespaceOnlyWhenUninstalled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	with, without := w.raw("web", namespace("NS"), configMap("a", "")), w.raw("web", configMap("a", ""))
	with.Spec.Keep.DeleteNamespaces, without.Spec.Keep.DeleteNamespaces = true, true
	w.apply(with)
	w.apply(without)
	assert.NotNil(t, w.get("Namespace", "NS"))

	w.apply(with)
	removal := w.removal("web")
	removal.Keep.DeleteNamespaces = true
	w.uninstall(removal)
	assert.Nil(t, w.get("Namespace", "NS"))
}

func TestAnObjectTakenAtTheLastMomentIsSpared(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("a", ""), configMap("b", "")))
	take := sync.OnceFunc(func() { w.put("someone", annotated("b", "meta.helm.sh/release-name: other")) })
	in := w.raw("web", configMap("a", ""))
	in.Siblings.Claims = func(context.Context, kube.Ref) release.Answer {
		take()
		return release.No
	}
	assert.Empty(t, w.apply(in).Leftovers)
	assert.NotNil(t, w.get("ConfigMap", "b"))
}

func TestAHookDeletesNothingThatIsNotAHook(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("other", configMap("owned", "")))
	w.put("someone", configMap("foreign", ""))
	for _, name := range []string{"owned", "foreign"} {
		uid := w.get("ConfigMap", name).GetUID()
		in := w.raw(name, annotated(name, "helm.sh/hook: pre-install"))
		w.fails(in, wire.ReasonHookFailed, true)
		assert.Equal(t, uid, w.get("ConfigMap", name).GetUID())
	}
}

func TestHandover(t *testing.T) {
	t.Parallel()
	for _, giverFirst := range []bool{true, false} {
		w := newWorld(t)
		w.apply(w.raw("old", configMap("moved", "both: x, old: x"), configMap("stays", "")))
		uid := w.get("ConfigMap", "moved").GetUID()
		giver, taker := w.raw("old", configMap("stays", "")), w.raw("new", configMap("moved", "both: x"))
		if giverFirst {
			giver.Siblings = answer(release.Yes)
			assert.Empty(t, w.apply(giver).Leftovers)
		}
		taker.Siblings = answer(release.NotYet)
		w.refuses(taker, wire.ReasonNotOwned, false)
		taker.Siblings = answer(release.Yes)
		assert.EqualValues(t, 10, w.apply(taker).State.Created)
		w.apply(giver)
		w.uninstall(w.removal("old"))

		assert.Equal(t, uid, w.get("ConfigMap", "moved").GetUID())
		assert.Equal(t, data{"both": "x"}, w.field("ConfigMap", "moved", "data"))
	}
}

func TestLeftoversOutliveTheAgentAndGoWithNoNewRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("a", ""), configMap("left", "")))
	left := kube.Ref{Kind: "ConfigMap", Namespace: w.namespace, Name: "left"}

	var in release.Input
	for _, version := range []string{"v: two", "v: three", "v: four"} {
		in = w.raw("web", configMap("a", version))
		in.Siblings = answer(release.NotYet)
		assert.Equal(t, []release.Leftover{{Object: left}}, w.apply(in).Leftovers)
	}
	assert.Equal(t, 1, w.state("web").Leftovers)
	assert.Equal(t, "deployed", w.helmRows("list")[0].Status)

	w.restart()
	in.Siblings = answer(release.No)
	w.refuse(http.MethodDelete, "/left")
	leftovers := w.apply(in).Leftovers
	require.Len(t, leftovers, 1)
	require.ErrorContains(t, leftovers[0].Err, "delete "+left.String())

	w.restart()
	result := w.apply(in)
	assert.Empty(t, result.Leftovers)
	assert.Nil(t, w.get("ConfigMap", "left"))
	assert.Equal(t, []any{release.Unchanged, 4, 0}, []any{result.Action, w.state("web").Revision, w.state("web").Leftovers})

	begun, err := w.Uninstall(t.Context(), "shop", w.removal("web"), answer(release.NotYet))
	require.NoError(t, err)
	assert.Len(t, begun.Leftovers, 1)
	assert.False(t, begun.Gone)
	assert.Equal(t, []any{"uninstalling", 1}, []any{w.state("web").Status, w.state("web").Leftovers})
	w.uninstall(w.removal("web"))
	assert.Empty(t, w.names("ConfigMap"))
	assert.Zero(t, w.state("web"))
}

func TestUninstallObeysItsRemoval(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, c := range map[string]struct {
		source         string
		removal        assignment.Removal
		adopted        bool
		object, record bool
	}{
		"meant":          {source: "shop", removal: assignment.Removal{Generation: 12, CreatedSince: 10}},
		"another-source": {source: "other", removal: assignment.Removal{Generation: 10}, object: true, record: true},
		"written-later":  {source: "shop", removal: assignment.Removal{Generation: 9}, object: true, record: true},
		"created-before": {source: "shop", removal: assignment.Removal{Generation: 12, CreatedSince: 11}, object: true, record: true},
		"adopted":        {source: "shop", removal: assignment.Removal{Generation: 10, CreatedSince: 1}, adopted: true, object: true, record: true},
		"keep-resources": {source: "shop", removal: assignment.Removal{Generation: 10, Keep: assignment.Keep{Resources: true}}, object: true},
	} {
		in := w.raw(name, configMap(name, ""))
		if in.Spec.Helm.TakeOwnership = c.adopted; c.adopted {
			w.createNamespace()
			w.helm("install", name, writeChart(t, configMap(name, "")))
		}
		w.apply(in)
		c.removal.Release = in.Release

		changes, err := w.DiffRemoval(t.Context(), c.source, c.removal, release.Siblings{})
		require.NoError(t, err)
		assert.Equal(t, c.object, len(changes) == 0, name)
		for range 2 {
			result, err := w.Uninstall(t.Context(), c.source, c.removal, release.Siblings{})
			require.NoError(t, err)
			assert.Equal(t, release.Uninstalled{Gone: !c.record}, result, name)
		}
		assert.Equal(t, c.object, w.get("ConfigMap", name) != nil, name)
		assert.Equal(t, c.record, w.state(name).Revision > 0, name)
	}
}

func TestFailingDeleteHooks(t *testing.T) {
	t.Parallel()
	for event, stays := range map[string]bool{"pre-delete": true, "post-delete": false} {
		w := newWorld(t)
		w.apply(w.raw("web", configMap("web", ""), job("hook", "broken", "helm.sh/hook: "+event)))
		_, err := w.Uninstall(t.Context(), "shop", w.removal("web"), release.Siblings{})
		require.ErrorContains(t, err, "hook failed")
		assert.Equal(t, stays, w.get("ConfigMap", "web") != nil, event)
		assert.Equal(t, stays, w.state("web").Revision > 0, event)
	}
}
