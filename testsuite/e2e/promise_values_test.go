package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestValuesGoBeforeTheBundleThatReadsThem(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start()

	// One commit changes both bundles, and the one with the values is held back.
	for revision, version := range []string{"one", "two"} {
		before := edge.Message("app")
		slow := proxy.Stall(s.writeOf("configmaps", "settings"))
		s.commit(
			harness.App("app", "helm: {values: {image: 'app:"+version+"'}, valuesFrom: [{configMapKeyRef: {name: settings}}]}"),
			s.raw("settings", "", s.configMap("settings", "values.yaml: 'message: "+version+"'")))
		rollout := s.begin()
		s.awaitHit(slow)
		assert.Contains(t, s.awaitStatus(edge, "app", wire.StateWaiting, wire.ReasonDependency).Message, "settings")
		assert.Equal(t, before, edge.Message("app"))
		assert.Equal(t, revision, edge.Deployed(harness.Namespace)["app"])

		slow.Lift()
		s.Must("rollout", "watch", rollout)
		assert.Equal(t, version, edge.Message("app"))
		assert.Equal(t, "app:"+version, edge.Deployment(harness.Namespace, "app").Spec.Template.Spec.Containers[0].Image)
		assert.Equal(t, revision+1, edge.Deployed(harness.Namespace)["app"], "one revision has both changes")
	}
}

func TestValuesThatCannotBeReadHoldTheRelease(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start()
	reasons := map[string]wire.Reason{
		"missing": wire.ReasonValuesMissing, "forbidden": wire.ReasonValuesForbidden,
		"unparsable": wire.ReasonValuesUnparsable, "empty": wire.ReasonValuesEmpty,
	}
	putValues := func(text string) {
		objects := []string{s.namespace(harness.Namespace)}
		for fault := range reasons {
			objects = append(objects, s.configMap(fault+"-values", "values.yaml: '"+text+"'"))
		}
		s.put(edge, objects...)
	}
	reader := func(name, fault, options string) remotes.Files {
		return harness.App(name, "helm: {"+options+"valuesFrom: [{configMapKeyRef: {name: "+fault+"-values}}]}")
	}
	putValues("message: one")
	for fault := range reasons {
		s.commit(reader("running-"+fault, fault, ""))
	}
	s.deploy(0)

	edge.Kubectl("delete", "configmap", "missing-values", "--namespace", harness.Namespace)
	s.put(edge, s.configMap("unparsable-values", "values.yaml: 'message: ['"), s.configMap("empty-values", "values.yaml: ''"))
	forbidden := proxy.Fail(func(r cluster.Request) bool { return r.Name == "forbidden-values" }, http.StatusForbidden)
	for fault := range reasons {
		s.commit(reader("running-"+fault, fault, "timeoutSeconds: 2, "), reader("new-"+fault, fault, "timeoutSeconds: 2, "))
	}
	s.commit(s.app("optional", "its own", "valuesFrom: [{configMapKeyRef: {name: missing-values, optional: true}}]"))
	s.deploy(1)

	untouched := map[string]int{"optional": 1}
	for fault, reason := range reasons {
		for _, bundle := range []string{"running-" + fault, "new-" + fault} {
			assert.Contains(t, s.awaitStatus(edge, bundle, wire.StateWaiting, reason).Message, fault+"-values")
		}
		assert.Equal(t, "one", edge.Message("running-"+fault))
		untouched["running-"+fault] = 1
	}
	assert.Equal(t, untouched, edge.Deployed(harness.Namespace))
	assert.Equal(t, "its own", edge.Message("optional"))

	// The rollout has ended, and nobody deploys again.
	putValues("message: two")
	forbidden.Lift()
	for fault := range reasons {
		s.awaitMessage(edge, "running-"+fault, "two")
		s.awaitMessage(edge, "new-"+fault, "two")
	}
	for _, revision := range edge.Revisions(harness.Namespace) {
		assert.NotContains(t, revision.Manifest, "chart-default", "%s, revision %d", revision.Name, revision.Version)
	}
}

