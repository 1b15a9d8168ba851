package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/issuer"
	"github.com/slipway-cd/slipway/internal/testkit/pki"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/kubelet"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

const hubHome, hubRelease = "slipway", "slipway"

const agentOfTheGuides = "registry.example.com/platform/slipway-agent:v0.1.0"

// quickCheckIns are the values that give the chart's hub the harness's interval.
var quickCheckIns = "extraEnv[0].name=SLIPWAY_CHECK_IN_INTERVAL,extraEnv[0].value=" + harness.CheckIn.String()

// chartedHub is a fleet whose hub is the worker's chart, in the cluster edge.
type chartedHub struct {
	*harness.Fleet
	t    *testing.T
	edge *harness.Member
	node *kubelet.Node
	pod  *corev1.Pod
	site *remotes.Repo

	// server is a certificate for loopback from ca, which roots trusts.
	ca     *pki.Authority
	server pki.Pair
	roots  *x509.CertPool
}

// newChartedHub borrows a cluster if c is nil.
func newChartedHub(t *testing.T, c *cluster.Cluster) *chartedHub {
	t.Helper()
	h := &chartedHub{Fleet: harness.New(t), t: t, roots: x509.NewCertPool()}
	var err error
	h.Hub, err = local.NewHub(t.Context(), filepath.Dir(h.Hub.Path), h.Dir) // It is never started, and lends its addresses.
	require.NoError(t, err)
	if c == nil {
		c = h.Borrow()
	}
	h.edge = h.NewMember(c, "edge", "")
	h.node, h.site = h.edge.NewNode(), h.Git.Repo("site")
	restrictNamespace(t, h.edge, hubHome)

	h.ca, err = pki.NewAuthority("the operator's CA")
	require.NoError(t, err)
	h.server, err = h.ca.Server()
	require.NoError(t, err)
	require.True(t, h.roots.AppendCertsFromPEM(h.ca.Cert))
	return h
}

func (h *chartedHub) install(values string) {
	h.t.Helper()
	h.edge.Helm("install", hubRelease, chartFolder(h.t, "slipway-worker"), "-n", hubHome, "--set", values,
		"--set", "image="+h.Image(local.Worker, "1")+",advertise="+h.Hub.URL())
	h.pod = admittedPod(h.t, h.edge, hubHome, hubRelease)

	selected := h.edge.Kubectl("get", "service", hubRelease, "-n", hubHome, "-o", "jsonpath={.spec.selector} {.spec.ports[0].targetPort}")
	assert.Equal(h.t, h.edge.Kubectl("get", "deployment", hubRelease, "-n", hubHome, "-o", "jsonpath={.spec.template.metadata.labels} https"), selected)
}

func (h *chartedHub) upgrade(values string) {
	h.t.Helper()
	h.edge.Helm("upgrade", hubRelease, chartFolder(h.t, "slipway-worker"), "-n", hubHome, "--reuse-values", "--set", values)
	h.pod = admittedPod(h.t, h.edge, hubHome, hubRelease)
}

func (h *chartedHub) runPod(address string, flags ...string) *kubelet.Container {
	h.t.Helper()
	c := h.node.Prepare(h.pod, map[string]string{"https": address})
	c.Command = append(c.Command, flags...)
	c.Run()
	return c
}

// runOnlyPod runs a worker with the embedded Temporal. Its ports move, as a real pod has a loopback of its own.
func (h *chartedHub) runOnlyPod() *kubelet.Container {
	h.t.Helper()
	return h.runPod(h.Hub.Address, "--ui", h.Hub.UI, "--embedded-temporal", h.Hub.Temporal)
}

// signIn gets an admin's config as the chart's notes say to.
func (h *chartedHub) signIn(worker *kubelet.Container) {
	h.t.Helper()
	require.NoError(h.t, os.MkdirAll(h.Hub.Data, 0o700))
	require.NoError(h.t, os.WriteFile(h.Hub.Config(), []byte(worker.Exec(local.Worker, "admin-config")), 0o600))
	checkContainer(h.t, h.pod, worker, "/var/lib/slipway", "/tmp")
}

// runAgent installs the agent's chart beside the hub, with any further values, and runs its pod.
func (h *chartedHub) runAgent(values string) *kubelet.Container {
	h.t.Helper()
	restrictNamespace(h.t, h.edge, agentHome)
	h.edge.Helm("install", agentName, chartFolder(h.t, agentName), "-n", agentHome, "--set", values,
		"--set", "image="+h.Image(local.Agent, "1")+",join.token="+h.JoinToken("edge"))
	agent := h.node.Prepare(admittedPod(h.t, h.edge, agentHome, agentName), nil)
	agent.Run()
	h.AwaitState("edge", api.ClusterOnline)
	return agent
}

