package release_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	jobKind   = "Job.batch"
	claimKind = "PersistentVolumeClaim"
	elsewhere = "{apiVersion: v1, kind: ConfigMap, metadata: {name: monitor, namespace: NS-later}}"
)

func hookClaim(events string) string {
	return strings.Replace(claim("data", "fast"), "{name: data}", `{name: data, annotations: {helm.sh/hook: "`+events+`"}}`, 1)
}

// database has a generated password in a pre-install hook, and another among its objects.
func database(more ...string) map[string]string {
	return map[string]string{"templates/all.yaml": strings.Join(append([]string{
		"{apiVersion: v1, kind: Secret, metadata: {name: root, annotations: {helm.sh/hook: pre-install}}, stringData: {password: x{{ randAlpha 12 }} }}",
		hookClaim("pre-install"),
		configMap("app", "token: x{{ randAlpha 12 }}, install: '{{ .Release.IsInstall }}'"),
	}, more...), "\n---\n")}
}

// databaseData returns what must outlast every attempt at database.
func (w *world) databaseData() []any {
	return []any{w.field("Secret", "root", "data"), w.get(claimKind, "data").GetUID()}
}

// creations counts the requests that make an object of a resource.
func creations(requests []string, resource string) (count int) {
	for _, request := range requests {
		if strings.HasPrefix(request, "POST ") && strings.Contains(request, "/"+resource+"?") {
			count++
		}
	}
	return count
}

func TestAHookThatEndsAndIsDeletedAtOnceIsJudgedByItsEnd(t *testing.T) {
	t.Parallel()
	w := newManagedWorld(t)
	expiring := func(image string) string {
		return strings.Replace(job("migrate", image, "helm.sh/hook: pre-upgrade"), "spec: {template", "spec: {backoffLimit: 0, ttlSecondsAfterFinished: 0, template", 1)
	}
	w.apply(w.raw("web", configMap("web", "v: one")))
	// Only a watch can see the end: no read of the Job gets through while it exists.
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/jobs/migrate") {
			w.eventually(func() bool { return len(w.names(jobKind)) == 0 }, "the Job does not expire")
		}
		return nil, nil
	})
	w.apply(w.raw("web", expiring("app"), configMap("web", "v: two")))

	failing := make(chan failure)
	defer w.server.Hold(w.namespace, "")()
	go func() {
		defer close(failing)
		failing <- w.fails(w.raw("web", expiring("next"), configMap("web", "v: three")), wire.ReasonHookFailed, true)
	}()
	w.eventually(func() bool { return w.runningPod() != "" }, "the hook has no pod")
	w.edit("Pod", w.runningPod(), "{status: {phase: Failed}}", "status")
	assert.Contains(t, (<-failing).text, "migrate failed")
	assert.Equal(t, "two", w.field("ConfigMap", "web", "data", "v"))
}

