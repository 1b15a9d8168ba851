package operators

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, bad("the selector is not valid: %v", err)
	}
	return selector, nil
}

// matchingClusters returns the clusters that are both among some names, if any are given, and matched by a selector.
func matchingClusters(ctx context.Context, q *store.Queries, workspace string, names []string, selectorText string) ([]store.Cluster, error) {
	selector, err := parseSelector(selectorText)
	if err != nil {
		return nil, err
	}
	var clusters []store.Cluster
	if len(names) == 0 {
		if clusters, err = q.Clusters(ctx, workspace); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		c, err := q.Cluster(ctx, workspace, name)
		if err != nil {
			return nil, orMissing(err, "cluster", name, workspace)
		}
		clusters = append(clusters, c)
	}
	return slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !selector.Matches(labels.Set(c.Labels)) }), nil
}

// chosenClusters is matchingClusters for a change. It refuses to choose all by default, or none.
func chosenClusters(ctx context.Context, q *store.Queries, workspace string, names []string, selector string) ([]store.Cluster, error) {
	if len(names) == 0 && strings.TrimSpace(selector) == "" {
		return nil, bad("say which clusters, by name or with a selector")
	}
	clusters, err := matchingClusters(ctx, q, workspace, names, selector)
	if err == nil && len(clusters) == 0 {
		err = bad("the selector %q matches no cluster: `slipway cluster list` shows their labels", selector)
	}
	return clusters, err
}

// chosen is chosenClusters for a route that names one cluster in its path, or else takes a selector.
func (r request) chosen(ctx context.Context, q *store.Queries, selector string) ([]store.Cluster, error) {
	var names []string
	if name := r.PathValue("cluster"); name != "" {
		names = append(names, name)
	}
	return chosenClusters(ctx, q, r.workspace, names, selector)
}

func clusterNames(clusters []store.Cluster) []string {
	names := make([]string, len(clusters))
	for i, c := range clusters {
		names[i] = c.Name
	}
	return names
}
