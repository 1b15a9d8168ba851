package e2e

import (
	"flag"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// forEver is a timeout that no scenario outlasts.
const forEver = "timeoutSeconds: 86400"

var defaultTimings = flag.Bool("default-timings", false, "measure recovery from network faults at the default check-in interval")

func TestNothingHangsAfterANetworkFault(t *testing.T) {
	t.Parallel()
	var s promiseSite
	if *defaultTimings {
		s = newPromiseSite(t, harness.NewWithOwnHub(t, "--check-in-interval", wire.DefaultTiming.CheckIn.Std().String()))
	} else {
		s = newPromiseSite(t, harness.New(t))
	}
	edge := s.Add("edge")
	link := edge.FaultyLink()
	edge.Start()

	for _, fault := range []struct {
		name    string
		begin   func()
		offline bool
	}{
		{"reset", link.Reset, false},
		{"delay", func() { link.Delay(harness.CheckIn / 4) }, false},
		{"cut", link.Cut, true},
		{"silence", link.Silence, true},
	} {
		// The fault meets a rollout in its wait, and another commit follows while it lasts.
		release := edge.Hold(harness.Namespace, "web")
		s.commit(harness.App("web", "helm: {values: {image: 'web:"+fault.name+"', message: before}}"))
		s.begin()
		// The hold makes the last round's release unhealthy too, so that state alone does not show that this rollout has come.
		s.Await("the rollout has reached the cluster", func() bool { return edge.Message("web") == "before" })
		s.awaitStatus(edge, "web", wire.StateNotReady, wire.ReasonUnhealthy)
		fault.begin()
		release()
		s.commit(s.workload("web", fault.name))
		rollout := s.begin()
		if fault.offline {
			ended := s.Run("rollout", "watch", rollout)
			assert.Equal(t, 1, ended.Code, ended)
			assert.Equal(t, []string{"edge"}, s.Rollout(rollout).Offline)
			link.Heal()
		}
		began := time.Now()
		s.awaitMessage(edge, "web", fault.name)
		t.Logf("%s: converged in %s", fault.name, time.Since(began))
		if *defaultTimings {
			assert.Less(t, time.Since(began), 90*time.Second, fault.name)
		}
		link.Heal()
	}
	assert.True(t, edge.Agent.Running())
}

func TestNothingHangsOnAnOfflineCluster(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	near, far := s.Join("near"), s.Add("far")
	link := far.FaultyLink()
	far.Start()
	s.commit(s.app("web", "zero"), s.app("steady", "zero"))
	s.deploy(0)

	link.Cut()
	for _, files := range []remotes.Files{harness.Merge(s.app("web", "one"), harness.App("passing")), s.app("web", "two"), s.app("web", "three")} {
		s.commit(files)
		rollout := s.deploy(0)
		assert.Equal(t, []string{"far"}, rollout.Offline)
		assert.Equal(t, map[api.Outcome]int{api.OutcomeReady: 1, api.OutcomeOffline: 1}, rollout.Waves[0].Clusters)
		if near.Message("passing") != "" {
			s.repo.Delete("Retire passing", "passing")
		}
	}
	assert.Equal(t, "three", near.Message("web"))
	status := s.awaitStatus(far, "steady", wire.StatePending, wire.ReasonOffline)
	lastSeen := harness.JSON[api.Status](s.Fleet, "status", "far").Clusters[0].LastSeen
	assert.WithinDuration(t, lastSeen, status.Since, 0)
	s.deploy(1, "--require-all")

	link.Heal()
	s.awaitMessage(far, "web", "three")
	assert.Equal(t, map[string]int{"web": 2, "steady": 1}, far.Deployed(harness.Namespace))
	assert.Empty(t, s.deleted(far))
}

func TestNothingHangsOrRemainsOfAnUpgradeThatWasKilled(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start()
	good := s.raw("web", "", s.crd("Widget", "a", "b"), s.configMap("web", "message: good"), s.custom("Widget", "main", "a: good"))
	s.commit(good)
	s.deploy(0)
	uids := func() []string {
		return []string{s.get(edge, "configmap/web", ".metadata.uid"), s.get(edge, "widget/main", ".metadata.uid")}
	}
	before := uids()

	// The agent dies with all the objects written, and Helm's record still pending.
	finishing := proxy.Stall(s.writeOf("secrets", "sh.helm.release.v1.web.v2"))
	s.commit(s.raw("web", "", s.crd("Widget", "a", "b"), s.configMap("web", "message: bad, more: bad"),
		s.custom("Widget", "main", "a: bad, b: bad"), s.configMap("added", ""), s.custom("Widget", "added", "a: bad")))
	s.begin()
	s.awaitHit(finishing)
	edge.Agent.Kill()
	require.Equal(t, "pending-upgrade", edge.Revisions(harness.Namespace)[1].Info.Status)
	require.Equal(t, "bad", s.get(edge, "widget/main", ".spec.b"))

	// The next agent is given the commit before, and must not get to finish the bad one.
	unfinished := proxy.Fail(s.writeOf("configmaps", "added"), http.StatusServiceUnavailable)
	s.commit(good)
	s.begin()
	finishing.Lift()
	require.NoError(t, edge.Agent.Start())
	s.Await("the agent gets the earlier commit", func() bool { return edge.Message("web") == "good" })
	unfinished.Lift()
	s.awaitMessage(edge, "web", "good")

	assert.Equal(t, map[string]string{"message": "good"}, edge.ConfigMap(harness.Namespace, "web").Data)
	assert.JSONEq(t, `{"a": "good"}`, s.get(edge, "widget/main", ".spec"))
	assert.ElementsMatch(t, []string{"configmaps/added", "widgets/added"}, s.deleted(edge))
	assert.Equal(t, before, uids())
	assert.Positive(t, edge.Deployed(harness.Namespace)["web"])
	for _, revision := range edge.Revisions(harness.Namespace) {
		assert.NotContains(t, revision.Info.Status, "pending")
	}
}

func TestNothingHangsOrOverlapsWithARetryOrASecondAgent(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	first := s.Add("edge")
	link := first.FaultyLink()
	// A busy machine must not cost the first agent its Lease.
	first.Start("--lease-duration", "15s")
	second := s.NewMember(first.Cluster, first.Name, first.Token)
	second.Start()
	s.Await("the second agent stands by", func() bool { return second.TimesLogged("another agent holds the Lease") > 0 })
	// midHelm starts a rollout, and returns when Helm waits for its hook.
	midHelm := func(message string) (release func()) {
		job := "before-" + message
		release = first.Hold(harness.Namespace, job)
		s.commit(s.raw("web", "", s.configMap("web", "message: "+message), s.hook(job, "pre-install,pre-upgrade", "job:1")))
		s.begin()
		s.Await("Helm waits for its hook", func() bool { return s.get(first, "job/"+job, ".metadata.name") != "" })
		return release
	}

	// The hub gives the first attempt up, and delivers again while it still runs.
	release := midHelm("one")
	link.Cut()
	s.AwaitState("edge", api.ClusterOffline)
	// While that rollout is under way, a deploy of its commit would only watch it.
	givenUp := s.Run("rollout", "watch", s.latest().Name())
	require.Equal(t, 1, givenUp.Code, givenUp)
	link.Heal()
	s.AwaitState("edge", api.ClusterOnline)
	deliveries := first.TimesLogged("applying a set")
	rollout := s.begin()
	s.Await("the second delivery arrives", func() bool { return first.TimesLogged("applying a set") > deliveries })
	release()
	s.Must("rollout", "watch", rollout)
	assert.Equal(t, map[string]int{"web": 1}, first.Deployed(harness.Namespace))
	assert.Empty(t, s.deleted(first), "the hook ran once")
	assert.Empty(t, second.Writes())

	// The first agent freezes in the middle of Helm, and wakes up when the second has moved on.
	release = midHelm("two")
	require.NoError(t, syscall.Kill(first.Agent.Process().PID(), syscall.SIGSTOP))
	release()
	s.commit(s.raw("web", "", s.configMap("web", "message: three")))
	s.begin()
	s.awaitMessage(second, "web", "three")
	writes, deployed := len(first.Writes()), first.Deployed(harness.Namespace)
	require.NoError(t, syscall.Kill(first.Agent.Process().PID(), syscall.SIGCONT))
	s.Await("the first agent stands down", func() bool { return first.TimesLogged("lost the Lease") > 0 })
	assert.Empty(t, first.Writes()[writes:])
	assert.Equal(t, "three", first.Message("web"))
	assert.Equal(t, deployed, first.Deployed(harness.Namespace))
}

func TestNothingHangsOnPassingOrPermanentErrors(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start()
	var mu sync.Mutex
	var attempts []time.Time
	outage := proxy.Fail(func(r cluster.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		hit := s.writeOf("configmaps", "unlucky")(r)
		if hit {
			attempts = append(attempts, r.Time)
		}
		return hit
	}, http.StatusInternalServerError)
	release := edge.Hold(harness.Namespace, "slow")
	s.commit(
		s.app("unlucky", "through", "timeoutSeconds: 1"),
		s.raw("invalid", "helm: {"+forEver+"}", s.configMap("invalid", "'not a key': x")),
		s.raw("hopeless", "helm: {"+forEver+"}", s.custom("Gadget", "main", "a: one")),
		s.raw("early", "helm: {"+forEver+"}", s.custom("Widget", "main", "a: one")),
		s.raw("kinds", "dependsOn: [{name: slow}]", s.crd("Widget", "a")),
		s.workload("slow", "one"))
	rollout := s.begin()

	s.awaitStatus(edge, "invalid", wire.StateFailed, wire.ReasonInvalidObject)
	s.awaitStatus(edge, "early", wire.StateWaiting, wire.ReasonUnknownKind)
	s.awaitStatus(edge, "hopeless", wire.StateWaiting, wire.ReasonUnknownKind)
	release()
	ended := s.Run("rollout", "watch", rollout)
	require.Equal(t, 1, ended.Code, ended)
	failures := map[string]wire.Reason{}
	for _, cause := range s.Rollout(rollout).Causes {
		failures[cause.Bundle] = cause.Reason
	}
	assert.Equal(t, map[string]wire.Reason{
		"invalid": wire.ReasonInvalidObject, "hopeless": wire.ReasonUnknownKind, "unlucky": wire.ReasonAPIError,
	}, failures)
	assert.Equal(t, "one", s.get(edge, "widget/main", ".spec.a"))

	enough := max(outage.Hits()+1, 4)
	s.Await("the agent tries again after the rollout", func() bool { return outage.Hits() >= enough })
	outage.Lift()
	s.awaitMessage(edge, "unlucky", "through")
	mu.Lock()
	defer mu.Unlock()
	assert.Greater(t, attempts[3].Sub(attempts[2]), time.Second, "the pause has doubled twice from half a second")
}

func TestNothingHangsUnexplainedAndAFixTakesOver(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	members := []*harness.Member{s.Join("east"), s.Join("west")}
	web := func(image string) remotes.Files {
		return harness.App("web", "helm: {"+forEver+", values: {image: '"+image+"', message: '"+image+"'}}")
	}
	s.commit(web("web:broken"), harness.App("front", "dependsOn: [{name: web}]"), s.raw("invalid", "", s.configMap("invalid", "'not a key': x")))
	bad := s.begin("--follow", "--polling-interval", "1s")

	for _, m := range members {
		s.awaitStatus(m, "web", wire.StateApplying, wire.ReasonUnhealthy)
		s.awaitStatus(m, "invalid", wire.StateFailed, wire.ReasonInvalidObject)
		assert.Contains(t, s.awaitStatus(m, "front", wire.StateWaiting, wire.ReasonDependency).Message, "web")
	}
	s.Await("status has the pod's reason and the event", func() bool {
		shown := s.Must("status", "east", "web").Stdout
		return !slices.ContainsFunc([]string{"Deployment", "ImagePullBackOff", "Failed to pull image", "Since", "Next"},
			func(want string) bool { return !strings.Contains(shown, want) })
	})
	causes := map[string][]string{}
	for _, cause := range s.Rollout(bad).Causes {
		causes[cause.Bundle+" "+string(cause.Reason)] = cause.Clusters
	}
	both := []string{"east", "west"}
	assert.Equal(t, map[string][]string{"web Unhealthy": both, "front DependencyNotReady": both, "invalid InvalidObject": both}, causes)
	t.Log(s.Must("status", "east", "web").Stdout, s.Must("rollout", "show", bad).Stdout)

	fix := s.commit(web("web:2"), s.raw("invalid", "", s.configMap("invalid", "")))
	s.Must("rollout", "watch", "site", "--commit", fix)
	assert.Equal(t, api.RolloutSuperseded, s.Rollout(bad).State)
	for _, m := range members {
		assert.Equal(t, "web:2", m.Message("web"))
		assert.Equal(t, 1, m.Deployed(harness.Namespace)["front"])
	}
}

func TestNothingHangsInHelmsUsualTraps(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	s.put(edge, s.namespace(harness.Namespace), s.crd("Gadget", "a"), `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.dead.example.test}
spec: {group: dead.example.test, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {name: absent, namespace: apps}}`)
	edge.Helm("install", "theirs", s.Folder(harness.App("theirs"))+"/theirs", "--namespace", harness.Namespace, "--set", "message=by hand")
	edge.Start()

	// Helm alone would install a chart's crds folder once, and never upgrade it.
	operator := func(spec string, fields ...string) remotes.Files {
		return harness.Merge(harness.App("operator"), remotes.Files{
			"operator/crds/widget.yaml":      s.crd("Widget", fields...),
			"operator/templates/widget.yaml": s.custom("Widget", "main", spec),
		})
	}
	hooked := func(version string) remotes.Files {
		return s.raw("hooked", "", s.configMap("hooked", "message: "+version), s.hook("before", "pre-install,pre-upgrade", "job:"+version))
	}
	frozen := func(message string) remotes.Files {
		return s.raw("frozen", "", "{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {message: "+message+"}}")
	}
	s.commit(operator("a: one", "a"), hooked("one"), frozen("one"), s.app("bare", "set"),
		s.raw("together", "", s.custom("Gizmo", "main", "a: one"), s.crd("Gizmo", "a")),
		s.raw("dated", "", strings.Replace(s.custom("Gadget", "main", "a: one"), "/v1", "/v1beta1", 1)))
	s.deploy(0)
	assert.Equal(t, "one", s.get(edge, "gizmo/main", ".spec.a"))
	uid := s.get(edge, "gadget/main", ".metadata.uid")

	// The version goes while both Slipway and another writer hold fields in it.
	edge.Kubectl("label", "gadgets.v1beta1.example.test/main", "theirs=kept", "--namespace", harness.Namespace)
	edge.Kubectl("patch", "crd", "gadgets.example.test", "--type=json", "-p", `[{"op": "remove", "path": "/spec/versions/1"}]`)
	s.commit(operator("a: two, b: two", "a", "b"), hooked("two"), frozen("two"), harness.App("bare"), s.app("theirs", "ours"),
		s.raw("dated", "", s.custom("Gadget", "main", "a: two")),
		s.raw("unhooked", "", s.configMap("unhooked", "message: one"), s.hook("failing", "pre-install", "job:broken")))
	assert.Len(t, s.deploy(1).Causes, 3)

	assert.Equal(t, "two", s.get(edge, "widget/main", ".spec.b"), "a CRD is upgraded")
	assert.Equal(t, "job:two", s.get(edge, "job/before", ".spec.template.spec.containers[0].image"), "a hook runs again")
	assert.Equal(t, "two", edge.Message("hooked"))
	assert.Equal(t, "chart-default", edge.Message("bare"), "values that are removed are gone")
	assert.Equal(t, "two", s.get(edge, "gadget/main", ".spec.a"), "the old manifest's API is not needed")
	assert.Equal(t, uid+" kept", s.get(edge, "gadget/main", ".metadata.uid} {.metadata.labels.theirs"))
	assert.Contains(t, s.awaitStatus(edge, "unhooked", wire.StateFailed, wire.ReasonHookFailed).Message, "failing")
	assert.Empty(t, edge.Message("unhooked"))
	assert.Contains(t, s.awaitStatus(edge, "frozen", wire.StateFailed, wire.ReasonImmutableField).Message, "data")
	assert.Equal(t, "one", edge.Message("frozen"))
	s.awaitStatus(edge, "theirs", wire.StateFailed, wire.ReasonNotOwned)
	assert.Equal(t, "by hand", edge.Message("theirs"))

	uid = s.get(edge, "configmap/theirs", ".metadata.uid")
	s.repo.Delete("Give up on the hook", "unhooked")
	s.commit(frozen("one"))
	s.deploy(0, "--adopt")
	assert.Equal(t, "ours", edge.Message("theirs"))
	assert.Equal(t, uid, s.get(edge, "configmap/theirs", ".metadata.uid"))
}
