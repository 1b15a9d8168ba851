package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/testsuite/internal/kubelet"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// shared is what is too costly to start for each test.
var shared struct {
	dir      string
	programs string
	hub      func() (*local.Hub, error)
	images   func() (*kubelet.Registry, error)
	pool     pool
}

// Main is a scenario package's TestMain. It builds the programs, unless
// SLIPWAY_TEST_PROGRAMS names a folder that has them, and runs the tests.
func Main(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if shared.dir, err = os.MkdirTemp("", "slipway-scenarios-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(shared.dir)

	if shared.programs = os.Getenv("SLIPWAY_TEST_PROGRAMS"); shared.programs == "" {
		shared.programs = shared.dir
		if err := local.Build(ctx, shared.programs); err != nil {
			return 0, err
		}
	}
	if shared.pool.group, err = cluster.Start(ctx, 0); err != nil {
		return 0, err
	}
	defer shared.pool.group.Stop()

	hub, err := local.NewHub(ctx, shared.programs, shared.dir, hubFlags...)
	if err != nil {
		return 0, err
	}
	defer hub.Kill()
	shared.hub = sync.OnceValues(func() (*local.Hub, error) { return hub, hub.Start(ctx) })
	registry := kubelet.StartRegistry(filepath.Join(shared.dir, "images"))
	defer registry.Close()
	shared.images = sync.OnceValues(func() (*kubelet.Registry, error) { return registry, publish(ctx, registry) })
	return m.Run(), nil
}

// pool lends each API server to one test at a time. It starts another when none is free.
type pool struct {
	group *cluster.Group

	mu   sync.Mutex
	free []*cluster.Cluster
}

func (p *pool) borrow(ctx context.Context) (*cluster.Cluster, error) {
	p.mu.Lock()
	if last := len(p.free) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.free[last]
		p.free = p.free[:last]
		return c, nil
	}
	p.mu.Unlock()
	added, err := p.group.Add(ctx, 1)
	if err != nil {
		return nil, err
	}
	return added[0], nil
}

// giveBack empties the cluster for the next test. One that cannot be emptied is not lent again.
func (p *pool) giveBack(c *cluster.Cluster) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := c.Reset(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, c)
	return nil
}
