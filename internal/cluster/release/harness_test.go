package release_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

var (
	server *cluster.Cluster
	admin  *kube.Clients
	serial atomic.Int64
)

func TestMain(m *testing.M) {
	group, err := cluster.Start(context.Background(), 1)
	if err == nil {
		server = group.Clusters[0]
		admin, err = kube.New(server.Config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	group.Stop()
	stopManaged()
	os.Exit(code)
}

// managedServer has a controller manager. It starts with the first test that needs it.
var (
	stopManaged   = func() {}
	managedServer = sync.OnceValues(func() (*cluster.Cluster, error) {
		group, err := cluster.Start(context.Background(), 1, cluster.WithControllerManager())
		if err != nil {
			return nil, err
		}
		stopManaged = group.Stop
		return group.Clusters[0], nil
	})
)

// world is one test's namespace, and a manager whose requests it sees and can break.
type world struct {
	*release.Manager

	t         testing.TB
	namespace string
	server    *cluster.Cluster
	admin     *kube.Clients
	// lifetime is the count that dieAfter was last given.
	lifetime int

	mu       sync.Mutex
	requests []string
	// fault may answer a request in place of the API server.
	fault func(*http.Request) (*http.Response, error)
}

func newWorld(t testing.TB) *world {
	t.Helper()
	w := &world{t: t, namespace: fmt.Sprintf("test-%d", serial.Add(1)), server: server, admin: admin}
	w.restart()
	return w
}

// newManagedWorld is a world with real controllers, and a stand-in only for the kubelet.
func newManagedWorld(t testing.TB) *world {
	t.Helper()
	w := newWorld(t)
	var err error
	w.server, err = managedServer()
	require.NoError(t, err)
	w.admin, err = kube.New(w.server.Config)
	require.NoError(t, err)
	w.restart()
	return w
}

// Diff returns only the changes, which is what most tests look at.
func (w *world) Diff(ctx context.Context, in release.Input) (release.Changes, error) {
	found, err := w.Manager.Diff(ctx, in)
	return found.Changes, err
}

// restart stands for a new agent process.
func (w *world) restart() {
	w.setFault(nil)
	config := rest.CopyConfig(w.server.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tap{w, next} })
	clients, err := kube.New(config)
	require.NoError(w.t, err)
	w.Manager = release.NewManager(clients, w.namespace+"-agent")
}

type tap struct {
	*world

	next http.RoundTripper
}

func (t tap) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	t.requests = append(t.requests, request.Method+" "+request.URL.RequestURI())
	fault := t.fault
	t.mu.Unlock()
	if fault != nil {
		if response, err := fault(request); response != nil || err != nil {
			return response, err
		}
	}
	return t.next.RoundTrip(request)
}

func (w *world) setFault(fault func(*http.Request) (*http.Response, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = fault
}

// refuse answers 500 to the requests of a method whose path ends in suffix.
func (w *world) refuse(method, suffix string) {
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return nil, nil
		}
		return &http.Response{StatusCode: http.StatusInternalServerError, Body: io.NopCloser(strings.NewReader("injected"))}, nil
	})
}

// dieAfter lets so many writes through, and then nothing more.
func (w *world) dieAfter(writes int) {
	w.lifetime = writes
	var seen atomic.Int64
	w.setFault(func(r *http.Request) (*http.Response, error) {
		if isWrite(r.Method + " " + r.URL.RequestURI()) {
			seen.Add(1)
		}
		if seen.Load() > int64(writes) {
			return nil, errors.New("killed")
		}
		return nil, nil
	})
}

func isWrite(request string) bool {
	return !strings.HasPrefix(request, "GET ") && !strings.Contains(request, "dryRun=")
}

// writesObject reports whether a request creates or changes one of a release's objects, Secrets and Namespaces aside.
func writesObject(r *http.Request) bool {
	aside := strings.HasSuffix(r.URL.Path, "/secrets") || strings.HasSuffix(r.URL.Path, "/namespaces")
	return r.Method == http.MethodPatch || r.Method == http.MethodPost && !aside
}