// runningPod names a pod that has not ended, if there is one.
func (w *world) runningPod() string {
	pods, err := w.api("Pod").List(w.t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	require.NoError(w.t, err)
	if len(pods.Items) == 0 {
		return ""
	}
	return pods.Items[0].GetName()
}

func TestAHookThatIsDeletedWhileItRunsHasFailed(t *testing.T) {
	t.Parallel()
	for kind, hook := range map[string]string{
		jobKind: job("slow", "app", "helm.sh/hook: pre-install"),
		"Pod":   "{apiVersion: v1, kind: Pod, metadata: {name: slow, annotations: {helm.sh/hook: pre-install}}, spec: {containers: [{name: a, image: a}]}}",
	} {
		w := newWorld(t)
		release := server.Hold(w.namespace, "slow")
		remove := sync.OnceFunc(func() {
			assert.NoError(t, w.api(kind).Delete(t.Context(), "slow", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		})
		w.setFault(func(r *http.Request) (*http.Response, error) {
			if r.URL.Query().Get("watch") == "true" {
				remove()
			}
			return nil, nil
		})
		assert.Contains(t, w.fails(w.raw("web", hook, configMap("web", "")), wire.ReasonHookFailed, true).text, "deleted before it was seen to succeed")
		assert.Nil(t, w.get("ConfigMap", "web"))
		release()
	}
}

func TestARetryGoesOnWithItsRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("app", "")))
	in := w.chart("web", map[string]string{"templates/all.yaml": strings.Join([]string{
		job("migrate-{{ randAlpha 5 | lower }}", "app", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded"),
		configMap("app", "token: x{{ randAlpha 12 }}"), "{apiVersion: v1, kind: Service, metadata: {name: s, namespace: NS-later}, spec: {ports: [{port: 80}]}}",
	}, "\n---\n")}, nil)

	var token any
	requests, _ := w.during(func() {
		for range 3 {
			w.fails(in, wire.ReasonAPIError, false)
			if token == nil {
				token = w.field("ConfigMap", "app", "data", "token")
			}
			assert.Equal(t, []string{"1 deployed", "2 failed"}, w.statuses())
			w.restart()
		}
		w.put("someone", namespace("NS-later"))
		w.apply(in)
	})
	assert.Equal(t, 1, creations(requests, "jobs"))
	assert.Equal(t, token, w.field("ConfigMap", "app", "data", "token"))
	assert.Equal(t, []string{"1 superseded", "2 deployed"}, w.statuses())
	w.helm("rollback", "web")
}

func TestNoKillRunsAJobAgainThatWasSeenOrCanBeSeenToSucceed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var in release.Input
	var before []string
	atEveryKill(t, w, func() {
		w.namespace += "a"
		in = w.raw("web", configMap("web", ""),
			annotated("account", `helm.sh/hook: "pre-install,post-install", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"`),
			job("both", "app", `helm.sh/hook: "pre-install,post-install", helm.sh/hook-delete-policy: hook-succeeded`),
			job("kept", "app", "helm.sh/hook: pre-install"))
	}, func() (err error) {
		_, before = w.during(func() { _, err = w.Apply(t.Context(), in) })
		before = before[:min(len(before), w.lifetime)]
		return err
	}, func() {
		_, after := w.during(func() { w.apply(in) })
		assert.Equal(t, 3, creations(before, "jobs")+creations(after, "jobs"))
		assert.Equal(t, []string{"1 deployed"}, w.statuses())
		assert.Equal(t, []string{"web"}, w.names("ConfigMap"))
	})
}

func TestAFirstInstallThatFailsKeepsItsData(t *testing.T) {
	t.Parallel()
	slow := func(in release.Input) release.Input {
		in.Spec.Helm.TimeoutSeconds = 60
		in.Wait = func(context.Context, []*unstructured.Unstructured) error { return errors.New("0 of 1 replicas") }
		return in
	}
	t.Run("it is slow, and tried again", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		in := w.chart("web", database(annotated("seed", "helm.sh/hook: post-install")), nil)
		w.fails(slow(in), wire.ReasonUnhealthy, false)
		before, app := w.databaseData(), w.field("ConfigMap", "app", "data")
		w.apply(in)
		assert.Equal(t, before, w.databaseData())
		assert.Equal(t, app, w.field("ConfigMap", "app", "data"))
		assert.NotNil(t, w.get("ConfigMap", "seed"))
		assert.Equal(t, []string{"1 deployed"}, w.statuses())
	})
	t.Run("commits follow, which upgrade it", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.fails(w.chart("web", database(elsewhere), nil), wire.ReasonAPIError, false)
		before := w.databaseData()
		for _, name := range []string{"a", "b", "c"} {
			w.fails(w.chart("web", database(elsewhere, configMap(name, "")), nil), wire.ReasonAPIError, false)
		}
		assert.Equal(t, release.Upgraded, w.apply(w.chart("web", database(), nil)).Action)
		assert.Equal(t, before, w.databaseData())
		assert.Equal(t, "false", w.field("ConfigMap", "app", "data", "install"))
	})
	t.Run("a pre-install hook fails, and still has to pass", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		check := func(image string) string {
			return job("check", image, `helm.sh/hook: pre-install, helm.sh/hook-weight: "1"`)
		}
		account := annotated("account", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed")
		w.fails(w.chart("web", database(check("broken"), account), nil), wire.ReasonHookFailed, true)
		before := w.databaseData()
		w.fails(w.chart("web", database(check("broken"), configMap("unrelated", "")), nil), wire.ReasonHookFailed, true)
		assert.Equal(t, release.Installed, w.apply(w.chart("web", database(check("app"), account), nil)).Action)
		assert.Equal(t, before, w.databaseData())
	})
}

