package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

var (
	fencedBlock = regexp.MustCompile("(?s)\n```(sh|text)\n(.*?)\n```")
	exitComment = regexp.MustCompile(`# exits with (\d)`)
	exportLine  = regexp.MustCompile(`(?m)^export .*`)
)

// Each sh block runs as printed, in a copy of the checkout and an empty home
// folder, with only the ports moved. Each line of a text block must be in the output before it.
func TestTheGettingStartedPageWorksAsPrinted(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	dev := fleet.NewMember(fleet.Borrow(), "dev", "")
	root, err := local.Root()
	require.NoError(t, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "getting-started.md"))
	require.NoError(t, err)

	checkout, home := copyCheckout(t, root), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".kube"), 0o700))
	require.NoError(t, cluster.WriteKubeconfig(filepath.Join(home, ".kube", "config"), dev.Config))
	env := newUser(t, home)
	shell := func(script string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = checkout, env
		return cmd
	}

	var exports, output string
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		kind, text := block[1], block[2]
		program, _, _ := strings.Cut(text, " ")
		switch {
		case kind == "text":
			for line := range strings.Lines(text) {
				assert.Contains(t, output, strings.TrimSpace(line))
			}
		case program == local.Worker || program == local.Agent:
			log := filepath.Join(fleet.Dir, program+".log")
			terminal, err := process.Start(process.Spec{Path: "sh", Args: []string{"-ec", exports + "exec " + text}, Dir: checkout, Env: env, Log: log})
			require.NoError(t, err)
			t.Cleanup(terminal.Kill)
			fleet.Await(program+" is up", func() bool {
				require.True(t, terminal.Running(), "%s has exited", program)
				clusters, err := shell(exports + "slipway cluster list").Output()
				return err == nil && (program == local.Worker || strings.Contains(string(clusters), "Online"))
			})
		default:
			want := 0
			if comment := exitComment.FindStringSubmatch(text); comment != nil {
				want, _ = strconv.Atoi(comment[1])
			}
			cmd := shell(exports + text)
			out, _ := cmd.CombinedOutput()
			output = string(out)
			t.Logf("$ %s\n%s", text, output)
			require.Equal(t, want, cmd.ProcessState.ExitCode())
			exports += strings.Join(exportLine.FindAllString(text, -1), "\n") + "\n"
			if strings.Contains(text, "rollout undo") {
				frontend := dev.Deployment("shop", "frontend")
				assert.Equal(t, "nginx:1.28-alpine", frontend.Spec.Template.Spec.Containers[0].Image)
				assert.EqualValues(t, 3, frontend.Generation, "deployed, broken and undone")
			}
		}
	}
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
