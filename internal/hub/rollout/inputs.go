package rollout

import (
	"encoding/json"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Stamp orders the changes of a workspace's inputs. An input whose stamp is the same has not been changed.
type Stamp int64

// Inputs are what assignments read of a workspace, at one moment. They are stored by digest, and never written to.
type Inputs struct {
	// Clusters is by ID.
	Clusters map[string]ClusterInputs `json:"clusters,omitempty"`
	// Resources is by Resource.Key.
	Resources map[string]Resource `json:"resources,omitempty"`
}

// ClusterInputs are a cluster's own two inputs. Each changes, and is undone, by itself.
type ClusterInputs struct {
	Labels Labels `json:"labels"`
	Values Values `json:"values"`
}

// Labels are a cluster's labels and annotations, and the groups that they put it in.
type Labels struct {
	Stamp       Stamp             `json:"stamp,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Groups      []target.Group    `json:"groups,omitempty"`
}

// Values are a cluster's template values.
type Values struct {
	Stamp Stamp           `json:"stamp,omitempty"`
	JSON  json.RawMessage `json:"json,omitempty"`
}

// Resource is a Secret or ConfigMap for downstreamResources.
type Resource struct {
	assignment.Copy
	Stamp Stamp `json:"stamp,omitempty"`
}

// Key is such as Secret/registry.
func (r Resource) Key() string { return string(r.Kind) + "/" + r.Name }

// Cluster is a cluster as one source sees it.
type Cluster struct {
	ID string
	// Cluster is as it is now, which decides its wave.
	target.Cluster
	// Joined is its inputs when it was first given something of the source, or its present
	// ones if it never was. No version gives it older ones.
	Joined ClusterInputs
}

// of returns a cluster's own inputs.
func (in *Inputs) of(c Cluster) ClusterInputs {
	own := in.Clusters[c.ID]
	if own.Labels.Stamp <= c.Joined.Labels.Stamp {
		own.Labels = c.Joined.Labels
	}
	if own.Values.Stamp <= c.Joined.Values.Stamp {
		own.Values = c.Joined.Values
	}
	return own
}
