package release_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const setKind = "StatefulSet.apps"

// greedySet is a StatefulSet that takes its claim, data-db-0, with it.
func greedySet(metadata, size string) string {
	return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, ` + metadata + `}, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
  selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}]}}`
}

func (w *world) ownerReference(kind, name string) string {
	owner := w.get(kind, name)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", owner.GetAPIVersion(), owner.GetKind(), name, owner.GetUID())
}

// ownedClaim waits until the StatefulSet owns its claim, and returns that claim's UID.
func (w *world) ownedClaim() any {
	w.eventually(func() bool {
		claim := w.get(claimKind, "data-db-0")
		return claim != nil && len(claim.GetOwnerReferences()) > 0 && len(w.names("ControllerRevision.apps")) > 0
	}, "the StatefulSet does not own its claim")
	return w.get(claimKind, "data-db-0").GetUID()
}

// collected waits until the garbage collector has been through a StatefulSet's dependents.
func (w *world) collected() {
	w.eventually(func() bool { return len(w.names("ControllerRevision.apps"))+len(w.names("Pod")) == 0 }, "the StatefulSet's dependents stay")
}

func (w *world) tryUninstall(removal assignment.Removal, siblings release.Siblings) release.Uninstalled {
	w.t.Helper()
	result, err := w.Uninstall(w.t.Context(), "shop", removal, siblings)
	require.NoError(w.t, err)
	return result
}

func TestNoDeleteCascadesToAClaim(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*world){
		"pruned": func(w *world) {
			w.settle(w.raw("web", configMap("web", "")))
			w.collected()
		},
		"uninstalled": func(w *world) {
			w.uninstall(w.removal("web"))
			w.collected()
		},
		"replaced": func(w *world) {
			in := w.raw("web", greedySet("", "2Gi"))
			in.Spec.Helm.Force, in.Spec.Keep.DeleteClaims = true, true
			changes, err := w.Diff(t.Context(), in)
			require.NoError(w.t, err)
			assert.Contains(w.t, changes.String(), "deletes it and makes it anew")
			w.apply(in)
			w.eventually(func() bool {
				owners := w.get(claimKind, "data-db-0").GetOwnerReferences()
				return len(owners) == 1 && owners[0].UID == w.get(setKind, "db").GetUID()
			}, "the new StatefulSet does not get the claim")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newManagedWorld(t)
			w.apply(w.raw("web", greedySet("", "1Gi")))
			uid := w.ownedClaim()
			remove(w)
			require.NotNil(t, w.get(claimKind, "data-db-0"))
			assert.Equal(t, uid, w.get(claimKind, "data-db-0").GetUID())
		})
	}

	t.Run("by way of another owner", func(t *testing.T) {
		t.Parallel()
		w := newManagedWorld(t)
		w.apply(w.raw("web", configMap("cluster", "")))
		w.put("operator", greedySet(w.ownerReference("ConfigMap", "cluster"), "1Gi"))
		w.ownedClaim()
		w.uninstall(w.removal("web"))
		w.collected()
		assert.NotNil(t, w.get(claimKind, "data-db-0"))
	})
	t.Run("by way of a Namespace", func(t *testing.T) {
		t.Parallel()
		w := newManagedWorld(t)
		tenant := w.raw("web", partRole)
		tenant.Release.Namespace += "-home"
		w.apply(tenant)
		owned := w.ownerReference(roleKind, w.expand("NS-part"))
		w.put("operator", strings.Replace(namespace("NS"), "name: NS", "name: NS, "+owned, 1))
		w.put("someone", claim("data", "fast"))
		w.put("operator", strings.Replace(configMap("witness", ""), "name: witness", "name: witness, "+owned, 1))
		w.uninstall(assignment.Removal{Release: tenant.Release, Generation: 10})
		w.eventually(func() bool { return w.get("ConfigMap", "witness") == nil }, "the garbage collector does not come")
		assert.Empty(t, w.get("Namespace", "NS").GetOwnerReferences())
		assert.NotNil(t, w.get(claimKind, "data"))
	})
	t.Run("unless the source allows it", func(t *testing.T) {
		t.Parallel()
		w := newManagedWorld(t)
		w.apply(w.raw("web", greedySet("", "1Gi")))
		w.ownedClaim()
		removal := w.removal("web")
		removal.Keep.DeleteClaims = true
		w.uninstall(removal)
		w.eventually(func() bool { return w.get(claimKind, "data-db-0") == nil }, "the claim stays")
	})
}

func TestAKilledDeleteNeitherLosesAClaimNorStaysHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	atEveryKill(t, w, func() {
		w.namespace += "a"
		w.apply(w.raw("web", configMap("owner", "")))
		w.put("operator", strings.Replace(claim("data", "fast"), "name: data", "name: data, "+w.ownerReference("ConfigMap", "owner"), 1))
	}, func() error {
		result, err := w.Uninstall(t.Context(), "shop", w.removal("web"), release.Siblings{})
		if len(result.Leftovers) > 0 {
			return errors.New("leftovers")
		}
		return err
	}, func() {
		orphaned := len(w.get(claimKind, "data").GetOwnerReferences()) == 0
		assert.True(t, orphaned || len(w.names("ConfigMap")) == 1)
		w.uninstall(w.removal("web"))
		assert.Empty(t, w.names("ConfigMap"))
		assert.Empty(t, w.get(claimKind, "data").GetOwnerReferences())
	})
}

func TestANamespaceOrCRDThatHoldsAClaimStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", namespace("NS"), widgetCRD("a")))
	w.put("someone", widget("db", ""))
	w.put("operator", strings.Replace(claim("data", "fast"), "name: data", "name: data, "+w.ownerReference(widgetKind, "db"), 1))
	removal := w.removal("web")
	removal.Keep = assignment.Keep{DeleteCRDs: true, DeleteNamespaces: true}
	w.uninstall(removal)
	assert.NotNil(t, w.get("Namespace", "NS"))
	assert.NotNil(t, w.get(crdKind, crdName))
}

func TestAVolumeStaysWithItsClaim(t *testing.T) {
	t.Parallel()
	w := newManagedWorld(t)
	volume := func(name string) string {
		return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + name + "}, spec: {storageClassName: " + name +
			", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}"
	}
	in := w.raw("web", volume("NS"), volume("NS-spare"), claim("data", "NS"))
	w.apply(in)
	w.eventually(func() bool { return w.field(claimKind, "data", "status", "phase") == "Bound" }, "the claim is not bound")
	w.uninstall(w.removal("web"))
	assert.NotNil(t, w.get("PersistentVolume", "NS"))
	assert.Nil(t, w.get("PersistentVolume", "NS-spare"))

	w.eventually(func() bool { _, err := w.Apply(t.Context(), in); return err == nil }, "it does not come back")
	assert.Equal(t, "data", w.field("PersistentVolume", "NS", "spec", "claimRef", "name"))
	removal := w.removal("web")
	removal.Keep.DeleteClaims = true
	w.uninstall(removal)
	assert.Nil(t, w.get("PersistentVolume", "NS"))
}

const (
	finalize  = "{metadata: {finalizers: [example.com/cleanup]}}"
	finalized = "{metadata: {finalizers: null}}"
)

func TestOneTerminatingObjectHoldsBackOnlyItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("stuck", ""), app("", "", ""))
	w.apply(in)
	w.edit("ConfigMap", "stuck", finalize)
	w.helm("uninstall", "web")

	assert.Contains(t, w.fails(in, wire.ReasonTerminating, false).text, "example.com/cleanup")
	assert.NotNil(t, w.get(deploymentKind, "web"))
	w.edit("ConfigMap", "stuck", finalized)
	w.apply(in)
	assert.NotNil(t, w.get("ConfigMap", "stuck"))
	assert.Equal(t, []string{"1 deployed"}, w.statuses())
}

func TestAnOperatorOutlastsWhatItFinalizes(t *testing.T) {
	t.Parallel()
	t.Run("in its own release", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.apply(w.raw("web", widgetCRD("a"), widget("w", ""), configMap("held", ""), app("", "", "")))
		for kind, name := range map[string]string{widgetKind: "w", "ConfigMap": "held"} {
			w.edit(kind, name, finalize)
		}
		for _, held := range [][2]string{{"ConfigMap", "held"}, {widgetKind, "w"}} {
			leftovers := w.tryUninstall(w.removal("web"), release.Siblings{}).Leftovers
			require.NotEmpty(t, leftovers)
			assert.Equal(t, held[1], leftovers[0].Object.Name)
			assert.Contains(t, leftovers[0].Waits, "example.com/cleanup")
			assert.NotNil(t, w.get(deploymentKind, "web"))
			w.edit(held[0], held[1], finalized)
		}
		w.uninstall(w.removal("web"))
		assert.Nil(t, w.get(deploymentKind, "web"))
	})
	t.Run("that one of its own owns", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.apply(w.raw("web", widgetCRD("a"), widget("w", ""), configMap("used", ""), app("", "", "")))
		w.put("operator", strings.Replace(widget("child", ""), "name: child", "name: child, finalizers: [example.com/cleanup], "+w.ownerReference(widgetKind, "w"), 1))
		assert.False(t, w.tryUninstall(w.removal("web"), release.Siblings{}).Gone)
		assert.NotNil(t, w.get(deploymentKind, "web"))
	})
	t.Run("but not what Kubernetes holds until its users are gone", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.apply(w.raw("web", configMap("used", ""), app("", "", "")))
		w.edit("ConfigMap", "used", "{metadata: {finalizers: [kubernetes.io/use-protection]}}")
		assert.True(t, w.tryUninstall(w.removal("web"), release.Siblings{}).Gone)
	})
	t.Run("in another release", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.apply(w.chart("operator", map[string]string{"crds/a.yaml": widgetCRD("a"), "templates/a.yaml": app("", "", "")}, nil))
		w.apply(w.raw("db", widget("w", "")))
		w.edit(widgetKind, "w", finalize)
		leaving := release.Siblings{Leaving: func(other assignment.Release) bool { return other.Name == "db" }}
		assert.False(t, w.tryUninstall(w.removal("operator"), leaving).Gone)
		require.NoError(t, w.api(widgetKind).Delete(t.Context(), "w", metav1.DeleteOptions{}))
		assert.False(t, w.tryUninstall(w.removal("operator"), release.Siblings{}).Gone)
		assert.NotNil(t, w.get(deploymentKind, "web"))
		w.edit(widgetKind, "w", finalized)
		assert.True(t, w.tryUninstall(w.removal("operator"), release.Siblings{}).Gone)
	})
}

func TestWhatPodsUseIsPrunedAfterTheyHaveRolled(t *testing.T) {
	t.Parallel()
	version := func(name string) []string {
		return []string{configMap(name, ""), app("envFrom: [{configMapRef: {name: "+name+"}}]", "", "")}
	}
	t.Run("its own", func(t *testing.T) {
		t.Parallel()
		w := newManagedWorld(t)
		w.apply(w.raw("web", version("one")...))
		w.eventually(func() bool { return w.field(deploymentKind, "web", "status", "readyReplicas") != nil }, "no pod is ready")
		in := w.raw("web", configMap("two", ""), strings.Replace(version("two")[1], "image: app", "image: broken", 1))
		assert.Len(t, w.apply(in).Leftovers, 1)
		w.eventually(func() bool { return len(w.names("Pod")) == 2 }, "no new pod starts")
		assert.Len(t, w.apply(in).Leftovers, 1)
		assert.NotNil(t, w.get("ConfigMap", "one"))

		w.settle(w.raw("web", version("three")...))
		assert.Nil(t, w.get("ConfigMap", "one"))
		assert.Nil(t, w.get("ConfigMap", "two"))
	})
	t.Run("another release's", func(t *testing.T) {
		t.Parallel()
		w := newManagedWorld(t)
		w.apply(w.raw("config", configMap("one", ""), configMap("unused", "")))
		w.apply(w.raw("web", version("one")[1]))
		w.eventually(func() bool { return len(w.names("Pod")) == 1 }, "no pod starts")
		in := w.raw("config", configMap("two", ""))
		leftovers := w.apply(in).Leftovers
		require.Len(t, leftovers, 1)
		assert.Contains(t, leftovers[0].Waits, "Pod web-")

		w.apply(w.raw("web", version("two")[1]))
		w.settle(in)
		assert.Nil(t, w.get("ConfigMap", "one"))
	})
}

func TestACRDNeverGoesBackwards(t *testing.T) {
	t.Parallel()
	second := strings.Replace(widgetCRD("a"), "versions: [{name: v1, served: true, storage: true,",
		"versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}, {name: v1, served: true, storage: false,", 1)
	for name, newer := range map[string]string{"a version": second, "a field": widgetCRD("a", "b")} {
		for _, path := range []string{"crds/crd.yaml", "templates/crd.yaml"} {
			t.Run(name+" in "+path, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				chart := func(crd, value string) release.Input {
					return w.chart("web", map[string]string{path: crd, "templates/a.yaml": widget("w", "a: "+value)}, nil)
				}
				w.apply(chart(widgetCRD("a"), "one"))
				assert.Empty(t, w.apply(chart(newer, "two")).State.Warnings())
				spec := w.field(crdKind, crdName, "spec")

				back := chart(widgetCRD("a"), "one")
				changes, err := w.Diff(t.Context(), back)
				require.NoError(t, err)
				assert.Len(t, changes, 1)
				assert.Contains(t, strings.Join(w.apply(back).State.Warnings(), ""), "this release's copy is older")
				w.apply(w.chart("other", map[string]string{"crds/crd.yaml": widgetCRD("a"), "templates/a.yaml": configMap("other", "")}, nil))
				assert.Equal(t, spec, w.field(crdKind, crdName, "spec"))
				assert.Equal(t, "one", w.field(widgetKind, "w", "spec", "a"))
			})
		}
	}
}

func TestChartsSeeAnAPIAsSoonAsItIsServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.chart("web", map[string]string{"templates/a.yaml": `{{ if not (.Capabilities.APIVersions.Has "NS.example.com/v1/Widget") }}{{ fail "no CRD" }}{{ end }}` + "\n" + configMap("web", "")}, nil)
	_, err := w.Apply(t.Context(), in)
	var refusal *release.Error
	require.ErrorAs(t, err, &refusal)
	assert.True(t, refusal.NeedsAPI)

	other := newWorld(t)
	other.apply(other.raw("crd", w.expand(widgetCRD("a"))))
	w.apply(in)
}