// during returns the requests that work makes, and the writes among them.
func (w *world) during(work func()) (requests, writes []string) {
	w.mu.Lock()
	w.requests = nil
	w.mu.Unlock()
	work()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, request := range w.requests {
		if isWrite(request) {
			writes = append(writes, request)
		}
	}
	return w.requests, writes
}

func (w *world) input(name string, content assignment.Content, values map[string]any) release.Input {
	_, contentDigest, err := content.Encode()
	require.NoError(w.t, err)
	return release.Input{
		Source: "shop", Bundle: name, Generation: 10, Release: assignment.Release{Namespace: w.namespace, Name: name},
		Digest: digest.Of([]byte(contentDigest), fmt.Append(nil, values)),
		Spec:   assignment.Spec{Content: contentDigest}, Content: content, Values: values,
	}
}

// raw is a bundle of manifests, in which NS stands for the test's namespace.
func (w *world) raw(name string, documents ...string) release.Input {
	return w.input(name, assignment.Content{Manifests: []byte(w.expand(strings.Join(documents, "\n---\n") + "\n"))}, nil)
}

func (w *world) chart(name string, files map[string]string, values map[string]any) release.Input {
	chart := tree.Tree{"Chart.yaml": []byte("{apiVersion: v2, name: app, version: 1.2.3}")}
	for path, text := range files {
		chart[path] = []byte(w.expand(text))
	}
	return w.input(name, assignment.Content{Chart: chart}, values)
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "NS", w.namespace) }

func (w *world) apply(in release.Input) release.Result {
	w.t.Helper()
	result, err := w.Apply(w.t.Context(), in)
	require.NoError(w.t, err)
	return result
}

// settle applies in until it has no leftovers, as the agent does.
func (w *world) settle(in release.Input) {
	w.t.Helper()
	w.eventually(func() bool { return len(w.apply(in).Leftovers) == 0 }, "the leftovers stay")
}

// eventually asks on the test's own goroutine, so that done may fail the test.
func (w *world) eventually(done func() bool, otherwise string) {
	w.t.Helper()
	err := wait.PollUntilContextTimeout(w.t.Context(), tick, patience, true, func(context.Context) (bool, error) { return done(), nil })
	require.NoError(w.t, err, otherwise)
}

// edit changes an object by a merge patch, as someone else.
func (w *world) edit(kind, name, patch string, subresource ...string) {
	w.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(w.expand(patch)))
	require.NoError(w.t, err)
	_, err = w.api(kind).Patch(w.t.Context(), w.expand(name), types.MergePatchType, body, metav1.PatchOptions{FieldManager: "kubectl-edit"}, subresource...)
	require.NoError(w.t, err)
}

// failure is what an error says.
type failure struct{ text, diff string }

// fails applies in, and expects an error of this reason.
func (w *world) fails(in release.Input, reason wire.Reason, permanent bool) failure {
	w.t.Helper()
	_, err := w.Apply(w.t.Context(), in)
	var classified *release.Error
	require.ErrorAs(w.t, err, &classified)
	require.Equal(w.t, reason, classified.Reason, err.Error())
	require.Equal(w.t, permanent, classified.Permanent, err.Error())
	return failure{text: err.Error(), diff: classified.Diff}
}

// refuses is fails, with nothing written.
func (w *world) refuses(in release.Input, reason wire.Reason, permanent bool) (refusal failure) {
	w.t.Helper()
	_, writes := w.during(func() { refusal = w.fails(in, reason, permanent) })
	require.Empty(w.t, writes)
	return refusal
}

func (w *world) removal(name string) assignment.Removal {
	return assignment.Removal{Bundle: name, Release: assignment.Release{Namespace: w.namespace, Name: name}, Generation: 10}
}

func (w *world) uninstall(removal assignment.Removal) {
	w.t.Helper()
	result, err := w.Uninstall(w.t.Context(), "shop", removal, release.Siblings{})
	require.NoError(w.t, err)
	require.Empty(w.t, result.Leftovers)
}

// api takes "Kind" or "Kind.group".
func (w *world) api(kind string) dynamic.ResourceInterface {
	w.t.Helper()
	resource, err := w.admin.Resource(w.t.Context(), schema.ParseGroupKind(w.expand(kind)).WithVersion(""))
	require.NoError(w.t, err)
	if !resource.Namespaced {
		return w.admin.Dynamic.Resource(resource.GroupVersionResource)
	}
	return w.admin.Dynamic.Resource(resource.GroupVersionResource).Namespace(w.namespace)
}