func TestAFailedHookIsTriedAgainWithWhatItNeeds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const tidy = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded"
	in := w.raw("web", annotated("a-script", tidy), job("b-backup", "app", tidy), job("c-migrate", "app", tidy), configMap("web", ""))
	mend := server.Break(w.namespace, "c-migrate")
	w.fails(in, wire.ReasonHookFailed, true)
	assert.Empty(t, w.names("ConfigMap"))

	mend()
	_, writes := w.during(func() { w.apply(in) })
	assert.Equal(t, []int{1, 2}, []int{creations(writes, "jobs"), creations(writes, "configmaps")})
}

func TestASlowHookIsWaitedForAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	finish := server.Hold(w.namespace, "slow")
	in := w.raw("web", annotated("script", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded"),
		job("slow", "app", "helm.sh/hook: pre-install"), configMap("web", ""))
	in.Spec.Helm.TimeoutSeconds = 1
	w.fails(in, wire.ReasonHookFailed, false)
	uid := w.get(jobKind, "slow").GetUID()
	assert.NotNil(t, w.get("ConfigMap", "script"))

	finish()
	in.Spec.Helm.TimeoutSeconds = 0
	w.apply(in)
	assert.Equal(t, uid, w.get(jobKind, "slow").GetUID())
}

func TestASlowHookThatEndsBetweenTwoAttemptsIsJudgedByItsEnd(t *testing.T) {
	t.Parallel()
	for image, passes := range map[string]bool{"app": true, "broken": false} {
		w := newWorld(t)
		finish := server.Hold(w.namespace, "")
		in := w.raw("web", strings.Replace(job("slow-", "app", "helm.sh/hook: pre-install"), "{name: slow-", "{generateName: slow-", 1), configMap("web", ""))
		in.Spec.Helm.TimeoutSeconds = 1
		w.fails(in, wire.ReasonHookFailed, false)
		w.fails(in, wire.ReasonHookFailed, false)
		require.Len(t, w.names(jobKind), 1)

		name := w.names(jobKind)[0]
		if !passes {
			t.Cleanup(server.Break(w.namespace, name))
		}
		finish()
		w.eventually(func() bool { return w.field(jobKind, name, "status", "conditions") != nil }, "the Job does not end")
		require.NoError(t, w.api(jobKind).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		in.Spec.Helm.TimeoutSeconds = 0
		_, err := w.Apply(t.Context(), in)
		assert.Equal(t, passes, err == nil, "%s: %v", image, err)
		assert.Empty(t, w.names(jobKind))
	}
}

func TestAHookIsKnownAgainInAnotherRendering(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.chart("web", map[string]string{"templates/all.yaml": strings.Join([]string{
		`{{ if not (lookup "v1" "ConfigMap" "NS" "a") }}` + annotated("a", "helm.sh/hook: pre-install") + "{{ end }}",
		job("b-{{ randAlpha 5 | lower }}", "backup", "helm.sh/hook: pre-install"), job("c", "broken", "helm.sh/hook: pre-install"),
	}, "\n---\n")}, nil)
	w.fails(in, wire.ReasonHookFailed, true)
	_, writes := w.during(func() { assert.Contains(t, w.fails(in, wire.ReasonHookFailed, true).text, "/c failed") })
	assert.Equal(t, 1, creations(writes, "jobs"))
}

func TestAHookThatPassedKeepsTheValueThatItSharesWithTheObjects(t *testing.T) {
	t.Parallel()
	for _, atomic := range []bool{false, true} {
		w := newWorld(t)
		w.apply(w.raw("web", configMap("app", "")))
		in := w.chart("web", map[string]string{"templates/all.yaml": strings.Join([]string{
			"{{ $token := randAlpha 12 }}# {{ .Capabilities.KubeVersion }}\n" + configMap("app", "token: x{{ $token }}"),
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}, data: {token: x{{ $token }} }}",
			job("migrate", "app", "helm.sh/hook: pre-upgrade"),
		}, "\n---\n")}, nil)
		in.Spec.Helm.Atomic = atomic
		mend := server.Break(w.namespace, "migrate")
		w.fails(in, wire.ReasonHookFailed, true)
		mend()
		w.apply(in)
		assert.Equal(t, w.field("ConfigMap", "hook", "data"), w.field("ConfigMap", "app", "data"))
	}
}

func TestAnInstallOverAClaimThatWasKeptKeepsItsPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.chart("web", database(greedySet("", "1Gi")), nil)
	w.apply(in)
	w.put("controller", claim("data-db-0", "fast"))
	before := w.databaseData()
	w.uninstall(w.removal("web"))
	w.apply(in)
	assert.Equal(t, before, w.databaseData())
}

