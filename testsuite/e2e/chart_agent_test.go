package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/kubelet"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

const agentHome, agentName = "slipway-system", "slipway-agent"

// runAgentPod shortens the Lease, for which the agent in another pod has to wait.
func runAgentPod(node *kubelet.Node, pod *corev1.Pod) *kubelet.Container {
	c := node.Prepare(pod, nil)
	c.Command = append(c.Command, "--lease-duration", (3 * harness.CheckIn).String())
	c.Run()
	return c
}

func TestTheAgentsChartEnrolsThroughAProxyAndDeploysAsItsAccount(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.NewMember(fleet.Borrow(), "edge", "")
	const namespace = "delivery"
	restrictNamespace(t, edge, namespace)
	token := fleet.Must("token", "create", "edge-"+fleet.Workspace, "--role", "enrol", "--label", "env=edge").Stdout
	putSecret(t, edge, namespace, "enrolment", map[string]string{"token": token})
	proxy := faults.NewConnectProxy(t, map[string]string{"hub.test:443": fleet.Hub.Address})

	edge.Helm("install", "any-name", chartFolder(t, agentName), "-n", namespace, "--set", "image="+fleet.Image(local.Agent, "1")+",join.existingSecret=enrolment",
		"--set", "link.name=edge,link.hub=https://hub.test,link.noProxy=.internal,link.proxy="+proxy.URL)
	pod := admittedPod(t, edge, namespace, agentName)
	agent := runAgentPod(edge.NewNode(), pod)
	fleet.Must("deploy", fleet.Folder(harness.App("web", "helm: {values: {message: hello, image: 'web:1'}}")), "--name", "site", "--selector", "env=edge")

	assert.Equal(t, "hello", edge.Message("web"))
	assert.Positive(t, proxy.Tunnels())
	assert.Contains(t, agent.Env, "NO_PROXY=127.0.0.1,.internal")
	checkContainer(t, pod, agent)

	// The chart's bundle names another namespace, where it would start a second agent.
	refused := fleet.Run("deploy", fleet.Folder(agentBundle(t, "agent:2")), "--name", "agents", "--all")
	assert.Equal(t, 1, refused.Code, refused)
	assert.Contains(t, refused.Output(), "this chart installed no agent in the namespace "+agentHome)
	moved := agentBundle(t, "agent:2")
	moved["fleet.yaml"] = strings.Replace(moved["fleet.yaml"], agentHome, namespace, 1)
	refused = fleet.Run("deploy", fleet.Folder(moved), "--name", "moved", "--all")
	assert.Equal(t, 1, refused.Code, refused)
	assert.Contains(t, refused.Output(), "the agent was installed as the release any-name")
	assert.Nil(t, edge.Deployment(agentHome, agentName))
	assert.Equal(t, map[string]int{"any-name": 1}, edge.Deployed(namespace))

	// The binding is all that gives the account its rights.
	account, err := kubernetes.NewForConfig(agent.Account())
	require.NoError(t, err)
	edge.Kubectl("delete", "clusterrolebinding", agentName+"-"+namespace)
	fleet.Await("the account is refused", func() bool {
		_, err := account.CoreV1().Secrets(namespace).List(t.Context(), metav1.ListOptions{})
		return apierrors.IsForbidden(err)
	})
	agent.Kill()
	edge.Helm("uninstall", "any-name", "-n", namespace)
	assert.Nil(t, edge.Deployment(namespace, agentName))
	assert.Equal(t, "hello", edge.Message("web"))
}

// agentBundle returns the chart's folder, with an image in its fleet.yaml.
func agentBundle(t *testing.T, image string) remotes.Files {
	t.Helper()
	files, dir := remotes.Files{}, chartFolder(t, agentName)
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(name, dir+"/")] = readText(t, name)
		}
		return err
	}))
	const example = "registry.example.com/slipway-agent:v0.1.0"
	require.Contains(t, files["fleet.yaml"], example)
	files["fleet.yaml"] = strings.Replace(files["fleet.yaml"], example, image, 1)
	return files
}

// selfManaged is a cluster whose real controllers make the agent's pods.
type selfManaged struct {
	*harness.Member
	t     *testing.T
	fleet *harness.Fleet
	node  *kubelet.Node
	agent *kubelet.Container
}

func (s *selfManaged) pods() []corev1.Pod {
	list, err := s.Client.CoreV1().Pods(agentHome).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return list.Items
}

func (s *selfManaged) awaitPod(image string) (pod *corev1.Pod) {
	s.t.Helper()
	s.fleet.Await(s.Name+" has a pod of "+image, func() bool {
		pods := s.pods()
		if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Spec.Containers[0].Image == image }); i >= 0 {
			pod = &pods[i]
		}
		return pod != nil
	})
	return pod
}

func (s *selfManaged) awaitOnlyPod(pod *corev1.Pod) {
	s.t.Helper()
	s.fleet.Await(s.Name+" has no pod but "+pod.Name, func() bool {
		pods := s.pods()
		return len(pods) == 1 && pods[0].UID == pod.UID
	})
}

