package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// corrections returns the messages of the Events that say that an object was put back.
func corrections(t *testing.T, m *harness.Member, kind, name string) []string {
	t.Helper()
	about := metav1.ListOptions{FieldSelector: "reason=DriftCorrected,involvedObject.kind=" + kind + ",involvedObject.name=" + name}
	events, err := m.Client.CoreV1().Events(harness.Namespace).List(t.Context(), about)
	require.NoError(t, err)
	var messages []string
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

func TestRepairPutsObjectsBackOnce(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	repo := fleet.Repo("site", harness.App("web", "helm: {values: {message: wanted, image: 'web:1'}}"), harness.App("db", "helm: {values: {message: wanted}}"))
	fleet.Must("deploy", repo.URL, "--name", "site", "--all")
	assert.Contains(t, fleet.Must("plan", "site", "--diff").Stdout, "nothing would change")

	edge.Kubectl("delete", "deployment", "web", "-n", harness.Namespace)
	tamper(t, edge, "db", "edited")
	edge.AwaitReported("web", wire.StateNotReady, wire.ReasonDrifted)
	edge.AwaitReported("db", wire.StateModified, wire.ReasonDrifted)
	for _, format := range []string{"text", "markdown"} {
		plan := fleet.Must("plan", "site", "--diff", "-o", format).Stdout
		assert.NotContains(t, plan, "nothing would change")
		assert.Contains(t, plan, "Deployment apps/web: it is missing")
		assert.Contains(t, plan, "data.message was changed")
	}

	// The bundle's timeout is longer than the harness lets a command run.
	for _, command := range [][]string{{"source", "sync", "site"}, {"rollout", "retry", "site"}} {
		failed := fleet.Run(command...)
		assert.Equal(t, 1, failed.Code, failed)
		assert.Contains(t, failed.Output(), "slipway repair edge web")
	}
	require.Nil(t, edge.Deployment(harness.Namespace, "web"))

	fleet.Must("source", "pause", "site")
	paused := fleet.Run("repair", "edge")
	assert.Equal(t, 1, paused.Code, paused)
	assert.Contains(t, paused.Stdout, "resume it first")
	require.Nil(t, edge.Deployment(harness.Namespace, "web"))
	fleet.Must("source", "resume", "site")

	repaired := fleet.Must("repair", "edge", "web", "--reason", "INC-7").Stdout
	assert.Contains(t, repaired, "Put back 1 object on edge.")
	require.NotNil(t, edge.Deployment(harness.Namespace, "web"))
	assert.Equal(t, "edited", edge.Message("db"))
	assert.Regexp(t, `repair edge: web; 1 put back.*INC-7`, fleet.Must("audit").Stdout)
	assert.Contains(t, edge.Kubectl("describe", "deployment", "web", "-n", harness.Namespace), "Slipway put the object back, as admin asked: it was missing")

	all := harness.JSON[api.Repaired](fleet, "repair", "edge")
	assert.Equal(t, api.RepairCounts{Repaired: 1}, all.Counts())
	assert.Equal(t, "wanted", edge.Message("db"))
	assert.Equal(t, wire.StateReady, edge.Reported("db").State)
	fleet.Must("source", "sync", "site")
	assert.Equal(t, map[string]int{"web": 1, "db": 1}, edge.Deployed(harness.Namespace))

	tamper(t, edge, "db", "edited again")
	edge.AwaitReported("db", wire.StateModified, wire.ReasonDrifted)
	assert.Equal(t, "edited again", edge.Message("db"))
}

func TestAnExemptObjectIsNotCorrectedHubOrNoHub(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge := fleet.Join("edge")
	fleet.Must("deploy", "--name", "site", "--all", "--correct-drift", fleet.Folder(harness.App("web", "helm: {values: {message: wanted, image: 'web:1'}}")))

	fleet.Hub.Kill()
	edge.Kubectl("annotate", "configmap", "web", "-n", harness.Namespace, "slipway.dev/exempt=INC-7")
	tamper(t, edge, "web", "a hotfix")
	// The repair that this causes passes the ConfigMap first.
	edge.Kubectl("set", "image", "deployment/web", "app=web:2", "-n", harness.Namespace)
	fleet.Await("the Deployment is corrected", func() bool { return len(corrections(t, edge, "Deployment", "web")) > 0 })
	assert.Equal(t, "web:1", edge.Deployment(harness.Namespace, "web").Spec.Template.Spec.Containers[0].Image)
	assert.Equal(t, []string{"Slipway put the object back: spec.template.spec.containers[name=app].image was changed"}, corrections(t, edge, "Deployment", "web"))
	assert.Equal(t, "a hotfix", edge.Message("web"))

	fleet.StartHub()
	edge.AwaitReported("web", wire.StateModified, wire.ReasonDrifted)
	for _, command := range []string{"status", "status edge web", "repair edge"} {
		shown := fleet.Must(strings.Fields(command)...).Stdout
		t.Log(shown)
		assert.Contains(t, shown, "is exempt from correction (INC-7)")
	}
	assert.Equal(t, "a hotfix", edge.Message("web"))
	assert.Empty(t, corrections(t, edge, "ConfigMap", "web"))

	// An annotation that was forgotten shows with no drift too.
	tamper(t, edge, "web", "wanted")
	assert.Equal(t, []string{"ConfigMap apps/web is exempt from correction (INC-7)"}, edge.AwaitReported("web", wire.StateReady, "").Warnings)

	tamper(t, edge, "web", "a hotfix")
	edge.Kubectl("annotate", "configmap", "web", "-n", harness.Namespace, "slipway.dev/exempt-")
	edge.AwaitAppMessage("web", "wanted")
}