// get returns nil for an object that is gone or going.
func (w *world) get(kind, name string) *unstructured.Unstructured {
	w.t.Helper()
	object, err := w.api(kind).Get(w.t.Context(), w.expand(name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && object.GetDeletionTimestamp() != nil {
		return nil
	}
	require.NoError(w.t, err)
	return object
}

func (w *world) field(kind, name string, path ...string) any {
	w.t.Helper()
	object := w.get(kind, name)
	require.NotNil(w.t, object, "%s %s", kind, name)
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
	require.NoError(w.t, err)
	return value
}

func (w *world) names(kind string) []string {
	w.t.Helper()
	list, err := w.api(kind).List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	var names []string
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	return names
}

// put applies a document as someone else.
func (w *world) put(manager, document string) *unstructured.Unstructured {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(w.t, yaml.Unmarshal([]byte(w.expand(document)), object))
	answer, err := w.api(object.GroupVersionKind().GroupKind().String()).
		Apply(w.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	require.NoError(w.t, err)
	return answer
}

func (w *world) createNamespace() { w.put("someone", namespace("NS")) }

// state is what a watch would see.
func (w *world) state(name string) release.State {
	w.t.Helper()
	list, err := w.server.Client.CoreV1().Secrets(w.namespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: release.SecretSelector})
	require.NoError(w.t, err)
	var secrets []*metav1.ObjectMeta
	for i := range list.Items {
		if of, ok := release.ReleaseOf(&list.Items[i].ObjectMeta); ok && of.Name == name {
			secrets = append(secrets, &list.Items[i].ObjectMeta)
		}
	}
	return release.StateOf(secrets)
}

// statuses returns "revision status" for each Secret of the release "web".
func (w *world) statuses() []string {
	w.t.Helper()
	list, err := w.api("Secret").List(w.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=web"})
	require.NoError(w.t, err)
	var statuses []string
	for _, item := range list.Items {
		statuses = append(statuses, item.GetLabels()["version"]+" "+item.GetLabels()["status"])
	}
	return statuses
}

// helm runs the real program.
func (w *world) helm(args ...string) string {
	w.t.Helper()
	path, err := programs.Find(w.t.Context(), "helm")
	require.NoError(w.t, err)
	command := exec.CommandContext(w.t.Context(), path, append(args, "--kubeconfig", w.server.Kubeconfig, "--namespace", w.namespace)...)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	require.NoError(w.t, err, stderr.String())
	return string(out)
}

type helmRow struct {
	Name, Status, Chart, Description string
}

func (w *world) helmRows(args ...string) (rows []helmRow) {
	w.t.Helper()
	require.NoError(w.t, json.Unmarshal([]byte(w.helm(append(args, "-o", "json")...)), &rows))
	return rows
}

func configMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}", name, data)
}

func namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

func claim(name, class string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {storageClassName: " + class +
		", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}

// deployment takes more fields of its spec.
func deployment(name, selector, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: app}]}}, %s}}`, name, selector, more)
}

// job takes its annotations.
func job(name, image, annotations string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: %s}]}}}}`, name, annotations, image)
}

const (
	widgetKind = "Widget.NS.example.com"
	crdKind    = "CustomResourceDefinition.apiextensions.k8s.io"
	crdName    = "widgets.NS.example.com"
)

// widgetCRD takes the string fields of its spec.
func widgetCRD(fields ...string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.NS.example.com},
  spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` +
		strings.Join(fields, ": {type: string}, ") + `: {type: string}}}}}}}]}}`
}

func widget(name, spec string) string {
	return "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

// annotated is a ConfigMap with annotations.
func annotated(name, annotations string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", annotations: {" + annotations + "}}}"
}

func answer(a release.Answer) release.Siblings {
	return release.Siblings{
		Claims: func(context.Context, kube.Ref) release.Answer { return a },
		Yields: func(context.Context, kube.Ref, assignment.Release) (release.Answer, string) { return a, "" },
	}
}

type data = map[string]any
