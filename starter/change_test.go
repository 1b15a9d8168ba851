package starter

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// TestEveryCommandKeepsTheRules runs each command's first example against a hub that has the routes of docs/openapi.json.
// That each of those has a role, and is audited with its reason if it writes, is TestEveryRouteWithEveryCaller's to show.
func TestEveryCommandKeepsTheRules(t *testing.T) {
	needsNoHub := []string{"render", "lint", "health"}
	// These need a browser or a session, and have scenarios of their own.
	interactive := []string{"login", "logout", "ui"}
	// These are sent as changes, since they use credentials or carry a body, but change nothing that is deployed.
	previews := []api.Route{api.PlanSource, api.UploadFolder}
	// The first examples of these need a file or a shell.
	lines := map[string]string{
		"apply":          "apply -f " + writeFile(t, "group.yaml", "{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: all}}"),
		"credential set": "credential set git --url https://git.example.com --token-file " + writeFile(t, "token", "secret"),
		"deploy":         "deploy https://git.example.com/shop --all",
		"export":         "export",
		"plan":           "plan shop",
		"provider set":   "provider set corp -f " + writeFile(t, "corp.yaml", "{issuer: 'https://id.example.com', people: {clientID: a}, rules: [{groups: [sre], role: viewer, allWorkspaces: true}]}"),
	}
	for _, cmd := range leaves(newApp(nil, io.Discard, io.Discard).rootCommand()) {
		name := strings.TrimPrefix(cmd.CommandPath(), "slipway ")
		t.Run(name, func(t *testing.T) {
			require.NotNil(t, cmd.Flags().Lookup("output"), "every command has -o json")
			if slices.Contains(needsNoHub, name) || slices.Contains(interactive, name) {
				return
			}
			example, _, _ := strings.Cut(strings.TrimPrefix(cmd.Example, "  slipway "), "\n")
			args := append(shellWord.FindAllString(cmp.Or(lines[name], example), -1), "-o", "json")
			takesReason := cmd.Flags().Lookup("reason") != nil
			if takesReason {
				args = append(args, "--reason", "INC-7 & more")
			}

			h := newObligingHub(t)
			got := invocation{}.run(t.Context(), args...)
			require.Zero(t, got.code, got.stderr)
			assert.True(t, json.Valid([]byte(got.stdout)), "stdout must be one JSON value: %q", got.stdout)
			require.NotEmpty(t, h.requests, "list the command as one that needs no hub")

			changes := false
			for route, requests := range h.requests {
				if !route.Writes() || slices.Contains(previews, route) {
					continue
				}
				changes = true
				for _, r := range requests {
					assert.Contains(t, r.url, "?reason=INC-7+%26+more", "wrap the command in a.changing")
				}
			}
			assert.Equal(t, changes, takesReason, "a command takes --reason if, and only if, it changes something")
		})
	}
}

func leaves(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	var all []*cobra.Command
	for _, sub := range cmd.Commands() {
		all = append(all, leaves(sub)...)
	}
	return all
}

// newObligingHub answers every described route with an empty list, or with an object that says that all is done.
func newObligingHub(t *testing.T) *fakeHub {
	t.Helper()
	text, err := os.ReadFile("../docs/openapi.json")
	require.NoError(t, err)
	var described struct {
		Paths map[string]map[string]struct {
			Responses map[string]struct {
				Content map[string]struct{ Schema struct{ Type string } }
			}
		}
	}
	require.NoError(t, json.Unmarshal(text, &described))

	h := newFakeHub(t)
	for path, operations := range described.Paths {
		for method, operation := range operations {
			var answer any = map[string]any{"source": "shop", "number": 7, "state": api.RolloutSucceeded, "done": true, "heldCommit": map[string]any{}}
			if operation.Responses["200"].Content["application/json"].Schema.Type == "array" {
				answer = []any{}
			}
			h.on(api.Route(strings.ToUpper(method)+" "+path), answer)
		}
	}
	return h
}
