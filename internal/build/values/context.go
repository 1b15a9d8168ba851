package values

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Context is what templates see of one cluster. It serves one goroutine.
type Context struct {
	// GitRepo is the name of the source, if that is a repository.
	GitRepo string
	// Images are the source's, resolved.
	Images []Image

	cluster target.Cluster
	// shared is built on first use, for the templates that change nothing in it.
	shared map[string]any
}

// NewContext returns the context of a cluster.
func NewContext(cluster target.Cluster) *Context { return &Context{cluster: cluster} }

func (c *Context) label(name string) (string, bool) {
	if !visibleLabel(name) {
		return "", false
	}
	value, ok := c.cluster.Labels[name]
	return value, ok
}

func (c *Context) data(private bool) (map[string]any, error) {
	if c.shared != nil && !private {
		return c.shared, nil
	}
	clusterValues := map[string]any{}
	if len(c.cluster.Values) > 0 && json.Unmarshal(c.cluster.Values, &clusterValues) != nil {
		return nil, fault("templateValues", "the cluster's template values are not a map", "")
	}
	data := map[string]any{
		"ClusterName":        c.cluster.Name,
		"ClusterNamespace":   c.cluster.Workspace,
		"ClusterLabels":      filter(c.cluster.Labels, visibleLabel),
		"ClusterAnnotations": filter(c.cluster.Annotations, visible),
		"ClusterValues":      clusterValues,
	}
	if !private {
		c.shared = data
	}
	return data, nil
}

// withGitRepo returns a copy of data that has .GitRepo too.
func (c *Context) withGitRepo(data map[string]any) map[string]any {
	if c.GitRepo == "" {
		return data
	}
	data = maps.Clone(data)
	data["GitRepo"] = map[string]any{"Name": c.GitRepo, "Namespace": c.cluster.Workspace}
	return data
}

// withImages returns a copy of data that has .Images and .ImageTags too, if the source has any.
func (c *Context) withImages(data map[string]any) map[string]any {
	if len(c.Images) == 0 {
		return data
	}
	refs, tags := map[string]any{}, map[string]any{}
	for _, image := range c.Images {
		refs[image.Name], tags[image.Name] = image.Ref, image.Tag
	}
	data = maps.Clone(data)
	data[imagesField], data[imageTagsField] = refs, tags
	return data
}

func filter(all map[string]string, keep func(string) bool) map[string]any {
	kept := make(map[string]any, len(all))
	for key, value := range all {
		if keep(key) {
			kept[key] = value
		}
	}
	return kept
}

func visible(key string) bool {
	return !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !strings.Contains(key, "cattle.io/")
}

func visibleLabel(key string) bool {
	return visible(key) || strings.HasPrefix(key, "fleet.cattle.io/") || strings.HasPrefix(key, "management.cattle.io/")
}
