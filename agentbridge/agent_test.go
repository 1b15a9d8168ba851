package agentbridge

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/lease"
	"github.com/slipway-cd/slipway/agentbridge/internal/uplink"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

const patience, tick = time.Minute, 20 * time.Millisecond

var server *cluster.Cluster

func TestMain(m *testing.M) {
	group, err := cluster.Start(context.Background(), 1)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer group.Stop()
	server = group.Clusters[0]
	m.Run()
}

// site is a hub, and a namespace for its agents.
type site struct {
	*fakeHub

	t         *testing.T
	namespace string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return &site{fakeHub: newFakeHub(t), t: t, namespace: strings.ToLower(transport.NewSecret())}
}

type running struct {
	*agent

	logs *observer.ObservedLogs
	// wait returns the agent's error once it has ended.
	wait func() error
	stop func()
}

func (s *site) launch(token *wire.JoinToken, changes ...func(*agent)) running {
	core, logs := observer.New(zap.DebugLevel)
	a := &agent{
		cluster: server.Config, namespace: s.namespace, token: token, instance: transport.NewSecret(), log: zap.New(core),
		extraCAs:      pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}),
		leaseDuration: time.Hour, resync: time.Hour, memoryLimit: release.DefaultMemory,
	}
	for _, change := range changes {
		change(a)
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan error, 1)
	go func() { done <- a.run(ctx) }()
	r := running{agent: a, logs: logs, wait: sync.OnceValue(func() error { return <-done })}
	r.stop = func() { cancel(); _ = r.wait() }
	s.t.Cleanup(r.stop)
	return r
}

func (s *site) until(what string, condition func(hubState) bool) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return condition(s.state()) }, patience, tick, what)
}

func (s *site) hearsFrom(r running) running {
	s.t.Helper()
	before := s.state().checkIns
	s.until("the agent checks in", func(h hubState) bool { return h.checkIns > before && h.last.Instance == r.instance })
	return r
}

func (r running) logged(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return r.logs.FilterMessageSnippet(text).Len() > 0 }, patience, tick, text)
}

// stage stages a set of one bundle.
func (s *site) stage(generation int64, template string) wire.Delivery {
	content := s.put(assignment.Content{Chart: tree.Tree{
		"Chart.yaml": []byte("{apiVersion: v2, name: app, version: 1.0.0}"), "templates/app.yaml": []byte(template),
	}}.Encode())
	a, err := assignment.New("app", assignment.Release{Namespace: s.namespace, Name: "app"}, assignment.Spec{Content: content, Values: []byte(`{"a":"MARKER"}`)})
	require.NoError(s.t, err)
	delivery := wire.Delivery{Source: "shop", Generation: generation, Set: s.put(assignment.Set{Source: "shop", Assignments: []assignment.Assignment{a}}.Encode())}
	s.start(s.t, wire.ActivityStageValues, delivery)
	require.IsType(s.t, &workflowservice.RespondActivityTaskCompletedRequest{}, s.answer(s.t))
	return delivery
}

func (s *site) result() (result wire.Result) {
	answer := s.answer(s.t)
	completed, ok := answer.(*workflowservice.RespondActivityTaskCompletedRequest)
	require.True(s.t, ok, answer)
	require.NoError(s.t, converter.GetDefaultDataConverter().FromPayloads(completed.GetResult(), &result))
	return result
}

const pod = `{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: main, image: app}]}}`

// The Lease lasts an hour here, so each restart also shows that a clean stop releases it.
func TestJoining(t *testing.T) {
	s := newSite(t)
	require.ErrorContains(t, s.launch(nil).wait(), "give --join")
	err := s.launch(s.token(false)).wait()
	require.ErrorIs(t, err, uplink.ErrNoCredential)
	require.ErrorContains(t, err, "that is not valid here")

	token := s.token(true)
	s.hearsFrom(s.launch(token)).stop()
	first := s.state().credential
	for _, again := range []*wire.JoinToken{token, nil, s.token(false)} {
		s.hearsFrom(s.launch(again)).stop()
	}
	assert.Equal(t, 1, s.state().joins)

	// The hub takes a new token, and the agent never hears so.
	s.with(func(h *hubState) { h.loseJoins = true })
	unanswered := s.launch(s.token(true))
	s.until("the join is retried", func(h hubState) bool { return h.joins > 2 })
	unanswered.stop()
	s.with(func(h *hubState) { h.loseJoins = false })
	s.hearsFrom(s.launch(nil)).stop()
	assert.NotEqual(t, first, s.state().credential)
	assert.NotEmpty(t, s.state().last.ClusterUID)
	assert.NotEmpty(t, s.state().last.KubernetesVersion)
}

