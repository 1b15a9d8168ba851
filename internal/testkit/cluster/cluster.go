// Package cluster starts real Kubernetes API servers on loopback, all on one etcd.
//
// No container runs. A stand-in for the kubelet and the workload controllers
// makes Deployments, StatefulSets, DaemonSets, Jobs, Pods and
// PersistentVolumeClaims healthy at once, unless an image's name contains
// "broken" or a test calls [Cluster.Hold] or [Cluster.Break]. Only a workload
// that is not healthy gets a pod, which says why. Deleted namespaces are emptied
// and go away. Nothing else that a controller manager does happens (garbage
// collection, default service accounts, aggregated roles) without
// [WithControllerManager].
package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/testkit/pki"
	"github.com/slipway-cd/slipway/internal/testkit/process"
)

// startTimeout is for one server, on a machine that is busy with other tests.
const startTimeout = 5 * time.Minute

// Cluster is one API server. Its clients and kubeconfig are an administrator's, with no throttle.
type Cluster struct {
	Config     *rest.Config
	Kubeconfig string
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// PID is the API server's process.
	PID int

	dir       string
	url       string
	authority *pki.Authority
	standIn   *standIn
}

// Group is a set of clusters that share an etcd and nothing else.
type Group struct {
	Clusters []*Cluster
	EtcdPID  int

	dir               string
	etcd              string
	controllerManager bool
	cloud             bool
	started           atomic.Int64

	mu    sync.Mutex
	stops []func()
}

// Option changes how clusters run.
type Option func(*Group)

// WithControllerManager runs a real kube-controller-manager for each cluster.
// The stand-in then acts only on Pods.
func WithControllerManager() Option {
	return func(g *Group) { g.controllerManager = true }
}

// Start returns when n clusters are ready. They run until Stop, whatever becomes of ctx.
func Start(ctx context.Context, n int, options ...Option) (*Group, error) {
	dir, err := os.MkdirTemp("", "slipway-clusters-")
	if err != nil {
		return nil, err
	}
	g := &Group{dir: dir}
	for _, option := range options {
		option(g)
	}
	if g.etcd, err = g.startEtcd(ctx); err == nil {
		_, err = g.Add(ctx, n)
	}
	if err != nil {
		g.Stop()
		return nil, fmt.Errorf("start clusters: %w", err)
	}
	return g, nil
}

// Add starts n more clusters and returns them. Calls may overlap.
func (g *Group) Add(ctx context.Context, n int) ([]*Cluster, error) {
	added := make([]*Cluster, n)
	starts, ctx := errgroup.WithContext(ctx)
	// An API server that is starved while it starts gives up.
	starts.SetLimit(2 * runtime.NumCPU())
	for i := range added {
		starts.Go(func() (err error) {
			added[i], err = g.startCluster(ctx)
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.Clusters = append(g.Clusters, added...)
	return added, nil
}

func (g *Group) startCluster(ctx context.Context) (*Cluster, error) {
	c := &Cluster{dir: filepath.Join(g.dir, fmt.Sprintf("cluster-%d", g.started.Add(1)))}
	if err := g.startAPIServer(ctx, c); err != nil {
		return nil, err
	}
	if g.controllerManager {
		if err := g.startControllerManager(ctx, c); err != nil {
			return nil, err
		}
	}
	c.standIn = newStandIn(c.Client, c.Dynamic, g.controllerManager)
	if g.cloud {
		c.standIn.watchCloud()
	}
	g.onStop(c.standIn.start())
	return c, nil
}

// run starts a server that lives until Stop, and waits until probe succeeds.
func (g *Group) run(ctx context.Context, spec process.Spec, probe func(context.Context) error) (pid int, err error) {
	p, err := process.Start(spec)
	if err != nil {
		return 0, err
	}
	g.onStop(p.Kill)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return p.PID(), p.WaitReady(ctx, probe)
}

func (g *Group) onStop(stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stops = append(g.stops, stop)
}

// Dir is the folder that holds the servers' logs and data, until Stop.
func (g *Group) Dir() string { return g.dir }

// Stop ends every process of the group and deletes its data.
func (g *Group) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := len(g.stops) - 1; i >= 0; i-- {
		g.stops[i]()
	}
	g.stops = nil
	_ = os.RemoveAll(g.dir)
}
