// Package agentchart renders the agent's Helm chart as a manifest for kubectl.
//
// The folder chart is a copy of deploy/slipway-agent, since Go embeds nothing
// from above a package. Edit the original, and run "go generate ./starter/...".
package agentchart

import (
	"context"
	"embed"
	"fmt"
	"maps"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

//go:generate go test . -run TestTheCopyIsCurrent -update

//go:embed all:chart
var files embed.FS

const namespaceDocument = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q\n"

// Manifest returns the namespace, and what `helm install` would make in it for an agent that joins with token.
func Manifest(ctx context.Context, namespace, token string, values map[string]any) (string, error) {
	chart, err := tree.Read(files, "chart")
	if err != nil {
		return "", err
	}
	all := map[string]any{}
	maps.Copy(all, values)
	all["join"] = map[string]any{"token": token}
	objects, err := release.Render(ctx, release.Input{
		Release: assignment.Release{Namespace: namespace, Name: "slipway-agent"},
		Content: assignment.Content{Chart: chart},
		Values:  all,
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(namespaceDocument, namespace) + string(objects), nil
}
