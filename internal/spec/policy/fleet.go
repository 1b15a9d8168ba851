package policy

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// FleetRestriction is Fleet's GitRepoRestriction.
type FleetRestriction struct {
	FleetGitRepo
	AllowedServiceAccounts         []string              `json:"allowedServiceAccounts,omitempty"`
	AllowedTargetNamespaces        []string              `json:"allowedTargetNamespaces,omitempty"`
	AllowedTargetNamespaceSelector *metav1.LabelSelector `json:"allowedTargetNamespaceSelector,omitempty"`
}

// FleetPolicy is Fleet's Policy.
type FleetPolicy struct {
	RequireServiceAccount  bool         `json:"requireServiceAccount,omitempty"`
	AllowedServiceAccounts []string     `json:"allowedServiceAccounts,omitempty"`
	AllowNamespaceCreation bool         `json:"allowNamespaceCreation,omitempty"`
	GitRepo                FleetGitRepo `json:"gitRepo,omitzero"`
	HelmOp                 FleetHelmOp  `json:"helmOp,omitzero"`
}

// FleetGitRepo limits the sources that are not only a chart.
type FleetGitRepo struct {
	DefaultServiceAccount    string   `json:"defaultServiceAccount,omitempty"`
	DefaultClientSecretName  string   `json:"defaultClientSecretName,omitempty"`
	AllowedClientSecretNames []string `json:"allowedClientSecretNames,omitempty"`
	AllowedRepoPatterns      []string `json:"allowedRepoPatterns,omitempty"`
}

// FleetHelmOp limits the sources that are only a chart.
type FleetHelmOp struct {
	DefaultServiceAccount   string   `json:"defaultServiceAccount,omitempty"`
	DefaultHelmSecretName   string   `json:"defaultHelmSecretName,omitempty"`
	AllowedHelmSecretNames  []string `json:"allowedHelmSecretNames,omitempty"`
	AllowedHelmRepoPatterns []string `json:"allowedHelmRepoPatterns,omitempty"`
	AllowedChartPatterns    []string `json:"allowedChartPatterns,omitempty"`
}

const fleetTitle = "the workspace's Fleet policy"

// fleetRules are all of a workspace's Fleet objects as one. Their patterns are anchored where Fleet anchors them.
type fleetRules struct {
	FleetPolicy
	namespaces []string
	selector   *metav1.LabelSelector
}

// combine follows Fleet: lists are joined, a switch is on if any is, and a default is the first by name, restrictions before policies.
func combine(set Set) fleetRules {
	var f fleetRules
	set = slices.SortedFunc(slices.Values(set), func(a, b Policy) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range set {
		if r := p.Restriction; r != nil {
			f.GitRepo.add(r.FleetGitRepo, r.AllowedRepoPatterns)
			f.AllowedServiceAccounts = append(f.AllowedServiceAccounts, r.AllowedServiceAccounts...)
			f.namespaces = append(f.namespaces, r.AllowedTargetNamespaces...)
			f.selector = both(f.selector, r.AllowedTargetNamespaceSelector)
		}
	}
	for _, p := range set {
		if own := p.Fleet; own != nil {
			f.GitRepo.add(own.GitRepo, anchored(own.GitRepo.AllowedRepoPatterns))
			f.HelmOp.add(own.HelmOp)
			f.AllowedServiceAccounts = append(f.AllowedServiceAccounts, own.AllowedServiceAccounts...)
			f.RequireServiceAccount = f.RequireServiceAccount || own.RequireServiceAccount
			f.AllowNamespaceCreation = f.AllowNamespaceCreation || own.AllowNamespaceCreation
		}
	}
	return f
}

func (g *FleetGitRepo) add(other FleetGitRepo, patterns []string) {
	g.DefaultServiceAccount = cmp.Or(g.DefaultServiceAccount, other.DefaultServiceAccount)
	g.DefaultClientSecretName = cmp.Or(g.DefaultClientSecretName, other.DefaultClientSecretName)
	g.AllowedClientSecretNames = append(g.AllowedClientSecretNames, other.AllowedClientSecretNames...)
	g.AllowedRepoPatterns = append(g.AllowedRepoPatterns, patterns...)
}

func (h *FleetHelmOp) add(other FleetHelmOp) {
	h.DefaultServiceAccount = cmp.Or(h.DefaultServiceAccount, other.DefaultServiceAccount)
	h.DefaultHelmSecretName = cmp.Or(h.DefaultHelmSecretName, other.DefaultHelmSecretName)
	h.AllowedHelmSecretNames = append(h.AllowedHelmSecretNames, other.AllowedHelmSecretNames...)
	h.AllowedHelmRepoPatterns = append(h.AllowedHelmRepoPatterns, anchored(other.AllowedHelmRepoPatterns)...)
	h.AllowedChartPatterns = append(h.AllowedChartPatterns, anchored(other.AllowedChartPatterns)...)
}

func anchored(patterns []string) (whole []string) {
	for _, pattern := range patterns {
		whole = append(whole, "^(?:"+pattern+")$")
	}
	return whole
}

// both returns a selector that asks for all that either of two does.
func both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	all := a.DeepCopy()
	all.MatchExpressions = append(all.MatchExpressions, b.MatchExpressions...)
	for _, key := range slices.Sorted(maps.Keys(b.MatchLabels)) {
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{b.MatchLabels[key]}}
		all.MatchExpressions = append(all.MatchExpressions, requirement)
	}
	return all
}

