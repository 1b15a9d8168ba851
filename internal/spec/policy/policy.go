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
	// Sources are globs of the sources that the policy covers. The default is the whole workspace.
	Sources []string `json:"sources,omitzero"`

	// Repositories are the URL prefixes of a source's repository and its submodules. With them, uploaded folders and
	// sources that are only a chart are refused.
	Repositories []string `json:"repositories,omitzero"`
	// Charts are the URL prefixes of chart repositories, registries, archives and charts in Git, those of dependencies too,
	// and of the files that a kustomization downloads.
	Charts []string `json:"charts,omitzero"`
	// Images are prefixes of image repositories, with the registry's host. They limit a source's images, the containers
	// of every object and hook, and a custom resource's `spec.image`.
	Images []string `json:"images,omitzero"`
	// URLs are the URL prefixes that checks and webhook notifications may call. A check's URL is judged after its `${ }`
	// are filled in.
	URLs []string `json:"urls,omitzero"`

	// Clusters are the only clusters that may get anything, whatever `targets` and `overrideTargets` say. Each entry is written as a
	// target is.
	Clusters []target.Criteria `json:"clusters,omitzero"`
	// Namespaces are globs that limit a release's namespace, its `valuesFrom`, and every object, hook and `lookup`.
	Namespaces []string `json:"namespaces,omitzero"`
	// NamespaceSelector limits the same as Namespaces, by the labels of the live Namespace.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ClusterScoped lists the cluster-scoped kinds that may be written and looked up where namespaces are limited, such
	// as `ClusterRole.rbac.authorization.k8s.io`. `namespaceLabels` needs `Namespace` here.
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	// CreateNamespaces is true by default. If it is false, each namespace must exist already.
	CreateNamespaces *bool `json:"createNamespaces,omitempty"`
	// ServiceAccounts are globs of the accounts that bundles deploy as. With them, every bundle must name an account.
	ServiceAccounts []string `json:"serviceAccounts,omitzero"`

	// Credentials are globs of the credentials that a source may name or is given by URL, and of the age keys that open
	// its SOPS files.
	Credentials []string `json:"credentials,omitzero"`
	// Resources are globs of the Secrets and ConfigMaps that `downstreamResources` may list.
	Resources []string `json:"resources,omitzero"`

	// Gates require each matching cluster to be in a wave that waits for approval, by at least the entry's `approvers`.
	// An entry with no selector matches all clusters.
	Gates []Gate `json:"gates,omitempty"`
	// Signatures says whose signatures commits, tags, charts and a source's images must bear. With it, uploaded folders
	// are refused.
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
