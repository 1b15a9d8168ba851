package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

func (w *world) patchWeb(patch string) *appsv1.Deployment {
	patched, err := server.Client.AppsV1().Deployments(w.namespace).Patch(w.Context(), "web", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	assert.NoError(w, err)
	return patched
}

// deleteApp deletes the ConfigMap of the bundle app.
func (w *world) deleteApp() {
	require.NoError(w, server.Client.CoreV1().ConfigMaps(w.namespace).Delete(w.Context(), "app", metav1.DeleteOptions{}))
}

func TestDriftAndIllHealthAreShown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", ""), valuesSecret("hidden", "a: before"), workload("web", "one"))

	w.edit("a", "edited")
	assert.Equal(t, []wire.ObjectStatus{{
		Kind: "ConfigMap", Namespace: w.namespace, Name: "app", Message: "it differs from the release", Details: []string{"data.a was changed"},
	}}, w.reaches("app", wire.StateModified, wire.ReasonDrifted).Objects)
	w.edit("a", "default")
	w.reaches("app", wire.StateReady, "")
	w.deleteApp()
	assert.Contains(t, w.reaches("app", wire.StateModified, wire.ReasonDrifted).Message, "missing")

	// This also takes Helm's label off, and so the Secret out of the watch.
	w.putSecret("hidden", "values.yaml", "a: after")
	assert.Contains(t, w.reaches("hidden", wire.StateModified, wire.ReasonDrifted).Objects[0].Details, `data["values.yaml"] was changed`)

	mend := server.Break(w.namespace, "web")
	w.reaches("web", wire.StateNotReady, wire.ReasonUnhealthy)
	mend()
	w.reaches("web", wire.StateReady, "")
	require.NoError(t, server.Client.AppsV1().Deployments(w.namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	assert.Len(t, w.reaches("web", wire.StateNotReady, wire.ReasonDrifted).Objects, 1)
}

func TestDriftIsRepairedWithNoHubAndNoRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").correcting().reading(assignment.Secret, "values"), valuesSecret("values", "a: one"))
	w.hubDown.Store(true)
	assert.Empty(t, writes(w.requestsDuring(func() {
		w.restart()
		w.reaches("app", wire.StateReady, "")
	})))

	w.edit("a", "edited")
	w.shows("app", "one,default")
	w.deleteApp()
	w.shows("app", "one,default")
	assert.Equal(t, 1, w.reaches("app", wire.StateReady, "").Revision)
}

func TestRepairsBackOffWhenFought(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").correcting())
	repairs := writes(w.requestsDuring(func() {
		w.until("the fight is reported", func() bool {
			w.edit("a", "mine")
			return strings.Contains(w.status("app").Message, "keeps undoing")
		})
	}))
	repairs = mentioning("/configmaps/", repairs)
	require.GreaterOrEqual(t, len(repairs), 3)
	first, third := repairs[0].Time, repairs[len(repairs)-1].Time
	assert.Greater(t, third.Sub(first), 2*time.Second)
}

func TestWhatOthersMaySetIsNotDrift(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	web := workload("web", "one").and(settings("app", "")).and(bundle{template: `
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {}}, spec: {clusterIP: "", ports: [{port: 80, targetPort: 0}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: one}]}}}}`,
	}).correcting().with(func(s *assignment.Spec) {
		s.Drift.ComparePatches = []assignment.ComparePatch{{APIVersion: "v1", Kind: "ConfigMap", JSONPointers: []string{"/data/b"}}}
	})
	w.deploy(web)
	assert.Empty(t, writes(w.requestsDuring(func() {
		w.patchWeb(`{"metadata":{"labels":{"team":"x"}},"spec":{"replicas":5,"template":{"spec":{"containers":[{"name":"sidecar","image":"proxy"}]}}}}`)
		w.edit("b", "theirs")
		require.NoError(t, server.Client.BatchV1().Jobs(w.namespace).Delete(t.Context(), "once", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		w.restart()
		w.reaches("web", wire.StateReady, "")
	})))

	// A repair leaves all of that as it is.
	w.edit("a", "edited")
	w.shows("app", "default,theirs")
	w.patchWeb(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"two"}]}}}}`)
	var repaired *appsv1.Deployment
	w.until("the image is back", func() bool {
		repaired = w.patchWeb(`{}`)
		return !strings.Contains(fmt.Sprint(repaired.Spec.Template.Spec.Containers), "two")
	})
	assert.EqualValues(t, 5, *repaired.Spec.Replicas)
	assert.Len(t, repaired.Spec.Template.Spec.Containers, 2)
}

func TestAnObjectThatRepeatsAListKeyDriftsLikeAnyOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	web := workload("web", "one, env: [{name: A, value: x}, {name: A, value: z}]").correcting()
	w.deploy(web)
	// A new agent has to ask the API server about hostNetwork, which it dropped.
	assert.Empty(t, writes(w.requestsDuring(func() {
		w.restart()
		w.reaches("web", wire.StateReady, "")
	})))
	w.patchWeb(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"two"}]}}}}`)
	w.until("the image is back", func() bool { return w.patchWeb(`{}`).Spec.Template.Spec.Containers[0].Image == "one" })
	assert.Equal(t, 1, w.reaches("web", wire.StateReady, "").Revision)
}