func TestAJoinWithNoAnswerDoesNotHoldUpAJoinedAgent(t *testing.T) {
	s := newSite(t)
	old := s.token(true)
	s.hearsFrom(s.launch(old)).stop()
	path := faults.NewLink(t, s.server.Listener.Addr().String())
	path.Cut()
	unreachable := func() *wire.JoinToken {
		token := s.token(true)
		token.Hub = "https://" + path.Address
		return token
	}
	for _, token := range []*wire.JoinToken{unreachable(), nil, old} {
		r := s.hearsFrom(s.launch(token))
		r.logged(t, "going on with the saved credential")
		r.stop()
	}
	r := s.hearsFrom(s.launch(old))
	assert.Zero(t, r.logs.FilterMessageSnippet("join").Len(), "the old token has called the join off")
	r.stop()

	// The hub takes a join after the agent has stopped waiting for it.
	r = s.hearsFrom(s.launch(unreachable()))
	secret, err := server.Client.CoreV1().Secrets(s.namespace).Get(t.Context(), uplink.CredentialSecret, metav1.GetOptions{})
	require.NoError(t, err)
	var ring struct{ Joining struct{ Bearer string } }
	require.NoError(t, json.Unmarshal(secret.Data["keyring.json"], &ring))
	require.NotEmpty(t, ring.Joining.Bearer)
	s.with(func(h *hubState) { h.credential = ring.Joining.Bearer })
	s.hearsFrom(r)

	// The join outlives a renewal, and the next start makes it.
	s.with(func(h *hubState) { h.renew = true })
	s.until("it renews", func(h hubState) bool { return !h.renew })
	r.stop()
	path.Heal()
	s.hearsFrom(s.launch(nil))
	assert.Equal(t, 2, s.state().joins)
}

func TestActivities(t *testing.T) {
	s := newSite(t)
	r := s.launch(s.token(true))
	old := s.stage(1, pod)
	letGo := server.Hold(s.namespace, "app")
	s.start(t, wire.ActivityApply, old)
	s.until("it heartbeats while it waits", func(h hubState) bool { return h.heartbeats > 1 })
	letGo()
	assert.Equal(t, wire.Result{Ready: 1}, s.result())
	assert.Equal(t, wire.StateReady, s.state().report.Sources[0].Releases[0].State, "the report comes before the result")

	s.start(t, wire.ActivityApply, s.stage(2, `{{ fail .Values.a }}`))
	failure := s.answer(t).(*workflowservice.RespondActivityTaskFailedRequest).GetFailure()
	assert.Equal(t, "app failed: RenderFailed", failure.GetMessage())
	var result wire.Result
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(failure.GetApplicationFailureInfo().GetDetails(), &result))
	assert.Equal(t, wire.Result{Failed: []wire.Failure{{Bundle: "app", Reason: wire.ReasonRenderFailed}}}, result)
	assert.Contains(t, s.state().report.Sources[0].Releases[0].Message, "MARKER")
	assert.NotContains(t, fmt.Sprint(r.logs.All()), "MARKER")

	s.start(t, wire.ActivityApply, old)
	failure = s.answer(t).(*workflowservice.RespondActivityTaskFailedRequest).GetFailure()
	assert.EqualValues(t, wire.ReasonSuperseded, failure.GetApplicationFailureInfo().GetType())
	assert.True(t, failure.GetApplicationFailureInfo().GetNonRetryable())
	assert.Nil(t, failure.GetCause())
}

