// Package policy defines the limits that an admin sets on sources, and judges
// settings, origins and assignments by them. It does no I/O. What only an agent
// can judge leaves it as assignment.Bound values.
package policy

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Policy has a name and exactly one of the fields after it. Fleet's two kinds are
// kept as they were written, because they combine in another way than Slipway's.
type Policy struct {
	Name        string            `json:"name"`
	Spec        *Spec             `json:"spec,omitempty"`
	Fleet       *FleetPolicy      `json:"fleet,omitempty"`
	Restriction *FleetRestriction `json:"restriction,omitempty"`
}

// Kind tells the three kinds of policy apart.
type Kind string

// The kinds. Fleet's Policy has the name of Slipway's, in another API group.
const (
	KindPolicy      Kind = "Policy"
	KindFleet       Kind = "FleetPolicy"
	KindRestriction Kind = "GitRepoRestriction"
)

// Kind returns the policy's kind.
func (p Policy) Kind() Kind {
	switch {
	case p.Fleet != nil:
		return KindFleet
	case p.Restriction != nil:
		return KindRestriction
	default:
		return KindPolicy
	}
}

// Key is unique in a workspace.
func (p Policy) Key() string { return Key(p.Kind(), p.Name) }

// Key returns the key of a policy.
func Key(kind Kind, name string) string { return string(kind) + "/" + name }

// Spec is what a policy allows. A list that is left out sets no limit, and an empty one allows nothing.
type Spec struct {
	// Sources are globs of the names of the sources that the policy covers.
	Sources []string `json:"sources,omitzero"`

	// Repositories and Charts are URL prefixes, matched by whole path segments.
	Repositories []string `json:"repositories,omitzero"`
	Charts       []string `json:"charts,omitzero"`
	// Images are prefixes of repositories, with the registry's host.
	Images []string `json:"images,omitzero"`
	// URLs are the prefixes that checks and webhooks may call.
	URLs []string `json:"urls,omitzero"`

	// Clusters are those that may be deployed to: any that meets one entry.
	Clusters []target.Criteria `json:"clusters,omitzero"`
	// Namespaces are globs, and NamespaceSelector tests the labels of the live Namespace.
	Namespaces        []string              `json:"namespaces,omitzero"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ClusterScoped are the kinds outside namespaces that are allowed where namespaces are limited, as Kind.group.
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	// CreateNamespaces, if false, means that each namespace must exist already.
	CreateNamespaces *bool `json:"createNamespaces,omitempty"`
	// ServiceAccounts are globs. With them, every bundle must name an account.
	ServiceAccounts []string `json:"serviceAccounts,omitzero"`

	// Credentials are globs of the names of those that may be used, age keys included.
	Credentials []string `json:"credentials,omitzero"`
	// Resources are globs of the names that downstreamResources may list.
	Resources []string `json:"resources,omitzero"`

	Gates      []Gate      `json:"gates,omitempty"`
	Signatures *Signatures `json:"signatures,omitempty"`
}

// Gate is the approval that must stand before some clusters.
type Gate struct {
	// Criteria choose the clusters. With none, it is all of them.
	target.Criteria
	// Approvers is the least that the clusters' wave must ask for.
	Approvers source.Approvers `json:"approvers,omitzero"`
}

// Groups returns the cluster groups that the policy names, by field.
func (p Policy) Groups() map[string]string {
	named := map[string]string{}
	for field, criteria := range p.Criteria() {
		if criteria.ClusterGroup != "" {
			named[field+".clusterGroup"] = criteria.ClusterGroup
		}
	}
	return named
}

// Criteria returns all by which the policy chooses clusters, by field.
func (p Policy) Criteria() map[string]target.Criteria {
	all := map[string]target.Criteria{}
	if p.Spec == nil {
		return all
	}
	for i, criteria := range p.Spec.Clusters {
		all[fmt.Sprintf("clusters[%d]", i)] = criteria
	}
	for i, gate := range p.Spec.Gates {
		all[fmt.Sprintf("gates[%d]", i)] = gate.Criteria
	}
	return all
}

// Covers reports whether the policy limits a source.
func (p Policy) Covers(source string) bool {
	return p.Spec == nil || assignment.Listed(p.Spec.Sources, source)
}

// Set is a workspace's policies.
type Set []Policy

// For returns what the policies ask of one source.
func (s Set) For(source string) Rules {
	var rules Rules
	for _, p := range s {
		if p.Spec != nil && p.Covers(source) {
			rules.all = append(rules.all, rule{title: "the policy " + p.Name, Spec: *p.Spec})
		}
	}
	if slices.ContainsFunc(s, func(p Policy) bool { return p.Spec == nil }) {
		rules.fleet = combine(s)
		rules.all = append(rules.all, rules.fleet.rule())
	}
	return rules
}
