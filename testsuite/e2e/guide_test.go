package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/manual"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// The page is followed in a copy of the checkout and an empty home folder, with only the ports moved.
func TestTheGettingStartedPageWorksAsPrinted(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	dev := fleet.NewMember(fleet.Borrow(), "dev", "")
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".kube"), 0o700))
	require.NoError(t, cluster.WriteKubeconfig(filepath.Join(home, ".kube", "config"), dev.Config))
	r := newReader(t, "getting-started.md", copyCheckout(t, manual.Root(t)), newUser(t, home))

	r.through("make build")
	for _, program := range []string{local.Worker, local.Agent} {
		terminal, err := process.Start(process.Spec{
			Path: "sh", Args: []string{"-ec", r.exports + "exec " + r.take().text}, Dir: r.dir, Env: r.env, Log: filepath.Join(fleet.Dir, program+".log"),
		})
		require.NoError(t, err)
		t.Cleanup(terminal.Kill)
		fleet.Await(program+" is up", func() bool {
			require.True(t, terminal.Running(), "%s has exited", program)
			clusters, err := r.shell("slipway cluster list").Output()
			return err == nil && (program == local.Worker || strings.Contains(string(clusters), "Online"))
		})
	}

	r.through("rollout undo")
	frontend := dev.Deployment("shop", "frontend")
	assert.Equal(t, "nginx:1.28-alpine", frontend.Spec.Template.Spec.Containers[0].Image)
	assert.EqualValues(t, 3, frontend.Generation, "deployed, broken and undone")

	r.through("source remove")
	assert.Contains(t, dev.Kubectl("get", "namespaces"), "shop")
	assert.Empty(t, dev.Revisions("shop"))
}

// newUser returns the variables of a user with that home folder, who shares only Go's settings and caches with this one.
func newUser(t *testing.T, home string) []string {
	t.Helper()
	env := []string{"HOME=" + home, "XDG_DATA_HOME=", "XDG_CONFIG_HOME="}
	for _, name := range []string{"GOENV", "GOCACHE", "GOPATH", "GOMODCACHE"} {
		value, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		require.NoError(t, err)
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	for _, name := range []string{"SLIPWAY_LISTEN", "SLIPWAY_UI"} {
		address, err := port.Reserve(t.Context())
		require.NoError(t, err)
		env = append(env, name+"="+address)
	}
	return local.Environment(env...)
}

// copyCheckout includes the built programs, so that Go need not link them again.
func copyCheckout(t *testing.T, root string) string {
	t.Helper()
	dir := t.TempDir()
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "dist" && !strings.HasPrefix(name, ".") {
			out, err := exec.CommandContext(t.Context(), "cp", "-R", filepath.Join(root, name), dir).CombinedOutput()
			require.NoError(t, err, string(out))
		}
	}
	return dir
}
