package release_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	patience = 2 * time.Minute
	tick     = 50 * time.Millisecond
)

// atEveryKill runs attempt with the agent killed after none of its writes, after
// one, and so on until it gets through. A new agent then runs check.
func atEveryKill(t *testing.T, w *world, arrange func(), attempt func() error, check func()) {
	t.Helper()
	for writes := 0; ; writes++ {
		arrange()
		w.dieAfter(writes)
		err := attempt()
		w.restart()
		check()
		require.False(t, t.Failed(), "killed after %d writes: %v", writes, err)
		if err == nil {
			require.Greater(t, writes, 2)
			return
		}
		require.Less(t, writes, 40, "it never gets through: %v", err)
	}
}

func TestGoingBackFromAKilledUpgradeLeavesNothingOfIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("crd", widgetCRD("a", "b")))
	good := w.raw("web", configMap("kept", "a: good"), widget("w", "a: good"), configMap("old", ""))
	bad := w.raw("web", configMap("kept", "a: bad, b: bad"), widget("w", "a: bad, b: bad"), configMap("added", ""), widget("added", ""))
	bad.Spec.Copies = []assignment.Copy{{Kind: assignment.ConfigMap, Name: "copy"}}
	bad.Spec.Namespace.Labels = map[string]string{"bad": "true"}
	w.apply(good)
	uid := w.get("ConfigMap", "kept").GetUID()

	atEveryKill(t, w, func() {}, func() error {
		_, err := w.Apply(t.Context(), bad)
		return err
	}, func() {
		w.apply(good)
		assert.True(t, w.state("web").Holds(good))
		assert.Equal(t, []string{"kept", "old"}, w.names("ConfigMap"))
		assert.Equal(t, []string{"w"}, w.names(widgetKind))
		assert.Equal(t, data{"a": "good"}, w.field("ConfigMap", "kept", "data"))
		assert.Equal(t, data{"a": "good"}, w.field(widgetKind, "w", "spec"))
		assert.NotContains(t, w.get("Namespace", "NS").GetLabels(), "bad")
		assert.Equal(t, uid, w.get("ConfigMap", "kept").GetUID())
		assert.Equal(t, 1, strings.Count(strings.Join(w.statuses(), " "), "deployed"))
		assert.NotContains(t, strings.Join(w.statuses(), " "), "pending")
	})
}

func TestAKilledInstallIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hook := annotated("hook", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded")
	in := w.raw("web", hook, configMap("a", ""), configMap("b", ""))
	atEveryKill(t, w, func() { w.uninstall(w.removal("web")) }, func() error {
		_, err := w.Apply(t.Context(), in)
		return err
	}, func() {
		assert.EqualValues(t, 10, w.apply(in).State.Created)
		assert.Equal(t, []string{"a", "b"}, w.names("ConfigMap"))
	})
}

func TestAKilledUninstallIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hook := annotated("hook", `helm.sh/hook: "pre-delete,post-delete", helm.sh/hook-delete-policy: hook-succeeded`)
	atEveryKill(t, w, func() {
		w.apply(w.raw("web", configMap("a", "")))
		w.apply(w.raw("web", configMap("a", ""), configMap("b", ""), hook))
	}, func() error {
		result, err := w.Uninstall(t.Context(), "shop", w.removal("web"), release.Siblings{})
		if len(result.Leftovers) > 0 {
			return errors.New("leftovers")
		}
		return err
	}, func() {
		w.uninstall(w.removal("web"))
		assert.Empty(t, w.names("ConfigMap"))
		assert.Empty(t, w.statuses())
	})
}

func TestFailuresKeepTheDeployedRevisionAndRememberTheirObjects(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	good := w.raw("web", configMap("web", ""))
	w.apply(good)
	for _, name := range []string{"a", "b", "c"} {
		w.fails(w.raw("web", configMap(name, ""), deployment("web", "a", "replicas: -1")), wire.ReasonInvalidObject, true)
	}
	assert.Equal(t, []string{"1 deployed", "4 failed"}, w.statuses())
	assert.Equal(t, []string{"a", "b", "c", "web"}, w.names("ConfigMap"))

	good.Spec.Helm.MaxHistory = 3
	w.apply(good)
	assert.Equal(t, []string{"web"}, w.names("ConfigMap"))
	assert.Equal(t, []string{"1 superseded", "4 failed", "5 deployed"}, w.statuses())
}

func TestALostFinalRecordIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuse(http.MethodPut, ".v1")
	w.fails(w.raw("web", configMap("web", "")), wire.ReasonAPIError, false)
	assert.Equal(t, []string{"1 pending-install"}, w.statuses())
}

func TestCancellingFinishesTheWriteUnderWayAndSendsNoMore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if writesObject(r) {
			cancel()
		}
		return nil, nil
	})
	in := w.raw("web", configMap("web", ""), deployment("web", "a", ""))
	in.Spec.Helm.Atomic = true
	_, writes := w.during(func() {
		_, err := w.Apply(ctx, in)
		require.ErrorIs(t, err, context.Canceled)
	})
	assert.Contains(t, writes[len(writes)-1], "configmaps")
	assert.NotNil(t, w.get("ConfigMap", "web"))
	assert.Equal(t, []string{"1 pending-install"}, w.statuses())

	w.apply(in)
	assert.Equal(t, []string{"1 deployed"}, w.statuses())
}

// unhealthyOnce fails the first wait, and lets that of a rollback pass.
func unhealthyOnce(in release.Input, atomic bool) release.Input {
	in.Spec.Helm.Atomic, in.Spec.Helm.TimeoutSeconds, in.Spec.Helm.TakeOwnership = atomic, 60, true
	verdicts := []error{errors.New("0 of 1 replicas"), nil}
	in.Wait = func(context.Context, []*unstructured.Unstructured) (err error) {
		err, verdicts = verdicts[0], verdicts[1:]
		return err
	}
	return in
}

func TestAtomic(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fails(unhealthyOnce(w.raw("web", configMap("web", ""), claim("data", "fast")), true), wire.ReasonUnhealthy, true)
	assert.Empty(t, w.names("ConfigMap"))
	assert.Empty(t, w.statuses())
	assert.NotNil(t, w.get("PersistentVolumeClaim", "data"))

	w.put("someone", configMap("adopted", ""))
	for range 2 {
		w.fails(unhealthyOnce(w.raw("taker", configMap("adopted", ""), configMap("new", "")), true), wire.ReasonUnhealthy, true)
		assert.Equal(t, []string{"adopted"}, w.names("ConfigMap"))
	}

	good := w.raw("web", configMap("web", "v: good"), configMap("old", ""), annotated("undone", "helm.sh/hook: post-rollback"))
	w.apply(good)
	bad := w.raw("web", configMap("web", "v: bad, more: bad"), configMap("new", ""), configMap("adopted", ""))
	assert.Contains(t, w.fails(unhealthyOnce(bad, true), wire.ReasonUnhealthy, true).text, "0 of 1 replicas; being atomic it was rolled back to revision 1")
	assert.Equal(t, data{"v": "good"}, w.field("ConfigMap", "web", "data"))
	assert.Equal(t, []string{"adopted", "old", "undone", "web"}, w.names("ConfigMap"))
	assert.True(t, w.state("web").Holds(good))
	assert.Equal(t, "Rollback to 1", w.helmRows("history", "web")[1].Description)

	w.fails(unhealthyOnce(bad, false), wire.ReasonUnhealthy, false)
	assert.Equal(t, "bad", w.field("ConfigMap", "web", "data", "v"))
	assert.Equal(t, []string{"3 deployed", "4 failed"}, w.statuses())
}

// Objects of one kind are written on several goroutines.
func TestAPanicReachesTheCallerAndIsRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, version := range []string{"installed", "upgraded"} {
		in := w.raw("web", configMap("a", "v: "+version), configMap("b", "v: "+version))
		w.setFault(func(r *http.Request) (*http.Response, error) {
			if writesObject(r) {
				panic("hunter2")
			}
			return nil, nil
		})
		var cause any
		func() {
			defer func() { cause = recover() }()
			_, _ = w.Apply(t.Context(), in)
		}()
		require.IsType(t, panics.Relayed{}, cause, version)
		assert.Contains(t, cause.(panics.Relayed).Stack, "writeObject")
		assert.NotContains(t, cause.(panics.Relayed).Stack, "hunter2")

		w.setFault(nil)
		w.apply(in)
		assert.Equal(t, version, w.field("ConfigMap", "b", "data", "v"))
	}
}