func TestValuesAreAppliedOnlyAsTheyWereStaged(t *testing.T) {
	t.Parallel()
	const home = "slipway-system"
	s := newPromiseSite(t, harness.New(t))
	edge := s.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start()
	secrets := edge.Client.CoreV1().Secrets(home)
	s.commit(s.app("web", "first"))
	s.deploy(0)

	staging := func(r cluster.Request) bool {
		return r.Verb == "create" && r.Resource == "secrets" && r.Namespace == home
	}
	// stage rolls a message out, and stops the agent as it goes to read what it has just staged.
	stage := func(message string) (*corev1.Secret, *faults.Fault) {
		var staged atomic.Bool
		var name atomic.Value
		reading := proxy.Stall(func(r cluster.Request) bool {
			if staging(r) {
				staged.Store(true)
			}
			return staged.Load() && r.Verb == "get" && strings.HasPrefix(r.Name, "slipway-set-") && name.CompareAndSwap(nil, r.Name)
		})
		s.commit(s.app("web", message))
		s.begin()
		s.awaitHit(reading)
		secret, err := secrets.Get(t.Context(), name.Load().(string), metav1.GetOptions{})
		require.NoError(t, err)
		return secret, reading
	}

	for _, fault := range []string{"missing", "altered"} {
		before, writes := edge.Message("web"), len(s.writes(edge))
		secret, reading := stage(fault)
		require.NoError(t, secrets.Delete(t.Context(), secret.Name, metav1.DeleteOptions{}))
		if fault == "altered" {
			secret.ResourceVersion = ""
			for key, packed := range secret.Data {
				secret.Data[key] = replaceInGzip(t, packed, fault, "forged")
			}
			_, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		restaging := proxy.Stall(staging)
		reading.Lift()
		s.awaitHit(restaging)
		s.awaitStatus(edge, "web", wire.StatePending, wire.ReasonNotStaged)
		assert.Equal(t, before, edge.Message("web"), fault)
		assert.Len(t, s.writes(edge), writes, fault)

		restaging.Lift()
		s.awaitMessage(edge, "web", fault)
	}

	// The agent that staged the values is killed, and another applies them.
	_, reading := stage("handed on")
	edge.Agent.Kill()
	reading.Lift()
	assert.Equal(t, "altered", edge.Message("web"))
	s.NewMember(edge.Cluster, edge.Name, edge.Token).Start()
	s.awaitMessage(edge, "web", "handed on")
	assert.Equal(t, map[string]int{"web": 4}, edge.Deployed(harness.Namespace), "a revision for each commit, and no other")
}

func replaceInGzip(t *testing.T, packed []byte, old, with string) []byte {
	t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	plain, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.Contains(t, string(plain), old)
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err = writer.Write(bytes.ReplaceAll(plain, []byte(old), []byte(with)))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func TestValuesOfANewerHubAreRefusedByAnOldAgent(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.NewWithOwnHub(t))
	edge := s.Join("edge")
	s.commit(s.app("web", "one"), s.app("bystander", "one"))
	s.deploy(0)
	writes := len(s.writes(edge))

	// An agent that skipped the unknown field would deploy the chart's defaults.
	edge.AssignAsANewerHub("site", "web", func(spec string) string { return strings.Replace(spec, `"values":`, `"sealedValues":`, 1) })

	s.awaitStatus(edge, "web", wire.StateFailed, wire.ReasonAgentTooOld)
	assert.Contains(t, s.Must("status", "edge", "web").Stdout, "upgrade the agent")
	s.awaitStatus(edge, "bystander", wire.StateReady, "")
	assert.Equal(t, "one", edge.Message("web"))
	assert.Len(t, s.writes(edge), writes)

	s.commit(s.app("web", "two"))
	s.deploy(0)
	assert.Equal(t, "two", edge.Message("web"))
	assert.Equal(t, map[string]int{"web": 2, "bystander": 1}, edge.Deployed(harness.Namespace))
}
