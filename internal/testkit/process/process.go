// Package process runs the servers that tests need as children, each with a log file.
package process

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Spec says what to run.
type Spec struct {
	Path string
	Args []string
	// Env is the child's whole environment; nil inherits this process's.
	Env []string
	// Log is the file that stdout and stderr are appended to.
	Log string
	// Dir is the child's working directory; empty inherits this process's.
	Dir string
	// Files are open in the child, from descriptor 3 on.
	Files []*os.File
	// Confine, if set, may change who the child runs as.
	Confine func(*syscall.SysProcAttr)
}

// Process is a started child.
type Process struct {
	spec Spec
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts a child in a process group of its own, so that Ctrl-C reaches
// only the parent, which stops its children in order. On Linux the child is
// killed when the parent dies, however that happens.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.CommandContext(context.Background(), spec.Path, spec.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = spec.Env, log, log, Attributes()
	cmd.Dir, cmd.ExtraFiles = spec.Dir, spec.Files
	if spec.Confine != nil {
		spec.Confine(cmd.SysProcAttr)
	}
	p := &Process{spec: spec, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the thread that forked ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Run runs a child to its end. Unless its exit code is 0, the error quotes the end of its log.
func Run(spec Spec) error {
	p, err := Start(spec)
	if err != nil {
		return err
	}
	if err := p.Wait(); err != nil {
		return p.failure(err)
	}
	return nil
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the child has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the child to exit, and returns an error unless its exit code was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill sends SIGKILL and waits until the child is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Signal sends a signal, unless the child has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM. It fails unless the child exits with code 0 within grace,
// after which it is killed.
func (p *Process) Stop(grace time.Duration) error {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
		if p.err != nil {
			return p.failure(p.err)
		}
		return nil
	case <-time.After(grace):
		p.Kill()
		return p.failure(fmt.Errorf("still running %s after SIGTERM", grace))
	}
}

// WaitReady calls probe until it succeeds. If the child exits or ctx ends
// first, the error quotes the end of its log.
func (p *Process) WaitReady(ctx context.Context, probe func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := probe(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.failure(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.failure(fmt.Errorf("not ready: %w: %w", ctx.Err(), err))
		case <-time.After(150 * time.Millisecond):
		}
	}
}

// Get returns a probe that succeeds when url answers 200.
func Get(transport http.RoundTripper, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
		if err != nil {
			return err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("get %s: %s", url, response.Status)
		}
		return nil
	}
}

func (p *Process) failure(err error) error {
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.spec.Path), err, Tail(p.spec.Log, 20))
}

// Tail returns the last n lines of a log file, or why it cannot be read.
func Tail(path string, n int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
