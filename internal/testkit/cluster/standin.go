package cluster

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// fate is what becomes of a workload's containers.
type fate int

const (
	healthy    fate = iota
	held            // They run, and never get ready.
	crashing        // CrashLoopBackOff.
	unpullable      // ImagePullBackOff.
)

// Hold keeps the named workload, pod or claim from being ready until release is
// called. It need not exist yet. An empty name holds the whole namespace.
func (c *Cluster) Hold(namespace, name string) (release func()) {
	return c.standIn.impose(&rule{namespace, name, held})
}

// Break makes the named workload's or pod's containers crash, with a Warning
// event, until mend is called. A Job that has not finished fails for good.
// An empty name breaks the whole namespace.
func (c *Cluster) Break(namespace, name string) (mend func()) {
	return c.standIn.impose(&rule{namespace, name, crashing})
}

type rule struct {
	namespace, name string
	fate            fate
}

type key struct{ kind, namespace, name string }

// standIn writes the statuses that a kubelet and the workload controllers would.
type standIn struct {
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	podsOnly bool
	cloud    bool
	kinds    map[string]watched
	queue    workqueue.TypedRateLimitingInterface[key]

	mu    sync.Mutex
	rules map[*rule]struct{}
}

type watched struct {
	cache.SharedIndexInformer
	api      rest.Interface
	resource string
}

func newStandIn(client kubernetes.Interface, dyn dynamic.Interface, podsOnly bool) *standIn {
	s := &standIn{
		client: client, dynamic: dyn, podsOnly: podsOnly, kinds: map[string]watched{}, rules: map[*rule]struct{}{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[key](10*time.Millisecond, 2*time.Second)),
	}
	core, apps := client.CoreV1().RESTClient(), client.AppsV1().RESTClient()
	s.watch("Pod", core, &corev1.Pod{})
	if !podsOnly {
		s.watch("Namespace", core, &corev1.Namespace{})
		s.watch("PersistentVolumeClaim", core, &corev1.PersistentVolumeClaim{})
		s.watch("Deployment", apps, &appsv1.Deployment{})
		s.watch("StatefulSet", apps, &appsv1.StatefulSet{})
		s.watch("DaemonSet", apps, &appsv1.DaemonSet{})
		s.watch("Job", client.BatchV1().RESTClient(), &batchv1.Job{})
	}
	return s
}

func (s *standIn) watch(kind string, api rest.Interface, example runtime.Object) {
	resource := strings.ToLower(kind) + "s"
	informer := cache.NewSharedIndexInformer(
		cache.NewListWatchFromClient(api, resource, metav1.NamespaceAll, fields.Everything()),
		example, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	changed := func(object any) { s.enqueue(kind, object) }
	// This fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: changed,
	})
	s.kinds[kind] = watched{informer, api, resource}
}

func (s *standIn) enqueue(kind string, item any) {
	if gone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = gone.Obj
	}
	object := item.(metav1.Object)
	s.queue.Add(key{kind, object.GetNamespace(), object.GetName()})
	if owner, ok := witnessOf(object); ok {
		s.queue.Add(owner)
	}
}

func (s *standIn) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, kind := range s.kinds {
		running.Go(func() { kind.RunWithContext(ctx) })
	}
	for range 4 {
		running.Go(func() { s.work(ctx) })
	}
	return func() {
		cancel()
		s.queue.ShutDown()
		running.Wait()
	}
}

func (s *standIn) work(ctx context.Context) {
	const reportAfter = 10
	for {
		k, closed := s.queue.Get()
		if closed {
			return
		}
		if err := s.sync(ctx, k); err == nil || apierrors.IsNotFound(err) {
			s.queue.Forget(k)
		} else {
			if s.queue.NumRequeues(k) == reportAfter {
				fmt.Fprintf(os.Stderr, "kubelet stand-in keeps failing on %v: %v\n", k, err)
			}
			s.queue.AddRateLimited(k)
		}
		s.queue.Done(k)
	}
}

func (s *standIn) impose(r *rule) (lift func()) {
	change := func(edit func()) {
		s.mu.Lock()
		edit()
		s.mu.Unlock()
		for name, kind := range s.kinds {
			for _, object := range kind.inNamespace(r.namespace) {
				s.enqueue(name, object)
			}
		}
	}
	change(func() { s.rules[r] = struct{}{} })
	return func() { change(func() { delete(s.rules, r) }) }
}

func (w watched) inNamespace(namespace string) []any {
	objects, _ := w.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // The index exists.
	return objects
}

// fateOf returns the worst fate that the images or the test's rules call for.
func (s *standIn) fateOf(namespace, name string, spec *corev1.PodSpec) fate {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, container := range containers {
			if strings.Contains(container.Image, "broken") {
				return unpullable
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	worst := healthy
	for r := range s.rules {
		if r.namespace == namespace && (r.name == "" || r.name == name) {
			worst = max(worst, r.fate)
		}
	}
	return worst
}