// A record of format version 1 has no progress in its ledger.
func TestARevisionWithNoProgressIsContinuedByItsHooksLastRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.chart("web", database(job("init", "app", "helm.sh/hook: pre-install"), job("seed", "app", "helm.sh/hook: post-install")), nil)
	mend := server.Break(w.namespace, "seed")
	w.fails(in, wire.ReasonHookFailed, true)
	w.edit("Secret", "sh.helm.release.v1.web.v1", "{data: {slipway: null}}")
	before := append(w.databaseData(), w.get(jobKind, "init").GetUID())

	mend()
	w.restart()
	w.apply(in)
	assert.Equal(t, before, append(w.databaseData(), w.get(jobKind, "init").GetUID()))
	assert.NotNil(t, w.field(jobKind, "seed", "status", "completionTime"))
	assert.Equal(t, []string{"1 deployed"}, w.statuses())
}

func TestAHooksClaimOrNamespaceIsNotMadeAnew(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	space := `{apiVersion: v1, kind: Namespace, metadata: {name: NS-more, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}}`
	in := w.raw("web", hookClaim("pre-install,pre-upgrade"), space, configMap("web", ""))
	uids := func() []any { return []any{w.get(claimKind, "data").GetUID(), w.get("Namespace", "NS-more").GetUID()} }
	w.apply(in)
	before := uids()
	in.Spec.ForceSync, in.Spec.Keep.DeleteClaims = 1, true
	w.apply(in)
	w.uninstall(w.removal("web"))
	w.apply(in)
	assert.Equal(t, before, uids())
}

func TestAnAtomicRetryRunsNoHookAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("web", "v: one")))
	in := w.raw("web", job("migrate", "app", "helm.sh/hook: pre-upgrade"), configMap("web", "v: two"), elsewhere)
	in.Spec.Helm.Atomic = true
	requests, _ := w.during(func() {
		w.refuse(http.MethodPatch, "/configmaps/web")
		w.fails(in, wire.ReasonAPIError, false)
		assert.Equal(t, []string{"1 deployed", "2 failed"}, w.statuses(), "an outage is no reason to roll back")
		w.setFault(nil)
		assert.Contains(t, w.fails(in, wire.ReasonAPIError, true).text, "rolled back")
		assert.Equal(t, "one", w.field("ConfigMap", "web", "data", "v"))

		w.put("someone", namespace("NS-later"))
		w.apply(in)
	})
	assert.Equal(t, 1, creations(requests, "jobs"))
}

func TestAListIsAHookLikeAnyOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	list := `{apiVersion: v1, kind: List, metadata: {annotations: {helm.sh/hook: "pre-install,pre-upgrade"}},
  items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: item}}, ` + job("task", "app", "") + "]}"
	test := "{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: test}}}"
	in := w.raw("web", list, test, configMap("web", ""))
	w.apply(in)
	uid := w.get(jobKind, "task").GetUID()
	in.Spec.ForceSync++
	w.apply(in)
	assert.NotEqual(t, uid, w.get(jobKind, "task").GetUID())
	assert.Equal(t, []string{"item", "web"}, w.names("ConfigMap"))
}

func TestARunningHelmCommandIsLeftToFinish(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hook := job("slow", "app", "helm.sh/hook: post-rollback")
	w.apply(w.raw("web", hook, configMap("web", "a: x, debug: x")))
	in := w.raw("web", hook, configMap("web", "a: x"))
	w.apply(in)

	finish := server.Hold(w.namespace, "slow")
	var helm sync.WaitGroup
	helm.Go(func() { w.helm("rollback", "web") })
	w.eventually(func() bool { return w.get(jobKind, "slow") != nil }, "helm runs no hook")
	w.refuses(in, wire.ReasonHelmRunning, false)
	_, err := w.Uninstall(t.Context(), "shop", w.removal("web"), release.Siblings{})
	require.ErrorContains(t, err, "a helm command is at work")

	impatient := in
	impatient.Spec.Helm.TimeoutSeconds = 1
	w.eventually(func() bool {
		w.refuse(http.MethodPost, "/secrets")
		defer w.setFault(nil)
		_, err := w.Apply(t.Context(), impatient)
		return strings.Contains(err.Error(), "record revision 4")
	}, "a helm command that was killed is waited for without end")

	finish()
	helm.Wait()
	w.apply(in)
	assert.Equal(t, data{"a": "x"}, w.field("ConfigMap", "web", "data"))
}