func TestAReleaseDeletedByHandIsInstalledAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "a: one"))
	w.deleteApp()
	w.deleteSecrets("owner=helm")
	w.shows("app", "one,default")
	assert.Equal(t, 1, w.reaches("app", wire.StateReady, "").Revision)
}

func TestAnObjectIsFollowedAfterItsAPIVersionHasGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(w *world) { w.resync = time.Second })
	crd := func(first bool) bundle {
		return bundle{name: "crd", template: fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: dials.%[1]s.test}, spec: {group: %[1]s.test, scope: Namespaced, names: {kind: Dial, plural: dials}, versions: [
    {name: v1, served: %[2]t, storage: true, schema: {openAPIV3Schema: {type: object}}},
    {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`, w.namespace, first)}
	}
	dial := bundle{name: "dial", template: "{apiVersion: " + w.namespace + ".test/v1, kind: Dial, metadata: {name: dial}}"}.after("crd")
	w.deploy(crd(true), dial)
	w.deliver(w.set(crd(false), dial))

	w.until("it is watched in the version that is left", func() bool {
		requests, err := w.user.Requests()
		return err == nil && len(mentioning(".test/v2/dials", requests)) > 0
	})
	w.reaches("dial", wire.StateReady, "")
}

func TestASilentWatchIsCaught(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy), func(w *world) { w.resync = 2 * time.Second })
	w.putSecret("outside", "values.yaml", "a: one")
	w.deploy(settings("app", "").correcting(), settings("reader", "").reading(assignment.Secret, "outside"))
	proxy.SilenceWatches()
	w.edit("a", "edited")
	w.putSecret("outside", "values.yaml", "a: two")
	w.shows("app", "default,default")
	w.shows("reader", "two,default")
}

func TestASilentWatchNeitherPassesNorFailsAnUpgrade(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy))
	// Taking a field out leaves the old object looking like neither drift nor ill health.
	plain := workload("web", "one")
	first := plain
	first.template += "  minReadySeconds: 1\n"
	w.deploy(first)
	// Only an open watch can be silenced.
	mend := server.Break(w.namespace, "web")
	w.reaches("web", wire.StateNotReady, wire.ReasonUnhealthy)
	mend()
	w.reaches("web", wire.StateReady, "")
	proxy.SilenceWatches()
	letGo := server.Hold(w.namespace, "web")

	w.afterApply.Store(new(func(release.Result) error { return errors.New("the answer was lost") }))
	done := w.begin(w.stage(w.set(plain)))
	w.reaches("web", wire.StateNotReady, wire.ReasonUnhealthy)
	assert.Empty(t, done, "it was called ready on its old status")
	letGo()
	assert.Equal(t, wire.Result{Ready: 1}, w.finish(done))
}

func TestAPauseStopsOwnWritesAcrossARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "a: one")
	require.NoError(t, w.Pause(t.Context(), false, []string{"shop"}))
	w.deploy(settings("app", "").correcting(), settings("reader", "").reading(assignment.Secret, "outside"))
	assert.Empty(t, writes(w.requestsDuring(func() {
		w.edit("a", "edited")
		w.putSecret("outside", "values.yaml", "a: two")
		for range 2 {
			w.reaches("app", wire.StateModified, wire.ReasonDrifted)
			w.reaches("reader", wire.StatePaused, "")
			w.restart()
		}
	})))
	require.NoError(t, w.Pause(t.Context(), false, nil))
	w.shows("app", "default,default")
	w.shows("reader", "two,default")
}

func TestASlowRunIsNotDoubtedForAWatchThatLagsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	name := w.release("app")
	w.afterApply.Store(new(func(result release.Result) error {
		return wait.PollUntilContextTimeout(t.Context(), tick, patience, true, func(context.Context) (bool, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if !sameState(w.watchedState(name), result.State) {
				return false, nil
			}
			// As if the run had taken long, and its last write had yet to come by the watch.
			delete(w.records, name)
			w.sources["shop"].owners[name].recheckAt = time.Now()
			return true, nil
		})
	}))

	w.deploy(settings("app", ""))
	const doubt = "reading the release's history again"
	w.until("the watch, which stays behind, is doubted after all", func() bool { return w.logs.FilterMessage(doubt).Len() > 0 })
	ready := w.logs.FilterField(zap.String("state", string(wire.StateReady))).All()[0]
	assert.True(t, ready.Time.Before(w.logs.FilterMessage(doubt).All()[0].Time), "it was doubted before the release was ready")
}

func TestRequestsDoNotGrowWithReleasesAtRest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(w *world) { w.resync = time.Second })
	_, err := server.Client.CoreV1().ConfigMaps(w.namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "outside"}, Data: map[string]string{"values.yaml": "a: one"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	var bundles []bundle
	for i := range 20 {
		bundles = append(bundles, settings(fmt.Sprint("app", i), "").reading(assignment.ConfigMap, "outside"))
	}
	w.deploy(bundles...)
	w.restart()
	assert.Equal(t, wire.Result{Ready: 20}, w.deliver(w.set(bundles...)))

	requests := w.requestsDuring(func() {
		lists := func() int {
			all, _ := w.user.Requests()
			return len(mentioning("/serviceaccounts", all))
		}
		before := lists()
		w.until("two full comparisons have passed", func() bool { return lists() >= before+5 })
	})
	for _, r := range requests {
		assert.Contains(t, []string{"list", "watch"}, r.Verb, r.String())
		assert.NotContains(t, r.URI, "name%3Dapp", "no request is about one release")
	}
}
