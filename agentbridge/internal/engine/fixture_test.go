package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

const patience, tick = time.Minute, 20 * time.Millisecond

var (
	server *cluster.Cluster
	serial atomic.Int64
)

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

// world is one engine with a namespace of its own, for itself and its releases.
// All worlds share one API server, and call their source "shop".
type world struct {
	*testing.T
	*Engine

	namespace  string
	user       *cluster.User
	config     *rest.Config
	resync     time.Duration
	stop       func()
	logs       *observer.ObservedLogs
	blobs      sync.Map
	hubDown    atomic.Bool
	generation atomic.Int64
	// pausedAtHub, if set, is the engine of a paused cluster. It hears of the pause only when it asks.
	pausedAtHub atomic.Pointer[Engine]
	// afterApply, if set, runs when Helm has done its work, and may make it fail all the same.
	afterApply atomic.Pointer[func(release.Result) error]
}

func newWorld(t *testing.T, options ...func(*world)) *world {
	t.Helper()
	w := &world{T: t, namespace: fmt.Sprintf("world-%d", serial.Add(1)), resync: time.Hour}
	_, err := server.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.user, err = server.NewUser(w.namespace, cluster.Administrators)
	require.NoError(t, err)
	w.config = w.user.Config
	for _, option := range options {
		option(w)
	}
	w.start()
	t.Cleanup(func() { w.stop() })
	return w
}

func behind(proxy **faults.APIProxy) func(*world) {
	return func(w *world) {
		*proxy = faults.NewAPIProxy(w.T, w.config)
		w.config = (*proxy).Config
	}
}

func (w *world) start() {
	clients, err := kube.New(w.config)
	require.NoError(w, err)
	ctx, cancel := context.WithCancel(w.Context())
	core, logs := observer.New(zap.DebugLevel)
	engine, err := Start(ctx, Config{
		Clients: clients, Helm: hookedHelm{release.NewManager(clients, w.namespace), w}, Blob: w.blob, AskForPauses: w.askForPauses,
		Namespace: w.namespace, Resync: w.resync, Log: zap.New(core),
	})
	require.NoError(w, err)
	w.Engine, w.logs, w.stop = engine, logs, func() { cancel(); engine.Wait() }
}

type hookedHelm struct {
	Helm

	world *world
}

func (h hookedHelm) Apply(ctx context.Context, in release.Input) (release.Result, error) {
	result, err := h.Helm.Apply(ctx, in)
	if hook := h.world.afterApply.Load(); hook != nil {
		if err := (*hook)(result); err != nil {
			return release.Result{}, err
		}
	}
	return result, err
}

func (w *world) restart() {
	w.stop()
	w.start()
}

func (w *world) blob(_ context.Context, d digest.Digest) ([]byte, error) {
	data, ok := w.blobs.Load(d)
	if !ok || w.hubDown.Load() {
		return nil, errors.New("cannot reach the hub")
	}
	return data.([]byte), nil
}

func (w *world) askForPauses(ctx context.Context) {
	if engine := w.pausedAtHub.Load(); engine != nil {
		assert.NoError(w, engine.Pause(ctx, true, nil))
	}
}

// bundle is a chart of one template. Its release has its name.
type bundle struct {
	name, template, values string
	labels                 map[string]string
	spec                   assignment.Spec
}

func (b bundle) after(names ...string) bundle {
	for _, name := range names {
		b.spec.DependsOn = append(slices.Clip(b.spec.DependsOn), assignment.Dependency{Name: name})
	}
	return b
}

func (b bundle) reading(kind assignment.Kind, name string) bundle {
	b.spec.ValuesFrom = append(slices.Clip(b.spec.ValuesFrom), assignment.ValuesRef{Kind: kind, Name: name, Key: "values.yaml"})
	return b
}

func (b bundle) with(change func(*assignment.Spec)) bundle {
	change(&b.spec)
	return b
}

func (b bundle) within(seconds int) bundle {
	b.spec.Helm.TimeoutSeconds = seconds
	return b
}

func (b bundle) correcting() bundle {
	b.spec.Drift.Correct = true
	return b
}

// settings is a bundle whose ConfigMap shows the values a and b, which the chart defaults.
func settings(name, values string) bundle {
	return bundle{name: name, values: values, template: fmt.Sprintf(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: "{{ .Values.a }}", b: "{{ .Values.b }}"}}`, name)}
}

// valuesSecret is a bundle that delivers a Secret of its name.
func valuesSecret(name, text string) bundle {
	return bundle{name: name, template: fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {values.yaml: %q}}`, name, text)}
}

