package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-cd/slipway/internal/testkit/process"
)

const probeTimeout = 3 * time.Minute

// Container is a pod's only container. It can be run again in the same pod, and ends with the test.
type Container struct {
	// Command and Env are all that the program gets. They may be changed between runs.
	Command, Env []string
	// Log is the file that holds the output of all runs.
	Log string

	t       testing.TB
	node    *Node
	pod     *corev1.Pod
	spec    corev1.Container
	dir     string
	ports   map[string]string
	bwrap   string
	sandbox []string

	// outer is bubblewrap, which passes on the program's exit code and no signal.
	outer   *process.Process
	program *os.Process
}

// Run starts the container, and waits until each of its probes has passed.
func (c *Container) Run() {
	c.t.Helper()
	c.Start()
	ctx, cancel := context.WithTimeout(c.t.Context(), probeTimeout)
	defer cancel()
	for _, probe := range []*corev1.Probe{c.spec.StartupProbe, c.spec.LivenessProbe, c.spec.ReadinessProbe} {
		if probe != nil {
			require.NoError(c.t, c.outer.WaitReady(ctx, process.Get(http.DefaultTransport, c.URL(probe.HTTPGet.Port.StrVal, probe.HTTPGet.Path))))
		}
	}
}

// Start starts the container, and waits for no probe.
func (c *Container) Start() {
	c.t.Helper()
	require.False(c.t, c.running(), "the container already runs")
	reader, writer, err := os.Pipe()
	require.NoError(c.t, err)
	defer reader.Close()
	c.outer, err = process.Start(process.Spec{
		Path: c.bwrap, Args: slices.Concat(c.sandbox, []string{"--info-fd", "3", "--"}, c.Command),
		Env: c.Env, Log: c.Log, Files: []*os.File{writer},
	})
	require.NoError(c.t, writer.Close())
	require.NoError(c.t, err)
	var info struct {
		PID int `json:"child-pid"`
	}
	if json.NewDecoder(reader).Decode(&info) != nil {
		c.outer.Kill()
		require.FailNow(c.t, "bubblewrap made no sandbox: it needs unprivileged user namespaces", process.Tail(c.Log, 5))
	}
	c.program, err = os.FindProcess(info.PID)
	require.NoError(c.t, err)
}

func (c *Container) running() bool { return c.outer != nil && c.outer.Running() }

// PID returns the program's process, as this machine numbers it.
func (c *Container) PID() int { return c.program.Pid }

// Wait waits for the program to exit, and fails unless its code is 0.
func (c *Container) Wait() error {
	select {
	case <-c.outer.Done():
	case <-time.After(probeTimeout):
		c.Kill()
	}
	if err := c.outer.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", c.pod.Name, err, process.Tail(c.Log, 20))
	}
	return nil
}

// Kill ends the program with SIGKILL, if it runs. The kernel then ends all that it started.
func (c *Container) Kill() {
	if c.running() {
		_ = c.program.Kill()
		<-c.outer.Done()
	}
}

// Stop sends SIGTERM, and fails unless the program exits with code 0 within the pod's grace period.
func (c *Container) Stop() error {
	if err := c.program.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-c.outer.Done():
	case <-time.After(time.Duration(*c.pod.Spec.TerminationGracePeriodSeconds) * time.Second):
		c.Kill()
	}
	return c.Wait()
}

// URL returns the plain HTTP address of a path on a named port.
func (c *Container) URL(port, path string) string {
	c.t.Helper()
	require.Contains(c.t, c.ports, port)
	return "http://" + c.ports[port] + path
}

// ExecPrefix returns the command line that does what TryExec does, for a shell to put before a command.
func (c *Container) ExecPrefix() []string {
	return slices.Concat([]string{"env", "-i"}, c.Env, []string{c.bwrap}, c.sandbox, []string{"--"})
}

// Exec is TryExec for a command that reads nothing, and has to succeed.
func (c *Container) Exec(command ...string) string {
	c.t.Helper()
	out, err := c.TryExec(nil, command...)
	require.NoError(c.t, err)
	return out
}

// TryExec runs a command with the running container's files, user and variables, as
// `kubectl exec -i` would, but among processes of its own. It returns stdout, and an error that quotes stderr.
func (c *Container) TryExec(stdin io.Reader, command ...string) (string, error) {
	c.t.Helper()
	require.True(c.t, c.running(), "a container that has ended runs no command")
	cmd := exec.CommandContext(c.t.Context(), c.bwrap, slices.Concat(c.sandbox, []string{"--"}, command)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = c.Env, stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", command, err, &stderr)
	}
	return string(out), err
}