// rule returns what Slipway's own fields can say of Fleet's rules.
func (f fleetRules) rule() rule {
	r := rule{title: fleetTitle, accountOptional: !f.RequireServiceAccount}
	r.ServiceAccounts, r.Namespaces, r.NamespaceSelector = f.AllowedServiceAccounts, f.namespaces, f.selector
	if f.RequireServiceAccount && r.ServiceAccounts == nil {
		r.ServiceAccounts = []string{"*"}
	}
	if f.RequireServiceAccount {
		r.CreateNamespaces = &f.AllowNamespaceCreation
	}
	if r.bound().Confines() {
		// Fleet lets a confined bundle label its namespace, and bring the files of crds/.
		r.ClusterScoped = []string{"Namespace", "CustomResourceDefinition.apiextensions.k8s.io"}
	}
	return r
}

func (f fleetRules) withDefaults(spec source.Spec) source.Spec {
	if len(spec.Chart) > 0 {
		if configOf(spec).ServiceAccount == "" {
			spec.ServiceAccount = cmp.Or(spec.ServiceAccount, f.HelmOp.DefaultServiceAccount)
		}
		if spec.HelmSecretName == "" && f.HelmOp.DefaultHelmSecretName != "" {
			spec.HelmSecretName, spec.HelmRepoURLRegex = f.HelmOp.DefaultHelmSecretName, configOf(spec).ChartServers()
		}
		return spec
	}
	spec.ServiceAccount = cmp.Or(spec.ServiceAccount, f.GitRepo.DefaultServiceAccount)
	if spec.Repo != "" {
		spec.ClientSecretName = cmp.Or(spec.ClientSecretName, f.GitRepo.DefaultClientSecretName)
	}
	return spec
}

func (f fleetRules) checkSettings(spec source.Spec) error {
	r := rule{title: fleetTitle}
	faults := []error{f.checkOrigin(spec)}
	if !listedOrEmpty(f.GitRepo.AllowedClientSecretNames, spec.ClientSecretName) {
		faults = append(faults, r.forbids("clientSecretName", "the credential %s", spec.ClientSecretName))
	}
	chartOnly := len(spec.Chart) > 0
	if chartOnly && !listedOrEmpty(f.HelmOp.AllowedHelmSecretNames, spec.HelmSecretName) {
		faults = append(faults, r.forbids("helmSecretName", "the credential %s", spec.HelmSecretName))
	}
	if !chartOnly && spec.TargetNamespace == "" && f.rule().bound().Confines() {
		faults = append(faults, r.forbids("targetNamespace", "a source with no targetNamespace"))
	}
	return errors.Join(faults...)
}

func (f fleetRules) checkOrigin(spec source.Spec) error {
	r := rule{title: fleetTitle}
	if spec.Upload != "" && len(f.GitRepo.AllowedRepoPatterns) > 0 {
		return r.forbids("repo", "an uploaded folder, since it limits repositories")
	}
	if !matchedOrEmpty(f.GitRepo.AllowedRepoPatterns, spec.Repo) {
		return r.forbids("repo", "the repository %s", credential.Redact(spec.Repo))
	}
	for _, helm := range configOf(spec).Helms() {
		if !matchedOrEmpty(f.HelmOp.AllowedHelmRepoPatterns, helm.Repo) {
			return r.forbids("helm.repo", "the repository %s", credential.Redact(helm.Repo))
		}
		if !matchedOrEmpty(f.HelmOp.AllowedChartPatterns, helm.Chart) {
			return r.forbids("helm.chart", "the chart %s", credential.Redact(helm.Chart))
		}
	}
	return nil
}

// configOf reads a source that is only a chart as its build will. It is zero for any other.
func configOf(spec source.Spec) bundle.Config {
	if len(spec.Chart) == 0 {
		return bundle.Config{}
	}
	b, _ := bundle.FromChart(source.Source{Spec: spec}) // The build reports its problems.
	return b.Config
}

// listedOrEmpty is Fleet's rule: an empty list allows every value, and an empty value passes every list.
func listedOrEmpty(allowed []string, value string) bool {
	return len(allowed) == 0 || value == "" || slices.Contains(allowed, value)
}

func matchedOrEmpty(patterns []string, value string) bool {
	return len(patterns) == 0 || value == "" || slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := regexp.MatchString(pattern, value) // Validate has its error.
		return matched
	})
}
