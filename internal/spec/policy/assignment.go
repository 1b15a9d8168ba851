package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// CheckCluster refuses a cluster that the source may not deploy to.
func (r Rules) CheckCluster(c target.Cluster) error {
	return r.check(func(rule rule) error {
		if rule.Clusters == nil || slices.ContainsFunc(rule.Clusters, func(allowed target.Criteria) bool { return allowed.Matches(c) }) {
			return nil
		}
		return rule.forbids("targets", "the cluster %s", c.Name)
	})
}

// CheckAssignment refuses what a bundle may not ask of any cluster.
func (r Rules) CheckAssignment(a assignment.Assignment) error {
	spec, err := a.Open()
	if err != nil {
		return err
	}
	return r.check(func(rule rule) error {
		faults := []error{rule.checkNamespace("", a.Release.Namespace), rule.checkAccount(spec.ServiceAccount)}
		for _, from := range spec.ValuesFrom {
			faults = append(faults, rule.checkNamespace("helm.valuesFrom", from.Namespace))
		}
		for _, c := range spec.Copies {
			if !assignment.Listed(rule.Resources, c.Name) {
				faults = append(faults, rule.forbids("downstreamResources", "the %s %s", c.Kind, c.Name))
			}
		}
		return cmp.Or(faults...)
	})
}

func (r rule) checkNamespace(field, name string) error {
	if r.bound().AllowsNamespace(name) {
		return nil
	}
	return r.forbids(field, "the namespace %s", name)
}

func (r rule) checkAccount(name string) error {
	switch {
	case name == "" && r.ServiceAccounts != nil && !r.accountOptional:
		return r.forbids("serviceAccount", "a bundle with no service account")
	case name != "" && !assignment.Listed(r.ServiceAccounts, name):
		return r.forbids("serviceAccount", "the service account %s", name)
	default:
		return nil
	}
}

// Gated reports whether any cluster can need a gate.
func (r Rules) Gated() bool {
	return slices.ContainsFunc(r.all, func(rule rule) bool { return len(rule.Gates) > 0 })
}

// CheckGate refuses to change a cluster behind less than the approval that it needs. Asked is nil for a wave with no approval.
func (r Rules) CheckGate(c target.Cluster, asked *source.Approvers) error {
	return r.check(func(rule rule) error {
		for _, gate := range rule.Gates {
			applies := gate.Empty() || gate.Matches(c)
			if applies && !asked.Meets(&gate.Approvers) {
				return problem.Problem{
					Severity: problem.Error, Field: "rollout.waves",
					Message: fmt.Sprintf("%s needs an approval before the cluster %s", rule.title, c.Name),
					Fix:     "deploy with it in a wave that has " + gate.asWave(),
				}
			}
		}
		return nil
	})
}

// asWave is what a wave must say to meet the gate.
func (g Gate) asWave() string {
	var terms []string
	if g.Approvers.Count > 1 {
		terms = append(terms, fmt.Sprint("count: ", g.Approvers.Count))
	}
	if len(g.Approvers.Groups) > 0 {
		terms = append(terms, "groups: ["+strings.Join(g.Approvers.Groups, ", ")+"]")
	}
	if g.Approvers.ExcludeRequester {
		terms = append(terms, "excludeRequester: true")
	}
	if g.Approvers.SignedIn {
		terms = append(terms, "signedIn: true")
	}
	if len(terms) == 0 {
		return "approval: true"
	}
	return "approval: true and approvers: {" + strings.Join(terms, ", ") + "}"
}
