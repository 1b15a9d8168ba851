// Package imports holds the rules of which package may import which.
package imports

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/slipway-cd/slipway/"

// goPackage is what `go list` says of a package, its tests aside.
type goPackage struct {
	ImportPath, Doc string
	GoFiles         []string
	// Imports are direct. Deps are all that it links.
	Imports, Deps []string
}

// packages returns ours, with the module's name cut from every path.
func packages(t *testing.T) []goPackage {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Doc,GoFiles,Imports,Deps", module+"...").Output()
	require.NoError(t, err)
	var all []goPackage
	for decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(out, []byte(module), nil))); decoder.More(); {
		var p goPackage
		require.NoError(t, decoder.Decode(&p))
		all = append(all, p)
	}
	return all
}

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func TestImportRules(t *testing.T) {
	var (
		programs = []string{"starter", "worker", "agentbridge"}
		topLevel = append([]string{"cmd", "workflows", "activities"}, programs...)
		product  = append([]string{"internal"}, topLevel...)
		database = []string{"internal/hub/store", "modernc.org/sqlite", "github.com/jackc/pgx"}
	)
	rules := []struct {
		name          string
		from, except  []string
		imports, link []string
	}{
		{name: "imports point down", from: []string{"internal"}, imports: topLevel},
		{name: "a cluster's code knows no hub", from: []string{"internal/cluster"}, imports: []string{"internal/hub", "internal/protocol/api", "internal/protocol/flow"}},
		{name: "the hub writes to no cluster", from: []string{"internal/hub", "activities", "workflows"}, link: []string{"internal/cluster/kube", "internal/cluster/release"}},
		{name: "workflows and activities know no program", from: []string{"workflows", "activities"}, imports: programs},
		{name: "the CLI stands alone", from: []string{"starter"}, link: append([]string{"worker", "agentbridge", "go.temporal.io/server"}, database...)},
		{
			name: "the agent has no server, database or Git", from: []string{"cmd/slipway-agent"},
			link: append([]string{"worker", "starter", "go.temporal.io/server", "github.com/go-git/go-git"}, database...),
		},
		{
			name: "workflows do no I/O", from: []string{"workflows"},
			imports: []string{"activities", "os", "net", "io"}, link: append([]string{"helm.sh/helm"}, database...),
		},
		{
			name: "deciding is pure", from: []string{"internal/spec/bundle", "internal/spec/policy", "internal/build/values", "internal/hub/rollout", "internal/hub/status", "internal/hub/incident", "internal/hub/overview"},
			imports: []string{"os", "net/http", "go.temporal.io"}, link: database,
		},
		{
			name: "the model and the store know no API and no workflow", from: []string{"internal/hub/rollout", "internal/hub/status", "internal/hub/store"},
			link: []string{"internal/protocol/api", "internal/protocol/flow"},
		},
		{name: "the console reaches the hub only through its API", from: []string{"worker/internal/console"}, imports: []string{"internal/hub/store", "internal/hub/planner", "worker/internal/operators"}},
		// The order of a release's steps is written out in internal/cluster/release. Helm only renders.
		{name: "nothing runs Helm's actions", from: product, imports: []string{"helm.sh/helm/v3/pkg/action", "helm.sh/helm/v3/pkg/storage"}},
		{name: "one package embeds Temporal", from: product, except: []string{"worker/internal/embedded"}, imports: []string{"go.temporal.io/server"}},
		{name: "programs hold no test code", from: []string{"cmd"}, link: []string{"testsuite", "internal/testkit"}},
	}
	all := packages(t)
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			for _, root := range slices.Concat(rule.from, rule.except) {
				require.True(t, slices.ContainsFunc(all, func(p goPackage) bool { return within(p.ImportPath, root) }), "there is no %s", root)
			}
			for _, p := range all {
				if !within(p.ImportPath, rule.from...) || within(p.ImportPath, rule.except...) {
					continue
				}
				for _, path := range p.Imports {
					assert.False(t, within(path, rule.imports...), "%s imports %s", p.ImportPath, path)
				}
				for _, path := range p.Deps {
					assert.False(t, within(path, rule.link...), "%s links %s", p.ImportPath, path)
				}
			}
		})
	}
}

func TestEveryPackageSaysWhatItIsFor(t *testing.T) {
	for _, p := range packages(t) {
		assert.True(t, p.Doc != "" || len(p.GoFiles) == 0, "%s has no package comment", p.ImportPath)
	}
}