// essentials lists what the agent cannot do without, with all that must not change in it.
func (s *selfManaged) essentials() string {
	return s.Kubectl("get", "-n", agentHome, "secret/slipway-agent-join", "secret/slipway-agent-link", "secret/slipway-agent-credential",
		"serviceaccount/"+agentName, "clusterrolebinding/"+agentName+"-"+agentHome, "deployment/"+agentName,
		"-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.data} {.roleRef} {.subjects}{"\n"}{end}`)
}

// The hub runs from its image too, in the first of the two clusters.
func TestAnAgentUpgradesItselfAsABundle(t *testing.T) {
	t.Parallel()
	group, err := cluster.Start(t.Context(), 2, cluster.WithControllerManager())
	require.NoError(t, err)
	t.Cleanup(group.Stop)
	hub := newChartedHub(t, group.Clusters[0])
	hub.install(quickCheckIns)
	hub.signIn(hub.runOnlyPod())
	fleet := hub.Fleet
	first, second, broken := fleet.Image(local.Agent, "1"), fleet.Image(local.Agent, "2"), fleet.Image(local.Agent, "broken")
	var both []*selfManaged
	for i, name := range []string{"charted", "applied"} {
		m := fleet.NewMember(group.Clusters[i], name, "")
		both = append(both, &selfManaged{Member: m, t: t, fleet: fleet, node: m.NewNode()})
		restrictNamespace(t, m, agentHome)
	}
	charted, applied := both[0], both[1]
	// The proxy has no credential of its own, and passes on the pod's token.
	faulty := faults.NewAPIProxy(t, rest.AnonymousClientConfig(charted.Config))
	charted.node.API = faulty.Config

	// Each reaches the hub in a way of its own, of which the bundle knows nothing.
	proxy := faults.NewConnectProxy(t, map[string]string{"hub.test:443": fleet.Hub.Address})
	charted.Helm("install", agentName, chartFolder(t, agentName), "-n", agentHome,
		"--set", "image="+first+",link.hub=https://hub.test,link.proxy="+proxy.URL+",join.token="+fleet.JoinToken("charted"))
	ingress := faults.NewIngress(t, fleet.Hub.URL(), harness.Patience)
	values := textFile(fleet, fmt.Sprintf("link: {hub: %q, ca: %q}", ingress.URL, readText(t, ingress.CAFile)))
	manifest := fleet.Must("cluster", "add", "applied", "-o", "manifest", "--image", first, "--values", values).Stdout
	applied.Kubectl("apply", "-f", textFile(fleet, manifest))
	essentials := map[string]string{}
	for _, s := range both {
		s.agent = runAgentPod(s.node, s.awaitPod(first))
		fleet.AwaitState(s.Name, api.ClusterOnline)
		essentials[s.Name] = s.essentials()
	}

	// One agent is killed with its revision pending. The other is stopped while it waits for its Deployment.
	stall := faulty.Stall(func(r cluster.Request) bool {
		return r.Verb == "update" && strings.HasPrefix(r.Name, "sh.helm.release.v1."+agentName)
	})
	release := applied.Hold(agentHome, "")
	repo := fleet.Repo("agents", agentBundle(t, second))
	deploy := []string{"deploy", repo.URL, "--name", "agents", "--all"}
	wait := fleet.Begin(deploy...)
	upgraded, tunnels := map[string]*corev1.Pod{}, 0
	for _, s := range both {
		upgraded[s.Name] = s.awaitPod(second)
		old := s.agent
		s.agent = runAgentPod(s.node, upgraded[s.Name]) // It is ready while the old one has the Lease.
		assert.Equal(t, api.RolloutRunning, fleet.Rollout("agents/1").State)
		if s == charted {
			require.Equal(t, "pending-upgrade", s.Revisions(agentHome)[1].Info.Status)
			old.Kill()
			stall.Lift()
			tunnels = proxy.Tunnels()
		} else {
			require.NoError(t, old.Stop())
		}
	}
	release()
	result := wait()
	require.Zero(t, result.Code, result)
	assert.Empty(t, fleet.Rollout("agents/1").Offline)
	assert.Greater(t, proxy.Tunnels(), tunnels)
	assert.Contains(t, applied.agent.Env, "SLIPWAY_HUB="+ingress.URL)
	intact := func(when string) {
		t.Helper()
		for _, s := range both {
			s.awaitOnlyPod(upgraded[s.Name])
			assert.Equal(t, second, s.Deployment(agentHome, agentName).Spec.Template.Spec.Containers[0].Image, "%s %s", s.Name, when)
			assert.Equal(t, essentials[s.Name], s.essentials(), "%s %s", s.Name, when)
		}
	}
	intact("after the upgrade")
	for _, s := range both {
		assert.Positive(t, s.Deployed(agentHome)[agentName], s.Name)
	}

	// An image that cannot be pulled replaces no pod, so there is an agent to undo it.
	repo.Commit("Break the agent", agentBundle(t, broken))
	for _, s := range both {
		s.Kubectl("patch", "deployment", agentName, "-n", agentHome, "-p", `{"spec": {"progressDeadlineSeconds": 11}}`)
	}
	result = fleet.Run(deploy...)
	require.Equal(t, 1, result.Code, result)
	for _, s := range both {
		s.awaitPod(broken)
	}
	fleet.Must("rollout", "undo", "agents/2")
	intact("after the undo")

	// Its own removal leaves the agent running, and able to deploy.
	fleet.Must("source", "remove", "agents", "--uninstall")
	for _, s := range both {
		assert.Empty(t, s.Deployed(agentHome), s.Name)
	}
	intact("after the removal")
	fleet.Must("deploy", fleet.Folder(harness.App("web", "helm: {values: {message: hello}}")), "--name", "site", "--all")
	for _, s := range both {
		assert.Equal(t, "hello", s.Message("web"), s.Name)
	}
}
