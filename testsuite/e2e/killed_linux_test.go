package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// killChild kills the first child that a process starts, as the kernel does when memory is short.
func killChild(t *testing.T, fleet *harness.Fleet, parent int) {
	t.Helper()
	var child int
	fleet.Await("a child renders", func() bool {
		lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
		require.NoError(t, err)
		for _, list := range lists {
			pids, _ := os.ReadFile(list) // The thread may have ended.
			if _, err := fmt.Sscan(string(pids), &child); err == nil {
				return true
			}
		}
		return false
	})
	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
}

func TestADeployOutlivesTheChildrenThatRenderIt(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge := fleet.Join("edge")
	// Each takes its child about a second.
	folder := fleet.Folder(harness.App("web", "helm: {values: {message: hello}}"), remotes.Files{
		"web/templates/slow.yaml": "{{ range 20000000 }}{{ end }}",
		"web/kustomization.yaml":  "resources: [local.yaml]",
		"web/local.yaml":          "{apiVersion: v1, kind: ConfigMap, metadata: {name: local}}",
		"rows/fleet.yaml":         "defaultNamespace: " + harness.Namespace,
		"rows/rows.yaml":          "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: rows}\ndata: {a: b}\n" + strings.Repeat("---\n{}\n", 50_000),
	})

	wait := fleet.Begin("deploy", folder, "--name", "shop", "--all")
	killChild(t, fleet, fleet.Hub.Process().PID())
	killChild(t, fleet, edge.Agent.Process().PID())
	result := wait()
	require.Equal(t, 0, result.Code, result)
	assert.Equal(t, "hello", edge.Message("web"))
	assert.Equal(t, map[string]string{"a": "b"}, edge.ConfigMap(harness.Namespace, "rows").Data)
}