func TestASlowHeartbeatFailsNoActivity(t *testing.T) {
	s := newSite(t)
	s.launch(s.token(true))
	delivery := s.stage(1, pod)
	letGo := server.Hold(s.namespace, "app")
	s.with(func(h *hubState) { h.heartbeatTakes, h.heartbeats = 1500*time.Millisecond, 0 })
	s.start(t, wire.ActivityApply, delivery)
	s.until("heartbeats are answered", func(h hubState) bool { return h.heartbeats > 1 })
	letGo()
	assert.Equal(t, wire.Result{Ready: 1}, s.result())
}

func TestAnActivityThatIsNoLongerWantedEndsQuietly(t *testing.T) {
	s := newSite(t)
	r := s.launch(s.token(true))
	delivery := s.stage(1, pod)
	defer server.Hold(s.namespace, "app")()
	s.with(func(h *hubState) { h.workflowEnded = true })
	s.start(t, wire.ActivityApply, delivery)
	s.answer(t)
	for _, entry := range r.logs.All() {
		assert.Less(t, entry.Level, zap.WarnLevel, "%s %v", entry.Message, entry.ContextMap())
	}
}

func TestAReportIsSentOnlyWhenTheHubLacksIt(t *testing.T) {
	s := newSite(t)
	s.launch(s.token(true))
	s.until("several check-ins", func(h hubState) bool { return h.checkIns > 3 })
	assert.Equal(t, 1, s.state().reports)
	s.with(func(h *hubState) { h.report = nil })
	s.until("it is sent again", func(h hubState) bool { return h.report != nil })
}

func TestADeadConnectionIsReplacedWhenCheckInsRecover(t *testing.T) {
	s := newSite(t)
	path := faults.NewLink(t, s.server.Listener.Addr().String())
	path.Cut()
	r := s.launch(s.token(true), func(a *agent) { a.address = "https://" + path.Address })
	r.logged(t, "cannot join")
	path.Heal()
	s.stage(1, pod)

	path.Silence()
	r.logged(t, "cannot check in")
	dials := s.state().dials
	path.Heal()
	s.until("it dials again", func(h hubState) bool { return h.dials > dials })
	assert.Zero(t, r.logs.FilterMessageSnippet("worker stopped").Len())
}

func TestARevokedAgentKeepsRunning(t *testing.T) {
	s := newSite(t)
	r := s.hearsFrom(s.launch(s.token(true)))
	credential := s.state().credential
	s.with(func(h *hubState) { h.credential = "another" })
	r.logged(t, "the hub refuses this agent")
	s.with(func(h *hubState) { h.credential = credential })
	s.hearsFrom(r)
}

func TestOneAgentLeadsAtATime(t *testing.T) {
	s := newSite(t)
	token, proxy := s.token(true), faults.NewAPIProxy(t, server.Config)
	brief := func(a *agent) { a.leaseDuration = 4 * time.Second }
	first := s.hearsFrom(s.launch(token, brief, func(a *agent) { a.cluster = proxy.Config }))
	second := s.launch(token, brief)
	second.logged(t, "another agent holds")
	assert.Equal(t, first.instance, s.state().last.Instance)

	fault := proxy.Fail(func(r cluster.Request) bool { return r.Resource == "leases" }, http.StatusServiceUnavailable)
	s.hearsFrom(second)
	first.logged(t, "lost the Lease")
	fault.Lift()
	second.stop()
	s.hearsFrom(first).stop()

	held, err := server.Client.CoordinationV1().Leases(s.namespace).Get(t.Context(), lease.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Empty(t, *held.Spec.HolderIdentity)
}

func TestBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"not a whole join token":  {"--join", "slipway-join-SECRET"},
		"takes only flags":        {"slipway-join-SECRET"},
		"not an https URL":        {"--hub", "http://hub.test"},
		"whole number of seconds": {"--lease-duration", "1500ms"},
		"--namespace":             {"--namespace", "Not_One"},
		"--ca-file":               {"--ca-file", t.TempDir() + "/none"},
		"--kubeconfig":            {"--kubeconfig", t.TempDir() + "/none"},
		"unknown flag":            {"--what"},
	} {
		var stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), append([]string{"--kubeconfig", server.Kubeconfig}, args...), &stderr), want)
		assert.Contains(t, stderr.String(), want)
		assert.NotContains(t, stderr.String(), "SECRET")
	}
}
