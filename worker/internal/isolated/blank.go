package isolated

import (
	"encoding/json"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// standIn is also valid base64, as a Secret's data must be.
const standIn = "redacted"

// blankCluster keeps the shape of a cluster's template values, and their booleans. Any viewer can read the rest of it.
func blankCluster(c target.Cluster) target.Cluster {
	var values any
	if json.Unmarshal(c.Values, &values) != nil {
		c.Values = nil
		return c
	}
	c.Values, _ = json.Marshal(blank(values)) // It came from JSON.
	return c
}

func blank(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = blank(inner)
		}
	case []any:
		for i, inner := range value {
			value[i] = blank(inner)
		}
	case string:
		return standIn
	case float64:
		return 1
	}
	return value
}

// blankResources keeps only the names of a workspace's Secrets and ConfigMaps.
func blankResources(resources []rollout.Resource) []assignment.Copy {
	copies := make([]assignment.Copy, len(resources))
	for i, r := range resources {
		copies[i] = assignment.Copy{Kind: r.Kind, Name: r.Name}
	}
	return copies
}
