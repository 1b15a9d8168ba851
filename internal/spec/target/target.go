// Package target decides which clusters a list of criteria selects.
package target

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// displayNameLabel is where Rancher keeps the name that people know a cluster by.
const displayNameLabel = "management.cattle.io/cluster-display-name"

// Cluster is all that targeting and templates know of a cluster.
type Cluster struct {
	Workspace   string
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	// Values is a JSON object, or empty: the cluster's template values.
	Values json.RawMessage
	// Groups are the groups that the cluster is a member of.
	Groups []Group
}

// Group is a named selection of a workspace's clusters.
type Group struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Selector matches no cluster when nil, and all when empty.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// GroupsOf returns the groups that a cluster with these labels is a member of.
func GroupsOf(clusterLabels map[string]string, groups []Group) []Group {
	var member []Group
	for _, g := range groups {
		if g.Selector != nil && Selects(g.Selector, clusterLabels) {
			member = append(member, g)
		}
	}
	return member
}

// Criteria select the clusters that meet all those given. With none given they select nothing.
type Criteria struct {
	// ClusterName matches one cluster, by its name.
	ClusterName string `json:"clusterName,omitempty"`
	// ClusterSelector matches clusters by their labels.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// ClusterGroup matches the members of one group.
	ClusterGroup string `json:"clusterGroup,omitempty"`
	// ClusterGroupSelector matches the members of groups, by the groups' labels.
	ClusterGroupSelector *metav1.LabelSelector `json:"clusterGroupSelector,omitempty"`
}

// Target is a named entry in a list of criteria.
type Target struct {
	Name string `json:"name,omitempty"`
	Criteria
}

// All selects every cluster.
func All() Criteria { return Criteria{ClusterSelector: &metav1.LabelSelector{}} }

// Empty reports whether no criterion is given.
func (c Criteria) Empty() bool { return c == Criteria{} }

// Validate checks the selectors. Matches must only see criteria that passed.
func (c Criteria) Validate() error {
	if _, err := metav1.LabelSelectorAsSelector(c.ClusterSelector); err != nil {
		return fmt.Errorf("clusterSelector: %w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(c.ClusterGroupSelector); err != nil {
		return fmt.Errorf("clusterGroupSelector: %w", err)
	}
	return nil
}

// Matches reports whether the cluster meets every criterion.
func (c Criteria) Matches(cluster Cluster) bool {
	switch {
	case c.Empty():
		return false
	case c.ClusterName != "" && c.ClusterName != cluster.Name && c.ClusterName != cluster.Labels[displayNameLabel]:
		return false
	case c.ClusterSelector != nil && !Selects(c.ClusterSelector, cluster.Labels):
		return false
	case len(cluster.Groups) == 0:
		// As in Fleet, a cluster in no group is tried against a nameless, unlabelled one.
		return c.matchesGroup(Group{})
	default:
		return slices.ContainsFunc(cluster.Groups, c.matchesGroup)
	}
}

func (c Criteria) matchesGroup(g Group) bool {
	return (c.ClusterGroup == "" || c.ClusterGroup == g.Name) &&
		(c.ClusterGroupSelector == nil || Selects(c.ClusterGroupSelector, g.Labels))
}

// Any reports whether one of the targets matches the cluster.
func Any(targets []Target, cluster Cluster) bool {
	return slices.ContainsFunc(targets, func(t Target) bool { return t.Matches(cluster) })
}

// Selects evaluates a valid selector. It does not compile it, which would
// validate every key and value again for each cluster of each bundle.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	for key, want := range selector.MatchLabels {
		if got, ok := set[key]; !ok || got != want {
			return false
		}
	}
	for _, e := range selector.MatchExpressions {
		value, present := set[e.Key]
		listed := present && slices.Contains(e.Values, value)
		var holds bool
		switch e.Operator {
		case metav1.LabelSelectorOpIn:
			holds = listed
		case metav1.LabelSelectorOpNotIn:
			holds = !listed
		case metav1.LabelSelectorOpExists:
			holds = present
		case metav1.LabelSelectorOpDoesNotExist:
			holds = !present
		}
		if !holds {
			return false
		}
	}
	return true
}
