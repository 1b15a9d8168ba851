package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// Stack is what docker-compose.yaml describes, as processes on loopback: PostgreSQL,
// Temporal's own server program, and workers behind a TCP balancer.
type Stack struct {
	Postgres *postgres.Server
	Temporal *local.Temporal
	// Workers have the variables that the compose file gives them, and an empty folder each.
	Workers  []*local.Hub
	Balancer *faults.Link
	// KeyFile is the key that they share.
	KeyFile string

	fleet *Fleet
}

// NewWithWorkers returns a fleet whose hub is n workers, started together with
// these flags. Its CLI and agents go through the balancer. Its Hub is only an
// address: stop and start the stack's Workers.
func NewWithWorkers(t testing.TB, n int, flags ...string) (*Fleet, *Stack) {
	t.Helper()
	s := NewStack(t, n, flags...)
	for _, w := range s.Workers {
		require.NoError(t, w.Daemon.Start())
	}
	return s.Fleet(), s
}

// NewStack starts all of a stack but its workers.
func NewStack(t testing.TB, n int, flags ...string) *Stack {
	t.Helper()
	ctx, f := t.Context(), newFleet(t)
	s := &Stack{fleet: f, KeyFile: filepath.Join(f.Dir, "hub.key")}
	services, err := local.Compose(ctx)
	require.NoError(t, err)

	s.Postgres, err = postgres.New(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Postgres.Close()) })
	db := services["postgres"].Environment
	require.NoError(t, s.Postgres.Create(ctx, db["POSTGRES_DB"], db["POSTGRES_USER"], db["POSTGRES_PASSWORD"]))

	s.Temporal, err = local.NewTemporal(ctx, f.Dir, services["temporal-namespace"].Environment["TEMPORAL_NAMESPACE"])
	require.NoError(t, err)
	t.Cleanup(s.Temporal.Kill)
	require.NoError(t, s.Temporal.Start(ctx))

	var addresses []string
	for i := range n {
		w := s.NewWorker(fmt.Sprintf("worker-%d", i))
		s.Workers, addresses = append(s.Workers, w), append(addresses, w.Address)
	}
	s.Balancer = faults.NewBalancer(t, addresses...)

	port := services["balancer"].Ports[0]
	onLoopback := strings.NewReplacer(
		"postgres:5432", s.Postgres.Address, "temporal:7233", s.Temporal.Address,
		port.HostIP+":"+port.Published, s.Balancer.Address, services["worker"].Volumes[0].Target, f.Dir,
	)
	for _, w := range s.Workers {
		w.Args = slices.Concat(w.Args, flags)
		for name, value := range services["worker"].Environment {
			w.Env = append(w.Env, name+"="+onLoopback.Replace(value))
		}
	}
	require.NoError(t, os.WriteFile(s.KeyFile, []byte(s.Must("key", "new")), 0o600))
	return s
}

// NewWorker prepares a worker that has none of the stack's settings, and is not behind its balancer.
func (s *Stack) NewWorker(name string) *local.Hub {
	t := s.fleet.t
	t.Helper()
	w, err := local.NewWorker(t.Context(), shared.programs, s.fleet.Dir, name)
	require.NoError(t, err)
	w.Args, w.Temporal = append(w.Args, hubFlags...), s.Temporal.Address
	t.Cleanup(w.Kill)
	return w
}

// Must runs a subcommand of slipway-worker with the workers' variables, and returns its stdout.
func (s *Stack) Must(args ...string) string {
	t, w := s.fleet.t, s.Workers[0]
	t.Helper()
	cmd := exec.CommandContext(t.Context(), w.Path, args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = local.Environment(append([]string{"SLIPWAY_DATA=" + t.TempDir()}, w.Env...)...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "slipway-worker %v: %s", args, &stderr)
	return string(out)
}

// Fleet waits until the started workers serve, and gets an admin's config as the compose file says to.
func (s *Stack) Fleet() *Fleet {
	f := s.fleet
	f.t.Helper()
	for _, w := range s.Workers {
		require.NoError(f.t, w.WaitReady(f.t.Context()))
	}
	f.Hub = s.front(s.Balancer.Address, []byte(s.Must("admin-config")))
	return f
}

// Through returns the same fleet, with its CLI talking to one worker. Its agents need --hub for that.
func (s *Stack) Through(w *local.Hub) *Fleet {
	f := *s.fleet
	f.t.Helper()
	text, err := os.ReadFile(f.Hub.Config())
	require.NoError(f.t, err)
	var config api.Config
	require.NoError(f.t, yaml.Unmarshal(text, &config))
	config.Address = w.URL()
	text, err = yaml.Marshal(config)
	require.NoError(f.t, err)
	f.Hub = s.front(w.Address, text)
	return &f
}

// front returns a hub that is only an address and a config.
func (s *Stack) front(address string, config []byte) *local.Hub {
	t := s.fleet.t
	t.Helper()
	hub := *s.Workers[0]
	hub.Daemon, hub.Address, hub.Data = local.Daemon{}, address, t.TempDir()
	require.NoError(t, os.WriteFile(hub.Config(), config, 0o600))
	return &hub
}