// deploy deploys a bundle from Git.
func (h *chartedHub) deploy(message string) {
	h.t.Helper()
	h.site.Commit("Say "+message, harness.App("web", "helm: {values: {message: "+message+"}}"))
	h.Must("deploy", h.site.URL, "--name", "site", "--all")
	assert.Equal(h.t, message, h.edge.Message("web"))
}

// runCLI runs the CLI's image as a CI job would, with its config and its files in a Secret at /work.
func (h *chartedHub) runCLI(files remotes.Files, args ...string) {
	h.t.Helper()
	data, volume := map[string]string{}, &corev1.SecretVolumeSource{SecretName: "job"}
	for path, text := range harness.Merge(files, remotes.Files{"admin.yaml": readText(h.t, h.Hub.Config())}) {
		key := strings.ReplaceAll(path, "/", "-")
		data[key], volume.Items = text, append(volume.Items, corev1.KeyToPath{Key: key, Path: path})
	}
	putSecret(h.t, h.edge, metav1.NamespaceDefault, "job", data)
	pod, err := h.edge.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(h.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "job"},
		Spec: corev1.PodSpec{
			EnableServiceLinks: new(false), AutomountServiceAccountToken: new(false),
			Volumes: []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{Secret: volume}}},
			Containers: []corev1.Container{{
				Name: "cli", Image: h.Image(local.CLI, "1"), Args: args,
				Env:             []corev1.EnvVar{{Name: "SLIPWAY_CONFIG", Value: "/work/admin.yaml"}, {Name: "SLIPWAY_WORKSPACE", Value: h.Workspace}},
				VolumeMounts:    []corev1.VolumeMount{{Name: "work", MountPath: "/work"}},
				SecurityContext: &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)},
			}},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(h.t, err)
	cli := h.node.Prepare(pod, nil)
	cli.Start()
	require.NoError(h.t, cli.Wait())
}

// checkSignOn follows the chart's notes with a simulated provider, signs in at the advertised URL, and opens the console at another.
func (h *chartedHub) checkSignOn(otherWorker string) {
	t, provider := h.t, issuer.Start(h.t)
	assert.Contains(t, h.edge.Helm("get", "notes", hubRelease, "-n", hubHome), h.Hub.URL()+"/auth/callback")
	settings := fmt.Sprintf("{issuer: %q, caBundle: %q, people: {clientID: %s}, rules: [{groups: [sre], role: viewer, allWorkspaces: true}]}",
		provider.URL, provider.CA, issuer.ClientID)
	h.Must("provider", "set", "corp", "-f", textFile(h.Fleet, settings), "--client-secret-file", textFile(h.Fleet, issuer.ClientSecret))
	provider.Expect(issuer.Claims{"groups": []string{"sre"}, "email": "oncall@example.com", "email_verified": true}, nil)

	roots := h.roots.Clone()
	require.True(t, roots.AppendCertsFromPEM([]byte(provider.CA)))
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	open := func(url string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
		require.NoError(t, err)
		response, err := browser.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(page)
	}
	rollouts := otherWorker + "/w/" + h.Workspace + "/rollouts"
	assert.NotContains(t, open(rollouts), "site/1")
	open(h.Hub.URL() + api.PathSignOn)
	page := open(rollouts)
	assert.Contains(t, page, "site/1")
	assert.Contains(t, page, "oncall@example.com")
}

