package release_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestHooks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hooks := []string{
		job("migrate", "app", `helm.sh/hook: "pre-install,pre-upgrade"`),
		annotated("first", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded`),
		annotated("after", "helm.sh/hook: post-install"),
		annotated("farewell", "helm.sh/hook: pre-delete"),
		annotated("epitaph", "helm.sh/hook: post-delete"),
		annotated("test", "helm.sh/hook: test"),
	}
	in := w.raw("web", append(hooks, configMap("web", ""), job("task", "app", ""))...)
	in.Spec.Helm.TimeoutSeconds = 120
	var awaited []string
	in.Wait = func(_ context.Context, objects []*unstructured.Unstructured) error {
		for _, o := range objects {
			awaited = append(awaited, o.GetName())
		}
		assert.Equal(t, []string{"web"}, w.names("ConfigMap"), "post-install hooks wait for readiness")
		assert.NotNil(t, w.field("Job.batch", "migrate", "status", "completionTime"))
		return nil
	}
	assert.Len(t, w.apply(in).Objects, 2)
	assert.Equal(t, []string{"web"}, awaited, "Jobs count only with WaitForJobs")
	assert.Equal(t, []string{"after", "web"}, w.names("ConfigMap"))
	assert.Contains(t, w.helm("get", "hooks", "web"), "migrate")

	uid := w.get("Job.batch", "migrate").GetUID()
	w.apply(w.raw("web", append(hooks, configMap("web", "v: two"))...))
	assert.NotEqual(t, uid, w.get("Job.batch", "migrate").GetUID())

	failure := w.fails(w.raw("web", job("migrate", "broken", "helm.sh/hook: pre-upgrade"), configMap("web", "v: three")), wire.ReasonHookFailed, true)
	assert.Contains(t, failure.text, "migrate failed")
	assert.Equal(t, "two", w.field("ConfigMap", "web", "data", "v"))

	// The failed Job is in the way, and its policy would never delete it.
	mended := job("migrate", "app", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded")
	w.apply(w.raw("web", append(hooks[1:], mended, configMap("web", "v: four"))...))
	assert.Nil(t, w.get("Job.batch", "migrate"))

	w.uninstall(w.removal("web"))
	assert.Equal(t, []string{"after", "epitaph", "farewell"}, w.names("ConfigMap"))
}

func TestAHookThatHangsTimesOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	defer server.Hold(w.namespace, "slow")()
	in := w.raw("web", job("slow", "app", "helm.sh/hook: pre-install"), configMap("web", ""))
	in.Spec.Helm.TimeoutSeconds = 1
	assert.Contains(t, w.fails(in, wire.ReasonHookFailed, false).text, "timed out")
	assert.Equal(t, []string{"1 failed"}, w.statuses())
}

func TestAHookOutlastsAnAPIServerThatFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var reads atomic.Int64
	var created atomic.Bool
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/jobs") {
			created.Store(true)
		}
		if created.Load() && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/jobs") && reads.Add(1) <= 3 {
			return nil, errors.New("restarting")
		}
		return nil, nil
	})
	w.apply(w.raw("web", job("migrate", "app", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed"), configMap("web", "")))
	assert.Greater(t, reads.Load(), int64(3))
}

func TestAnAtomicUpgradeWhoseHookHangsIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("web", "v: one")))
	defer server.Hold(w.namespace, "slow")()
	in := w.raw("web", job("slow", "app", "helm.sh/hook: post-upgrade"), configMap("web", "v: two"))
	in.Spec.Helm.TimeoutSeconds, in.Spec.Helm.Atomic = 1, true
	assert.Contains(t, w.fails(in, wire.ReasonHookFailed, true).text, "rolled back")
}

func TestARenamedReleaseRunsNoDeleteHooks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ moved, left []string }{
		"renamed":          {moved: []string{"a", "b"}, left: []string{"a", "b"}},
		"one object moved": {moved: []string{"a"}, left: []string{"a", "wipe"}},
	} {
		w := newWorld(t)
		w.apply(w.raw("old", configMap("a", ""), configMap("b", ""), configMap("c", ""), annotated("wipe", "helm.sh/hook: pre-delete")))
		var documents []string
		for _, moved := range c.moved {
			documents = append(documents, configMap(moved, ""))
		}
		taker := w.raw("new", documents...)
		taker.Siblings = answer(release.Yes)
		w.apply(taker)
		w.uninstall(w.removal("old"))
		assert.Equal(t, c.left, w.names("ConfigMap"), name)
	}
}

func TestPostRenderAndForcedNamespaceReachHooks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	content := w.chart("web", map[string]string{
		"templates/a.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: elsewhere}}",
		"templates/hook.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, namespace: elsewhere, annotations: {helm.sh/hook: pre-install}}}",
	}, nil).Content
	content.PostRender = &assignment.PostRender{Dir: "k", Files: tree.Tree{"k/kustomization.yaml": []byte("namePrefix: k-")}}
	in := w.input("web", content, nil)
	in.Spec.Namespace.Force = true
	assert.Len(t, w.apply(in).Objects, 1)
	assert.Equal(t, []string{"k-a", "k-hook"}, w.names("ConfigMap"))
	assert.NotContains(t, w.helm("get", "manifest", "web"), "elsewhere")
}
