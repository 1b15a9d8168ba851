package policy

import (
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Rules are the policies that cover one source. All of them must hold. The zero value allows everything.
type Rules struct {
	all []rule
	// fleet is what Fleet's kinds ask of a source's settings. The rest of them is in all.
	fleet fleetRules
}

type rule struct {
	// title is how a message names it.
	title string
	Spec
	// accountOptional lets a bundle name no service account, as Fleet's lists do.
	accountOptional bool
}

// None reports whether no policy covers the source.
func (r Rules) None() bool { return len(r.all) == 0 }

// check returns the first refusal of any rule.
func (r Rules) check(judge func(rule) error) error {
	for _, rule := range r.all {
		if err := judge(rule); err != nil {
			return err
		}
	}
	return nil
}

// forbids words a refusal. What must hold no secret.
func (r rule) forbids(field, what string, args ...any) error {
	return problem.Problem{
		Severity: problem.Error, Field: field,
		Message: r.title + " does not allow " + fmt.Sprintf(what, args...), Fix: "see `slipway policy list`, or ask an admin",
	}
}

// Bounds returns what the agents must enforce.
func (r Rules) Bounds() []assignment.Bound {
	var bounds []assignment.Bound
	for _, rule := range r.all {
		if bound := rule.bound(); bound.Limits() {
			bounds = append(bounds, bound)
		}
	}
	return bounds
}

func (r rule) bound() assignment.Bound {
	return assignment.Bound{
		Policy: r.title, Namespaces: r.Namespaces, NamespaceSelector: r.NamespaceSelector, ClusterScoped: r.ClusterScoped,
		NoNewNamespaces: r.CreateNamespaces != nil && !*r.CreateNamespaces, Images: r.Images,
	}
}

// Credentials returns those of a workspace that the source may use.
func (r Rules) Credentials(all credential.Set) credential.Set {
	return slices.DeleteFunc(slices.Clone(all), func(c credential.Credential) bool {
		return slices.ContainsFunc(r.all, func(rule rule) bool { return !assignment.Listed(rule.Credentials, c.Name) })
	})
}

// CheckURL refuses an address that a check or a webhook may not call.
func (r Rules) CheckURL(url string) error {
	return r.check(func(rule rule) error { return rule.checkURL("", url) })
}

func (r rule) checkURL(field, url string) error {
	if under(r.URLs, url) {
		return nil
	}
	// A webhook's path may be its secret, and a check's may hold a cluster's values.
	return r.forbids(field, "calls to that URL")
}

// under reports whether a URL starts with one of some prefixes, by the rule for credentials. Nil stands for all URLs.
func under(prefixes []string, url string) bool {
	return prefixes == nil || slices.ContainsFunc(prefixes, func(prefix string) bool { return credential.Credential{URL: prefix}.Serves(url) })
}