func TestTheThreeImagesDeployAndOutliveACrash(t *testing.T) {
	t.Parallel()
	h := newChartedHub(t, nil)
	putSecret(t, h.edge, hubHome, "own", map[string]string{"tls.crt": string(h.server.Cert), "tls.key": string(h.server.Key)})
	h.install("tlsSecret=own") // The intervals are the defaults, so that the times below are a user's.
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, h.edge.Deployment(hubHome, hubRelease).Spec.Strategy.Type)
	worker := h.runOnlyPod()
	h.signIn(worker)
	worker.Exec(local.Worker, "probe")
	agent := h.runAgent("")

	// Helm takes a time zone that it cannot find for UTC, and says nothing.
	clock := harness.App("clock")
	clock["clock/templates/app.yaml"] = strings.Replace(clock["clock/templates/app.yaml"], ".Values.message", `dateInZone "15:04" (toDate "2006 MST" "2000 UTC") "Asia/Tokyo"`, 1)
	h.runCLI(clock, "deploy", "/work/clock", "--name", "clock", "--all")
	assert.Equal(t, "09:00", h.edge.Message("clock"))

	// The agent that is started again in its pod is the Lease's holder still, so it waits for no expiry.
	holder := func() string {
		return h.edge.Kubectl("get", "lease", agentName, "-n", agentHome, "-o", "jsonpath={.spec.holderIdentity} {.spec.leaseTransitions}")
	}
	crash := func(when string, finish func()) {
		before := holder()
		agent.Kill()
		crashed := time.Now()
		agent.Run()
		ready := time.Since(crashed)
		finish()
		t.Logf("after a crash %s, the agent was ready in %.2f s, and the deploy ended in %.2f s", when, ready.Seconds(), time.Since(crashed).Seconds())
		assert.Equal(t, before, holder())
	}
	crash("just before a deploy", func() { h.deploy("after") })

	release := h.edge.Hold(harness.Namespace, "slow")
	wait := h.Begin("deploy", h.Folder(harness.App("slow", "helm: {values: {image: 'slow:1'}}")), "--name", "slow", "--all")
	h.Await("the release is written", func() bool { return h.edge.Deployment(harness.Namespace, "slow") != nil })
	crash("during a deploy", func() {
		release()
		result := wait()
		require.Zero(t, result.Code, result)
	})
	assert.Equal(t, 1, h.edge.Deployed(harness.Namespace)["slow"])
	var causes []string
	for _, event := range h.History(h.RolloutID("slow/1"), "") {
		if failure := event.GetActivityTaskStartedEventAttributes().GetLastFailure(); failure != nil {
			causes = append(causes, failure.Message)
		}
	}
	assert.Equal(t, []string{"the agent was restarted"}, causes, "the rollout waited for no heartbeat")

	worker.Kill()
	worker.Run()
	h.deploy("again")

	browser := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: h.roots}, DisableKeepAlives: true}
	assert.NoError(t, process.Get(browser, h.Hub.URL()+"/readyz")(t.Context()))
	require.NoError(t, worker.Stop())

	h.upgrade("service.type=LoadBalancer,service.loadBalancerSourceRanges={10.0.0.0/8},service.nodePort=30443")
	assert.Equal(t, "10.0.0.0/8 30443", h.edge.Kubectl("get", "service", hubRelease, "-n", hubHome,
		"-o", "jsonpath={.spec.loadBalancerSourceRanges[0]} {.spec.ports[0].nodePort}"))
	h.upgrade("advertise=https://hub.example.com:8443,ingress.enabled=true,ingress.tlsSecret=own")
	assert.Equal(t, "hub.example.com "+hubRelease, h.edge.Kubectl("get", "ingress", hubRelease, "-n", hubHome,
		"-o", "jsonpath={.spec.rules[0].host} {.spec.rules[0].http.paths[0].backend.service.name}"))
	h.edge.Helm("uninstall", hubRelease, "-n", hubHome)
	assert.Equal(t, "persistentvolumeclaim/"+hubRelease+"\n", h.edge.Kubectl("get", "pvc,deployment,service,ingress", "-n", hubHome, "-o", "name"))
}

func TestTheWorkersChartWithOutsideTemporalAndPostgreSQL(t *testing.T) {
	t.Parallel()
	h := newChartedHub(t, nil)
	db, err := postgres.New(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	url, err := db.NewDatabase(t.Context())
	require.NoError(t, err)
	temporal, err := local.NewTemporal(t.Context(), h.Dir, "fleet")
	require.NoError(t, err)
	t.Cleanup(temporal.Kill)
	require.NoError(t, temporal.Start(t.Context()))

	// Temporal's front door asks for all that the chart can give.
	certificate, err := tls.X509KeyPair(h.server.Cert, h.server.Key)
	require.NoError(t, err)
	client, err := h.ca.Client("slipway")
	require.NoError(t, err)
	door := faults.NewGRPCProxy(t, temporal.Address,
		&tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: h.roots, ClientAuth: tls.RequireAndVerifyClientCert},
		func(_ string, headers metadata.MD) error {
			if !slices.Contains(headers.Get("authorization"), "Bearer "+postgres.Password) {
				return errors.New("no API key")
			}
			return nil
		})
	putSecret(t, h.edge, hubHome, "mine", map[string]string{
		"hub.key": commandOutput(t, "", nil, h.Hub.Path, "key", "new"), "url": url,
		"ca.crt": string(h.ca.Cert), "tls.crt": string(client.Cert), "tls.key": string(client.Key), "apiKey": postgres.Password,
	})
	putSecret(t, h.edge, hubHome, "own", map[string]string{"tls.crt": string(h.server.Cert), "tls.key": string(h.server.Key)})
	h.install("replicas=2,tlsSecret=own,keySecret=mine,database.urlSecret=mine,temporal.address=" + door + ",temporal.namespace=fleet,temporal.tls=true," +
		"temporal.ui=https://ui.example.com,temporal.serverName=localhost,temporal.caSecret=mine,temporal.clientCertSecret=mine,temporal.apiKeySecret=mine")
	assert.Equal(t, "poddisruptionbudget.policy/"+hubRelease+"\n", h.edge.Kubectl("get", "pvc,pdb", "-n", hubHome, "-o", "name"))
	assert.NotContains(t, h.edge.Helm("get", "all", hubRelease, "-n", hubHome), postgres.Password)

	other, err := port.Reserve(t.Context())
	require.NoError(t, err)
	h.runPod(h.Hub.Address)
	h.signIn(h.runPod(other))
	h.runAgent("link.hub=https://" + other)
	h.deploy("hello")

	assert.Contains(t, h.Rollout("site/1").URL, "https://ui.example.com/namespaces/fleet/")
	h.checkSignOn("https://" + other)
}

