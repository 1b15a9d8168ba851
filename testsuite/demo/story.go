package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// The CLI's exit codes.
const (
	exitDone     = 0
	exitFailed   = 1
	exitApproval = 3
)

//go:embed rollout.yaml
var rolloutBlock []byte

// run shows the demo on out, and with stay waits until ctx ends. It leaves no process behind.
func run(ctx context.Context, out io.Writer, stay bool) error {
	f := &fleet{out: out}
	defer f.stop()
	if err := f.start(ctx); err != nil {
		return err
	}
	if err := f.rollOutShop(ctx); err != nil {
		return err
	}
	if err := f.catchBadCommit(ctx); err != nil {
		return err
	}
	if err := f.suggest(ctx); err != nil {
		return err
	}
	if !stay {
		fmt.Fprintln(out, "\nThis is not a terminal, so the demo stops here. On one, it stays up for you to try these.")
		return nil
	}
	fmt.Fprintln(out, "\nCtrl-C stops everything and deletes its files.")
	<-ctx.Done()
	return nil
}

func (f *fleet) rollOutShop(ctx context.Context) error {
	f.heading("Committing examples/shop, to roll it out in two waves")
	if _, err := f.repo.CommitFS("Open the shop", f.shop); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(f.dir, "rollout.yaml"), rolloutBlock, 0o600); err != nil {
		return err
	}
	fmt.Fprintf(f.out, "$ cat rollout.yaml\n%s", rolloutBlock)
	if err := f.slipway(ctx, exitApproval, f.deployArgs()...); err != nil {
		return err
	}

	f.heading("The canary has soaked, so we approve production")
	for _, args := range [][]string{{"rollout", "approve", "shop/1"}, {"rollout", "watch", "shop/1", "--require-all"}, {"status"}} {
		if err := f.slipway(ctx, exitDone, args...); err != nil {
			return err
		}
	}
	return f.showPages(ctx)
}

func (f *fleet) deployArgs() []string {
	return []string{"deploy", f.repo.URL, "--name", "shop", "--all", "--rollout", "rollout.yaml"}
}

func (f *fleet) catchBadCommit(ctx context.Context) error {
	const file = "frontend/fleet.yaml"
	good, err := fs.ReadFile(f.shop, file)
	if err != nil {
		return err
	}
	bad := strings.Replace(string(good), "helm:\n  values:\n", "helm:\n  timeoutSeconds: 5\n  values:\n    image: nginx:broken\n", 1)
	f.heading("Committing a frontend image that cannot be pulled")
	f.repo.Commit("Try a new image", remotes.Files{file: bad})
	if err := f.slipway(ctx, exitDone, "plan", "shop", "--diff"); err != nil {
		return err
	}

	f.heading("Rolling it out: it fails on the canary, and is undone")
	if err := f.slipway(ctx, exitFailed, f.deployArgs()...); err != nil {
		return err
	}
	if err := f.slipway(ctx, exitDone, "rollout", "list"); err != nil {
		return err
	}
	return f.showImages(ctx)
}

func (f *fleet) showImages(ctx context.Context) error {
	f.heading("The frontend's Deployment, read from each cluster")
	for i, member := range members {
		frontend, err := f.clusters[i].Client.AppsV1().Deployments("shop").Get(ctx, "frontend", metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read the Deployment on %s: %w", member.name, err)
		}
		image := frontend.Spec.Template.Spec.Containers[0].Image
		fmt.Fprintf(f.out, "%s  %s, changed %d times\n", member.name, image, frontend.Generation-1)
	}
	return nil
}

func (f *fleet) showPages(ctx context.Context) error {
	f.heading("The frontend's page, read from each cluster")
	for i, member := range members {
		page, err := f.clusters[i].Client.CoreV1().ConfigMaps("shop").Get(ctx, "frontend", metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read the page on %s: %w", member.name, err)
		}
		fmt.Fprintf(f.out, "%s  %s\n", member.name, page.Data["index.html"])
	}
	return nil
}

func (f *fleet) suggest(ctx context.Context) error {
	setup, err := f.writeShellSetup(ctx)
	if err != nil {
		return err
	}
	console, err := f.serveConsole(ctx)
	if err != nil {
		return err
	}
	f.heading("What to try next")
	fmt.Fprintf(f.out, `Open the console: %[5]s
Each rollout's history is in the Temporal UI: http://%[1]s/namespaces/slipway/workflows

In another terminal:
  . %[2]s
  slipway rollout show shop/2
  slipway status prod-us shop-backend
  kubectl --kubeconfig prod-us.kubeconfig -n shop get deployments,secrets

Revert the bad commit, change the greeting, and see only the frontend upgraded:
  git clone %[3]s shop
  git -C shop revert --no-edit HEAD
  $EDITOR shop/frontend/fleet.yaml
  git -C shop commit -am "Change the greeting" && git -C shop push
  slipway plan shop --diff
  slipway %[4]s

The API servers are real, but no container runs: workloads are marked ready,
unless their image has "broken" in its name.
`, f.hub.UI, setup, f.repo.URL, strings.Join(f.deployArgs(), " "), console)
	return nil
}
