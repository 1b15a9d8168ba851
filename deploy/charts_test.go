// Package deploy holds the Helm charts of the worker and the agent. These tests
// need only the helm program; testsuite/e2e installs the charts and runs their pods.
package deploy

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

const (
	agent   = "slipway-agent --set image=agent:1,join.existingSecret=join"
	worker  = "slipway-worker --set image=worker:1,advertise=https://hub.example.com"
	outside = worker + ",keySecret=key,database.urlSecret=db,temporal.address=temporal:7233"
)

func helm(t *testing.T, line string) (string, error) {
	t.Helper()
	path, err := programs.Find(t.Context(), "helm")
	require.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), path, strings.Fields(line)...).CombinedOutput()
	return string(out), err
}

func TestWhatEachSetOfValuesMakes(t *testing.T) {
	for values, want := range map[string]string{
		agent: "ServiceAccount Secret ClusterRoleBinding Deployment",
		agent + ",join.existingSecret=,join.token=slipway-join-x":        "ServiceAccount Secret Secret ClusterRoleBinding Deployment",
		agent + ",join.existingSecret=,selfManaged=true":                 "ServiceAccount ClusterRoleBinding Deployment",
		agent + ",podAnnotations=null,podSecurityContext.runAsUser=null": "ServiceAccount Secret ClusterRoleBinding Deployment",
		worker: "ServiceAccount PersistentVolumeClaim Service Deployment",
		worker + ",persistence.existingClaim=old": "ServiceAccount Service Deployment",
		outside: "ServiceAccount Service Deployment",
		outside + ",replicas=3,ingress.enabled=true": "PodDisruptionBudget ServiceAccount Service Deployment Ingress",
	} {
		out, err := helm(t, "template "+values)
		require.NoError(t, err, out)
		var kinds []string
		for _, match := range regexp.MustCompile(`(?m)^kind: (\w+)$`).FindAllStringSubmatch(out, -1) {
			kinds = append(kinds, match[1])
		}
		assert.Equal(t, want, strings.Join(kinds, " "), values)
	}
}

func TestTheChartsPassHelmsLinter(t *testing.T) {
	for _, values := range []string{agent, worker, worker + ",maintenance=true,service.type=LoadBalancer,service.externalTrafficPolicy=Local", outside + ",replicas=3,ingress.enabled=true"} {
		out, err := helm(t, "lint --strict "+values)
		assert.NoError(t, err, out)
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	for _, tt := range []struct{ values, want string }{
		{agent + ",image=", "image is not set"},
		{agent + ",join.existingSecret=", "give one of join.existingSecret and join.token"},
		{agent + ",join.token=slipway-join-hunter2", "give one of join.existingSecret and join.token"},
		{agent + ",join.existingSecret=,join.token=hunter2", "join.token is not a token"},
		{agent + ",link.hub=http://hub.example.com", "hub"},
		{agent + ",link.proxy=me:hunter2@proxy", "link.proxy is not a proxy's URL"},
		{agent + ",link.ca=ca.pem", "link.ca holds no PEM certificate"},
		{agent + ",selfManaged=true,link.name=edge", "selfManaged keeps"},
		{agent + ",clusterRole=", "clusterRole"},
		{agent + ",replicas=2", "replicas"},
		{agent + `,podLabels.app\.kubernetes\.io/name=x`, "selects the pods"},
		{worker + ",image=", "image is not set"},
		{worker + ",advertise=", "advertise is not set"},
		{worker + ",advertise=hub.example.com", "advertise"},
		{worker + ",service.externalTrafficPolicy=Local", "needs service.type"},
		{worker + ",service.nodePort=30443", "service.nodePort needs service.type"},
		{worker + ",service.type=NodePort,service.loadBalancerSourceRanges={10.0.0.0/8}", "needs service.type LoadBalancer"},
		{worker + ",replicas=2", "only one worker can use SQLite or the embedded Temporal"},
		{outside + ",temporal.address=", "needs temporal.address"},
		{outside + ",keySecret=", "needs keySecret"},
		{outside + ",persistence.existingClaim=old", "has no volume"},
		{outside + ",temporal.address=temporal", "address"},
		{worker + ",database.url=postgres://me:hunter2@db/slipway", "url"},
		{worker + ",temporal.apiKeySecret=key", "temporal has settings but no address"},
		{worker + ",ingress.enabled=true,advertise=https://127.0.0.1:7443", "cannot route by IP address"},
		{worker + `,podLabels.app\.kubernetes\.io/instance=x`, "select the pods"},
	} {
		out, err := helm(t, "template "+tt.values)
		assert.Error(t, err, tt.values)
		assert.Contains(t, out, tt.want, tt.values)
		assert.NotContains(t, out, "hunter2", tt.values)
	}
}
