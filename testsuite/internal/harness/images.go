package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/testsuite/internal/kubelet"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
	"github.com/slipway-cd/slipway/tools/image"
)

// Image returns the name of a program's image in the scenarios' registry. The tags 1 and 2 exist, and hold the same program.
func (f *Fleet) Image(program, tag string) string {
	f.t.Helper()
	return f.registry().Repository(program) + ":" + tag
}

// NewNode returns a node that runs the member's pods from those images.
func (m *Member) NewNode() *kubelet.Node {
	m.fleet.t.Helper()
	return kubelet.NewNode(m.fleet.t, m.Cluster, m.fleet.registry(), m.fleet.Dir)
}

func (f *Fleet) registry() *kubelet.Registry {
	f.t.Helper()
	registry, err := shared.images()
	require.NoError(f.t, err)
	return registry
}

// publish pushes images of the programs that the scenarios run.
func publish(ctx context.Context, registry *kubelet.Registry) error {
	err := registry.Publish(ctx, shared.programs, "1", "2")
	if !errors.Is(err, image.ErrNotStatic) {
		return err
	}
	// Those of `make race` need a C library, which no image has.
	static := filepath.Join(shared.dir, "static")
	if err := os.Mkdir(static, 0o750); err != nil {
		return err
	}
	if err := local.Build(ctx, static); err != nil {
		return err
	}
	return registry.Publish(ctx, static, "1", "2")
}
