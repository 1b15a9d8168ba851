package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

var members = []struct{ name, labels string }{
	{"staging", "env=staging,region=eu"},
	{"prod-eu", "env=prod,region=eu"},
	{"prod-us", "env=prod,region=us"},
}

// fleet is all that the demo runs. Its files are in one temporary folder.
type fleet struct {
	out      io.Writer
	dir      string
	hub      *local.Hub
	clusters []*cluster.Cluster
	shop     fs.FS
	repo     *remotes.Repo
	stops    []func()
}

// start starts everything. Whether or not it fails, stop ends what did start.
func (f *fleet) start(ctx context.Context) (err error) {
	root, err := local.Root()
	if err != nil {
		return err
	}
	f.shop = os.DirFS(filepath.Join(root, "examples", "shop"))
	if f.dir, err = os.MkdirTemp("", "slipway-demo-"); err != nil {
		return err
	}
	f.stops = append(f.stops, func() { _ = os.RemoveAll(f.dir) })

	f.heading("Building Slipway (the first time takes some minutes)")
	if err := local.Build(ctx, f.dir); err != nil {
		return err
	}

	f.heading("Starting three Kubernetes API servers, a hub and a Git server")
	group, err := cluster.Start(ctx, len(members))
	if err != nil {
		return err
	}
	f.clusters, f.stops = group.Clusters, append(f.stops, group.Stop)
	if f.hub, err = local.NewHub(ctx, f.dir, f.dir); err != nil {
		return err
	}
	f.stops = append(f.stops, f.hub.Kill)
	if err := f.hub.Start(ctx); err != nil {
		return err
	}
	git := remotes.StartGit(remotes.Options{})
	f.repo, f.stops = git.Repo("shop"), append(f.stops, git.Close)

	f.heading("Joining an agent to each cluster")
	for i, member := range members {
		add := f.hub.Command(ctx, "cluster", "add", member.name, "--label", member.labels)
		var stderr strings.Builder
		add.Stderr = &stderr
		token, err := add.Output()
		if err != nil {
			return fmt.Errorf("add the cluster %s: %w\n%s", member.name, err, &stderr)
		}
		kubeconfig := filepath.Join(f.dir, member.name+".kubeconfig")
		if err := cluster.WriteKubeconfig(kubeconfig, f.clusters[i].Config); err != nil {
			return err
		}
		agent := f.hub.NewAgent(strings.TrimSpace(string(token)), kubeconfig, filepath.Join(f.dir, member.name+".log"))
		if err := agent.Start(); err != nil {
			return err
		}
		f.stops = append(f.stops, agent.Kill)
		fmt.Fprintf(f.out, "%s  %s\n", member.name, member.labels)
	}
	return nil
}

func (f *fleet) stop() {
	for _, stop := range slices.Backward(f.stops) {
		stop()
	}
}

// writeShellSetup writes a script that points slipway and kubectl at the demo, and returns its path.
func (f *fleet) writeShellSetup(ctx context.Context) (string, error) {
	kubectl, err := programs.Find(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	if err := os.Symlink(kubectl, filepath.Join(f.dir, "kubectl")); err != nil {
		return "", err
	}
	path := filepath.Join(f.dir, "env.sh")
	script := fmt.Sprintf("cd %[1]q\nexport PATH=%[1]q:\"$PATH\" SLIPWAY_CONFIG=%[2]q KUBECONFIG=%[3]q\n",
		f.dir, f.hub.Config(), filepath.Join(f.dir, members[0].name+".kubeconfig"))
	return path, os.WriteFile(path, []byte(script), 0o600)
}

// serveConsole starts `slipway ui`, and returns its link.
func (f *fleet) serveConsole(ctx context.Context) (string, error) {
	cmd := f.hub.Command(ctx, "ui", "--no-open")
	cmd.SysProcAttr = process.Attributes()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", fmt.Errorf("start slipway ui: %w", err)
	}
	f.stops = append(f.stops, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	link, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("read the link of slipway ui: %w", err)
	}
	return strings.TrimSpace(link), nil
}

func (f *fleet) heading(text string) { fmt.Fprintf(f.out, "\n== %s\n", text) }

// slipway shows a command, and runs it. It must end with the given exit code.
func (f *fleet) slipway(ctx context.Context, code int, args ...string) error {
	fmt.Fprintf(f.out, "\n$ slipway %s\n", strings.Join(args, " "))
	cmd := f.hub.Command(ctx, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = f.dir, f.out, f.out
	if err := cmd.Run(); cmd.ProcessState == nil {
		return fmt.Errorf("slipway %s: %w", args[0], err)
	}
	if cmd.ProcessState.ExitCode() != code {
		return fmt.Errorf("slipway %s: %s, where the demo expects %d", args[0], cmd.ProcessState, code)
	}
	return nil
}
