package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

const helmName = "helm"

// helm runs the helm CLI for each release, from charts on disk. It does not wait for them to be ready.
type helm struct{ *lab }

func (helm) name() string { return helmName }

func (h helm) prepare(ctx context.Context, j job) (func(context.Context) error, error) {
	// The first search for it takes a moment.
	if _, err := programs.Find(ctx, helmName); err != nil {
		return nil, err
	}
	var commands [][]string
	for _, bundle := range j.changed {
		dir := filepath.Join(h.dir, helmName, fmt.Sprint("job-", j.serial), bundle)
		if err := writeChart(j, bundle, dir); err != nil {
			return nil, err
		}
		verb := "upgrade"
		if j.revisions[bundle] == 1 {
			verb = "install"
		}
		for _, m := range j.members {
			commands = append(commands, []string{
				verb, bundle, dir, "--kubeconfig", m.users[helmName].Kubeconfig, "--namespace", helmName,
				"--set-string", "message=" + j.message(bundle, m.name),
			})
		}
	}
	return func(ctx context.Context) error {
		return inParallel(ctx, 4*runtime.NumCPU(), commands, func(ctx context.Context, args []string) error {
			_, err := h.runHelm(ctx, args)
			return err
		})
	}, nil
}

func (helm) remove(ctx context.Context, j job) error { return deleteAll(ctx, j, helmName) }

func (helm) check(ctx context.Context, j job) error { return check(ctx, j, helmName) }

// runHelm runs the helm CLI with none of the user's settings, and returns its output.
func (l *lab) runHelm(ctx context.Context, args []string) (string, error) {
	program, err := programs.Find(ctx, helmName)
	if err != nil {
		return "", err
	}
	home := filepath.Join(l.dir, helmName)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = local.Environment("HOME="+home, "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home)
	return l.execute(cmd)
}

func writeChart(j job, bundle, dir string) error {
	files, err := j.chartOf(bundle)
	if err != nil {
		return err
	}
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