func workload(name, image string) bundle {
	return bundle{name: name, template: fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      hostNetwork: false
      containers: [{name: main, image: %[2]s, resources: {limits: {cpu: 0.5}}, ports: [{containerPort: 80}]}]
`, name, image)}
}

func (b bundle) and(other bundle) bundle {
	b.template += "\n---\n" + other.template
	return b
}

func (w *world) release(name string) assignment.Release {
	return assignment.Release{Namespace: w.namespace, Name: name}
}

func (w *world) set(bundles ...bundle) assignment.Set {
	set := assignment.Set{Source: "shop"}
	for _, b := range bundles {
		data, content, err := assignment.Content{Chart: tree.Tree{
			"Chart.yaml":         []byte("{apiVersion: v2, name: test, version: 1.0.0}"),
			"values.yaml":        []byte("{a: default, b: default}"),
			"templates/all.yaml": []byte(b.template),
		}}.Encode()
		require.NoError(w, err)
		w.blobs.Store(content, data)
		b.spec.Content, b.spec.ValuesFrom = content, slices.Clone(b.spec.ValuesFrom)
		for i := range b.spec.ValuesFrom {
			b.spec.ValuesFrom[i].Namespace = w.namespace
		}
		if b.values != "" {
			b.spec.Values, err = yaml.YAMLToJSON([]byte(b.values))
			require.NoError(w, err)
		}
		a, err := assignment.New(b.name, w.release(b.name), b.spec)
		require.NoError(w, err)
		a.Labels = b.labels
		set.Assignments = append(set.Assignments, a)
	}
	return set
}

// stage stages a set under a new generation.
func (w *world) stage(set assignment.Set) wire.Delivery {
	data, d, err := set.Encode()
	require.NoError(w, err)
	w.blobs.Store(d, data)
	delivery := wire.Delivery{Source: set.Source, Generation: w.generation.Add(1), Set: d}
	require.NoError(w, w.Stage(w.Context(), delivery))
	return delivery
}

type outcome struct {
	wire.Result
	err error
}

func (w *world) begin(delivery wire.Delivery) <-chan outcome {
	done, engine := make(chan outcome, 1), w.Engine
	go func() {
		ctx, cancel := context.WithTimeout(w.Context(), patience)
		defer cancel()
		result, err := engine.Apply(ctx, fmt.Sprint(serial.Add(1)), delivery)
		done <- outcome{result, err}
	}()
	return done
}

func (w *world) finish(done <-chan outcome) wire.Result {
	w.Helper()
	got := <-done
	require.NoError(w, got.err, w.dump())
	return got.Result
}

func (w *world) deliver(set assignment.Set) wire.Result {
	w.Helper()
	return w.finish(w.begin(w.stage(set)))
}

// deploy requires every bundle to get ready.
func (w *world) deploy(bundles ...bundle) {
	w.Helper()
	require.Equal(w, wire.Result{Ready: len(bundles)}, w.deliver(w.set(bundles...)), w.dump())
}

func (w *world) dump() string {
	data, _ := json.MarshalIndent(w.Report(), "", " ")
	return string(data)
}

func (w *world) status(bundle string) wire.ReleaseStatus {
	for _, source := range w.Report().Sources {
		for _, status := range source.Releases {
			if status.Bundle == bundle {
				return status
			}
		}
	}
	return wire.ReleaseStatus{}
}

func (w *world) until(what string, condition func() bool) {
	w.Helper()
	if !assert.Eventually(w, condition, patience, tick, what) {
		w.Fatal(w.dump())
	}
}

func (w *world) reaches(bundle string, state wire.State, reason wire.Reason) wire.ReleaseStatus {
	w.Helper()
	var status wire.ReleaseStatus
	w.until(fmt.Sprint(bundle, " is ", state, " ", reason), func() bool {
		status = w.status(bundle)
		return status.State == state && status.Reason == reason
	})
	return status
}

// configMap returns nil for one that does not exist.
func (w *world) configMap(name string) *corev1.ConfigMap {
	found, err := server.Client.CoreV1().ConfigMaps(w.namespace).Get(w.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	assert.NoError(w, err)
	return found
}

// shown returns "a,b" of a settings bundle.
func (w *world) shown(name string) string {
	if found := w.configMap(name); found != nil {
		return found.Data["a"] + "," + found.Data["b"]
	}
	return "absent"
}

func (w *world) shows(name, want string) {
	w.Helper()
	w.until(name+" shows "+want, func() bool { return w.shown(name) == want })
}

// edit changes the ConfigMap of the bundle "app".
func (w *world) edit(key, value string) {
	patch := fmt.Sprintf(`{"data":{%q:%q}}`, key, value)
	_, err := server.Client.CoreV1().ConfigMaps(w.namespace).Patch(w.Context(), "app", "application/merge-patch+json", []byte(patch), metav1.PatchOptions{})
	require.NoError(w, err)
}

func (w *world) putSecret(name, key, text string) {
	secrets := server.Client.CoreV1().Secrets(w.namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{key: []byte(text)}}
	_, err := secrets.Update(w.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(w.Context(), secret, metav1.CreateOptions{})
	}
	require.NoError(w, err)
}

func (w *world) secrets(selector string) []corev1.Secret {
	list, err := server.Client.CoreV1().Secrets(w.namespace).List(w.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(w, err)
	return list.Items
}

func (w *world) deleteSecrets(selector string) {
	require.NoError(w, server.Client.CoreV1().Secrets(w.namespace).DeleteCollection(w.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector}))
}

// requestsDuring returns what the engine asked of the API server while do ran.
func (w *world) requestsDuring(do func()) []cluster.Request {
	before, err := w.user.Requests()
	require.NoError(w, err)
	do()
	after, err := w.user.Requests()
	require.NoError(w, err)
	return after[len(before):]
}

func writes(requests []cluster.Request) []cluster.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r cluster.Request) bool { return !r.Writes() })
}

func mentioning(text string, requests []cluster.Request) []cluster.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r cluster.Request) bool { return !strings.Contains(r.URI, text) })
}

func failures(pairs ...any) []wire.Failure {
	var all []wire.Failure
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, wire.Failure{Bundle: pair[0].(string), Reason: pair[1].(wire.Reason)})
	}
	return all
}

func reasonOf(t *testing.T, err error) wire.Reason {
	t.Helper()
	require.Error(t, err)
	return classify(err).Reason
}
