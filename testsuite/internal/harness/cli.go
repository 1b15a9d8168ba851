package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/process"
)

// Result is how a command ended.
type Result struct {
	Args           []string
	Code           int
	Stdout, Stderr string
}

// Output returns all that the command printed.
func (r Result) Output() string { return r.Stderr + r.Stdout }

func (r Result) String() string {
	return fmt.Sprintf("slipway %s: exit code %d\n%s", strings.Join(r.Args, " "), r.Code, r.Output())
}

// Run runs the CLI in the fleet's workspace, whatever its exit code.
func (f *Fleet) Run(args ...string) Result {
	f.t.Helper()
	return f.Begin(args...)()
}

// Must is Run for a command that has to succeed.
func (f *Fleet) Must(args ...string) Result {
	f.t.Helper()
	result := f.Run(args...)
	require.Zero(f.t, result.Code, result.String())
	return result
}

// Begin starts the CLI and returns a function that waits for it.
func (f *Fleet) Begin(args ...string) (wait func() Result) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*Patience)
	f.t.Cleanup(cancel)
	cmd := f.Command(ctx, args...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(f.t, cmd.Start())
	reap := sync.OnceFunc(func() { _ = cmd.Wait() })
	f.t.Cleanup(reap)
	return func() Result {
		f.t.Helper()
		reap()
		result := Result{Args: args, Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
		require.True(f.t, cmd.ProcessState.Exited(), "did not end by itself: %s", result)
		return result
	}
}

// Command returns the CLI unstarted, for a test that gives it input or variables.
func (f *Fleet) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := f.Hub.Command(ctx, args...)
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, "SLIPWAY_WORKSPACE="+f.Workspace), process.Attributes()
	return cmd
}

// JSON runs a command that has to succeed with -o json, and decodes what it prints.
func JSON[T any](f *Fleet, args ...string) T {
	f.t.Helper()
	result := f.Must(append(args, "-o", "json")...)
	var out T
	require.NoError(f.t, json.Unmarshal([]byte(result.Stdout), &out), result.String())
	return out
}

// Rollout returns the record of a rollout such as "shop/1".
func (f *Fleet) Rollout(name string) api.Rollout {
	f.t.Helper()
	return JSON[api.Rollout](f, "rollout", "show", name)
}

// AwaitState waits until the hub lists the cluster in the given state.
func (f *Fleet) AwaitState(cluster string, state api.ClusterState) {
	f.t.Helper()
	f.Await(fmt.Sprintf("%s is %s", cluster, state), func() bool { return f.state(cluster) == state })
}

func (f *Fleet) state(cluster string) api.ClusterState {
	f.t.Helper()
	for _, c := range JSON[[]api.Cluster](f, "cluster", "list") {
		if c.Name == cluster {
			return c.State
		}
	}
	return ""
}
