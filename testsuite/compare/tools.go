package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// programsVariable names a folder that already has Slipway's programs.
const programsVariable = "SLIPWAY_TEST_PROGRAMS"

// tools holds the paths of what a comparison runs.
type tools struct {
	// programs is the folder of Slipway's own.
	programs              string
	helm3, helm4, kubectl string
}

// findTools installs what is missing, and builds Slipway into dir.
func findTools(ctx context.Context, dir string) (tools, error) {
	paths := map[string]string{}
	for _, name := range []string{"helm", "helm4", "kubectl", "etcd", "kube-apiserver", "kube-controller-manager"} {
		path, err := programs.Find(ctx, name)
		if err != nil {
			return tools{}, err
		}
		paths[name] = path
	}
	found := tools{programs: os.Getenv(programsVariable), helm3: paths["helm"], helm4: paths["helm4"], kubectl: paths["kubectl"]}
	if found.programs != "" {
		return found, nil
	}
	found.programs = dir
	return found, local.Build(ctx, dir)
}

func startHub(ctx context.Context, tools tools, dir string) (*local.Hub, error) {
	hub, err := local.NewHub(ctx, tools.programs, dir)
	if err != nil {
		return nil, fmt.Errorf("prepare the hub: %w", err)
	}
	if err := hub.Start(ctx); err != nil {
		hub.Kill()
		return nil, fmt.Errorf("start the hub: %w", err)
	}
	return hub, nil
}

// outcome is how a tool ended a step.
type outcome struct {
	failed bool
	output string
}

// execute runs a command to its end. Only one that cannot start, or is killed, is an error.
func execute(cmd *exec.Cmd) (outcome, error) {
	cmd.SysProcAttr = process.Attributes()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return outcome{}, fmt.Errorf("run %s: %w\n%s", cmd, err, out)
	}
	return outcome{failed: err != nil, output: strings.TrimSpace(string(out))}, nil
}

// stdout runs a command that has to succeed.
func stdout(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr, cmd.SysProcAttr = &stderr, process.Attributes()
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w\n%s", cmd, err, &stderr)
	}
	return out, nil
}
