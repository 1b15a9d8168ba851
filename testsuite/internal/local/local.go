// Package local builds Slipway's three programs from this checkout, and runs
// them on loopback. Scenarios and the demo both stand on it.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/testkit/filelock"
	"github.com/slipway-cd/slipway/internal/testkit/process"
)

// The programs.
const (
	CLI    = "slipway"
	Worker = "slipway-worker"
	Agent  = "slipway-agent"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", Worker)); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this from inside a checkout of Slipway")
}

// Build puts the programs in dir, where no later build disturbs them. It goes
// by way of the checkout's bin folder, so a program that is up to date is not linked again.
func Build(ctx context.Context, dir string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	lock, err := filelock.Wait(ctx, filepath.Join(root, "bin", ".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()

	build := exec.CommandContext(ctx, "go", "build", "-o", "bin/", "./cmd/...")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	for _, name := range []string{CLI, Worker, Agent} {
		built := filepath.Join(root, "bin", name)
		if os.Link(built, filepath.Join(dir, name)) == nil {
			continue
		}
		if out, err := exec.CommandContext(ctx, "cp", built, dir).CombinedOutput(); err != nil {
			return fmt.Errorf("copy %s: %w\n%s", name, err, out)
		}
	}
	return nil
}

var foreignSetting = regexp.MustCompile(`(?i)^(SLIPWAY_\w+|HELM_\w+|KUBE\w+|PG\w+|TEMPORAL_\w+|COMPOSE_\w+|ACTIONS_\w+|GITHUB_ACTIONS|GITLAB_CI|\w+_PROXY)=`)

// Environment returns this process's, less whatever could lead a program to
// the user's own hub, clusters or proxy, plus extra.
func Environment(extra ...string) []string {
	return slices.Concat(slices.DeleteFunc(os.Environ(), foreignSetting.MatchString), []string{"TEMPORAL_VERSION_CHECK_DISABLED=1"}, extra)
}

// Daemon is a program that can be ended and started again. Its fields may be
// changed between runs. It is for one goroutine at a time.
type Daemon struct {
	Path string
	// Args are the flags. Of one that is given twice, the last counts.
	Args []string
	// Env is added to [Environment].
	Env []string
	// Log is the file that holds the output of all runs.
	Log string

	current *process.Process
}

// Start starts the program, and does not wait for it to be ready.
func (d *Daemon) Start() (err error) {
	if d.Running() {
		return fmt.Errorf("%s is already running", filepath.Base(d.Path))
	}
	d.current, err = process.Start(process.Spec{Path: d.Path, Args: d.Args, Env: Environment(d.Env...), Log: d.Log})
	return err
}

// Running reports whether the program was started and has not exited.
func (d *Daemon) Running() bool { return d.current != nil && d.current.Running() }

// Process returns the latest run, or nil before the first.
func (d *Daemon) Process() *process.Process { return d.current }

// Kill ends the program with SIGKILL, if it runs.
func (d *Daemon) Kill() {
	if d.current != nil {
		d.current.Kill()
	}
}

// Stop sends SIGTERM, and fails unless the program then exits with code 0.
func (d *Daemon) Stop() error {
	if !d.Running() {
		return fmt.Errorf("%s is not running", filepath.Base(d.Path))
	}
	return d.current.Stop(time.Minute)
}