// serveExec has the reader's `kubectl exec` run commands in a container of the hub's Deployment, since no kubelet would.
func (h *chartedHub) serveExec(r *reader, c *kubelet.Container) {
	h.t.Helper()
	kubectl, err := programs.Find(h.t.Context(), "kubectl")
	require.NoError(h.t, err)
	var prefix strings.Builder
	for _, word := range c.ExecPrefix() {
		prefix.WriteString("'" + strings.ReplaceAll(word, "'", `'\''`) + "' ")
	}
	r.exports += fmt.Sprintf(`kubectl() {
  case "$*" in
    "-n %[1]s exec deployment/%[2]s -- "*) %[3]s "${@:6}" < /dev/null ;;
    "-n %[1]s exec -i deployment/%[2]s -- "*) %[3]s "${@:7}" ;;
    *) %[4]q "$@" ;;
  esac
}
`, hubHome, hubRelease, prefix.String(), kubectl)
}

func TestGuideToProduction(t *testing.T) {
	t.Parallel()
	h := newChartedHub(t, nil)
	shop, r := newExampleShop(h.Fleet), openGuide(t, h.Fleet, "guides/production.md")
	r.reach(h.edge, "eu-1")
	r.moved = append(r.moved, "https://hub.example.com", h.Hub.URL(),
		"registry.example.com/platform/slipway-worker:v0.1.0", h.Image(local.Worker, "1"), agentOfTheGuides, h.Image(local.Agent, "1"))
	require.NoError(t, os.Symlink(chartFolder(t, ""), filepath.Join(r.dir, "deploy")))
	startPod := func() *kubelet.Container {
		h.pod = admittedPod(t, h.edge, hubHome, hubRelease)
		worker := h.runOnlyPod()
		h.serveExec(r, worker)
		return worker
	}

	r.through("helm install")
	worker := startPod()
	r.through("admin-config")
	h.Hub.Data = r.dir // The test too uses the page's admin.yaml.
	restrictNamespace(t, h.edge, agentHome)
	r.through("cluster add")
	h.node.Prepare(admittedPod(t, h.edge, agentHome, agentName), nil).Run()
	h.AwaitState("eu-1", api.ClusterOnline)
	r.through("backup -")
	_, err := worker.TryExec(strings.NewReader(readText(t, filepath.Join(r.dir, "slipway.tar"))), local.Worker, "restore", "--replace", "-")
	require.ErrorContains(t, err, "run the worker with --maintenance")

	// The backup knows nothing of this cluster, and the volume no longer has the backup's key.
	h.JoinToken("forgotten")
	worker.Exec(local.Worker, "key", "new", "--append")
	worker.Exec(local.Worker, "key", "rotate")
	worker.Exec(local.Worker, "key", "prune")
	assert.NotContains(t, worker.Exec(local.Worker, "key", "list"), "Unused")

	// With a damaged store, the worker does not live long enough to be given a command.
	worker.Kill()
	volume := h.node.Claim(hubHome, hubRelease)
	require.NoError(t, os.WriteFile(filepath.Join(volume, "slipway.db"), []byte(strings.Repeat("damaged ", 1000)), 0o600))
	require.NoError(t, os.Truncate(filepath.Join(volume, "slipway.db-wal"), 0))
	worker.Start()
	require.ErrorContains(t, worker.Wait(), "not a database")

	r.through("maintenance=true")
	worker = startPod()
	r.through("maintenance=false")
	require.NoError(t, worker.Stop())
	startPod()

	assert.NotContains(t, r.through("slipway status"), "forgotten")
	require.Len(t, harness.JSON[[]api.Cluster](h.Fleet, "cluster", "list"), 1)
	shop.ship(secondImage)
	h.Must("source", "sync", "shop")
	assert.Equal(t, []string{secondImage}, frontends(h.edge))
	assert.Equal(t, map[string]int{"shop-values": 1, "shop-backend": 1, "shop-frontend": 2}, h.edge.Deployed("shop"))
}
