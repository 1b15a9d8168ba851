package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// states are Fleet's, which dependsOn may accept.
var states = []string{"Ready", "NotReady", "WaitApplied", "ErrApplied", "OutOfSync", "Pending", "Modified"}

type checker struct {
	bundle   *Bundle
	layer    int
	problems []problem.Problem
}

func (c *checker) fail(field, message, fix string) {
	c.problems = append(c.problems, c.bundle.Problem(problem.Error, c.bundle.Field(c.layer, field), message, fix))
}

func (c *checker) warn(field, message, fix string) {
	c.problems = append(c.problems, c.bundle.Problem(problem.Warning, c.bundle.Field(c.layer, field), message, fix))
}

// ignore warns of a field that has no effect.
func (c *checker) ignore(field, message, fix string) {
	c.problems = append(c.problems, c.bundle.Problem(problem.Warning, c.bundle.Field(c.layer, field), message, fix).AsIgnored())
}

// check finds the faults that concern the whole bundle.
func (b *Bundle) check() []problem.Problem {
	c := checker{bundle: b, layer: Root}
	config := &b.Config
	if config.Name != "" && (len(validation.IsDNS1123Subdomain(config.Name)) > 0 || len(config.Name) > validation.LabelValueMaxLength) {
		c.fail("name", fmt.Sprintf("%q is not a valid name", config.Name), "use at most 63 lower-case letters, digits, dashes and dots")
		config.Name = ""
	}
	if mode := config.TargetCustomizationMode; mode != "" && mode != FirstMatch && mode != AllMatches {
		c.fail("targetCustomizationMode", fmt.Sprintf("%q is not a mode", mode), "use FirstMatch or AllMatches")
	}
	if len(config.ImageScans) > 0 {
		c.ignore("imageScans", "image scans are not acted on", "list the images under the source's images")
	}
	for i, d := range config.DependsOn {
		c.dependency(fmt.Sprintf("dependsOn[%d]", i), d)
	}
	if config.OverrideTargets != nil {
		c.warn("overrideTargets", "the source's targets do not limit this bundle", "to narrow them instead, use doNotDeploy")
	}
	for i, t := range config.OverrideTargets {
		c.criteria(fmt.Sprintf("overrideTargets[%d]", i), t.Criteria)
	}
	if config.RolloutStrategy != nil {
		c.strategy(config.RolloutStrategy)
	}
	var shadowed bool
	for c.layer = range b.Customizations() {
		criteria := b.Customization(c.layer).Criteria
		c.criteria("", criteria)
		if shadowed {
			c.ignore("", "never applies: an earlier customization matches every cluster", "move it up, or set targetCustomizationMode: AllMatches")
		}
		shadowed = shadowed || config.TargetCustomizationMode != AllMatches && MatchesAll(criteria)
	}
	return c.problems
}

// MatchesAll reports whether criteria select every cluster.
func MatchesAll(c target.Criteria) bool {
	open := func(s *metav1.LabelSelector) bool { return s == nil || len(s.MatchLabels)+len(s.MatchExpressions) == 0 }
	return !c.Empty() && c.ClusterName == "" && c.ClusterGroup == "" && open(c.ClusterSelector) && open(c.ClusterGroupSelector)
}

func (c *checker) criteria(field string, criteria target.Criteria) {
	if err := criteria.Validate(); err != nil {
		c.fail(field, err.Error(), "")
	}
	if criteria.Empty() {
		c.ignore(field, "matches no cluster: it has no criteria", "add clusterName, clusterSelector or clusterGroup; clusterSelector: {} matches all")
	}
}

func (c *checker) dependency(field string, d assignment.Dependency) {
	if d.Name == "" && d.Selector == nil {
		c.fail(field, "names no bundle", "add name or selector")
	}
	// What a template prints is checked for each cluster.
	selector := d.Selector.DeepCopy()
	if selector != nil {
		for key, value := range selector.MatchLabels {
			if values.HoldsTemplate(value) {
				selector.MatchLabels[key] = ""
			}
		}
	}
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		c.fail(field+".selector", err.Error(), "")
	}
	for i, state := range d.AcceptedStates {
		if !slices.Contains(states, state) {
			fix := cmp.Or(problem.Suggest(state, states), "use one of "+strings.Join(states, ", "))
			c.fail(fmt.Sprintf("%s.acceptedStates[%d]", field, i), fmt.Sprintf("%q is not a state", state), fix)
		}
	}
}

var amount = regexp.MustCompile(`^-?[0-9]+((\.[0-9]+)?%)?$`)

func (c *checker) strategy(s *RolloutStrategy) {
	limit := func(field string, v *intstr.IntOrString) {
		if v != nil && !amount.MatchString(v.String()) {
			c.fail("rolloutStrategy."+field, fmt.Sprintf("%q is not an amount", v.String()), "write a number or a percentage, such as 3 or 25%")
		}
	}
	limit("maxUnavailable", s.MaxUnavailable)
	limit("maxUnavailablePartitions", s.MaxUnavailablePartitions)
	limit("autoPartitionSize", s.AutoPartitionSize)
	for i, p := range s.Partitions {
		limit(fmt.Sprintf("partitions[%d].maxUnavailable", i), p.MaxUnavailable)
		c.criteria(fmt.Sprintf("rolloutStrategy.partitions[%d]", i), p.Criteria)
	}
}

// PodSecurityPrefix starts the namespace labels that a bundle may not set.
const PodSecurityPrefix = "pod-security.kubernetes.io/"

// CheckLayer finds the faults in one layer's options. An error concerns only the clusters that get the layer.
func (b *Bundle) CheckLayer(layer int) []problem.Problem {
	c := checker{bundle: b, layer: layer}
	o := b.Layer(layer)
	c.name("defaultNamespace", o.DefaultNamespace, validation.IsDNS1123Label)
	c.name("namespace", o.Namespace, validation.IsDNS1123Label)
	c.name("serviceAccount", o.ServiceAccount, validation.IsDNS1123Subdomain)
	if name := o.Helm.ReleaseName; name != "" && (len(name) > maxReleaseName || len(validation.IsDNS1123Subdomain(name)) > 0) {
		c.fail("helm.releaseName", fmt.Sprintf("%q is not a valid release name", name), "use at most 53 lower-case letters, digits, dashes and dots")
	}
	for _, key := range slices.Sorted(maps.Keys(o.NamespaceLabels)) {
		faults := validation.IsQualifiedName(key)
		if value := o.NamespaceLabels[key]; !values.HoldsTemplate(value) {
			faults = append(faults, validation.IsValidLabelValue(value)...)
		}
		if len(faults) > 0 {
			c.fail("namespaceLabels", fmt.Sprintf("%s is not a valid label: %s", key, faults[0]), "")
		}
		if strings.HasPrefix(key, PodSecurityPrefix) {
			c.ignore("namespaceLabels", key+" is not set, as in Fleet", "deploy the Namespace as a manifest")
		}
	}
	if On(o.DeleteNamespace) && b.Dir != "" {
		c.ignore("deleteNamespace", "has no effect here, as in Fleet", "set it on the source")
	}
	for i, r := range o.DownstreamResources {
		if _, ok := r.CopyKind(); !ok || r.Name == "" {
			c.fail(fmt.Sprintf("downstreamResources[%d]", i), "needs a name, and the kind Secret or ConfigMap", "")
		}
	}
	for i, from := range o.Helm.ValuesFrom {
		field := fmt.Sprintf("helm.valuesFrom[%d]", i)
		switch {
		case from.ConfigMapKeyRef == nil && from.SecretKeyRef == nil:
			c.ignore(field, "names no object", "add configMapKeyRef or secretKeyRef")
		case from.ConfigMapKeyRef != nil && from.ConfigMapKeyRef.Name == "", from.SecretKeyRef != nil && from.SecretKeyRef.Name == "":
			c.fail(field, "the reference has no name", "add one")
		}
	}
	for _, p := range rule.Check(o.HealthCheckExprs) {
		c.fail(p.Field, p.Message, p.Fix)
	}
	c.chart()
	if layer != Root {
		c.differences(o)
	}
	return c.problems
}

// chart warns where an oci:// address, which names a chart by itself, leaves helm.repo or helm.chart unused.
func (c *checker) chart() {
	own := c.bundle.Layer(c.layer).Helm
	ref := c.bundle.ChartAfter(c.bundle.Config.Helm.ChartRef(), c.layer)
	isOCI := func(address string) bool { return strings.HasPrefix(address, "oci://") }
	switch {
	case own.Repo == "" && own.Chart == "":
	case isOCI(ref.Chart) && ref.Repo != "" && !isOCI(ref.Repo):
		c.ignore("helm.repo", "is not used, because helm.chart is an oci:// address (Fleet fails)", "set helm.chart to the chart's name in that repository")
	case isOCI(ref.Repo) && own.Chart != "" && !strings.Contains(ref.Repo, own.Chart):
		c.ignore("helm.chart", "is not used, as in Fleet, because helm.repo is an oci:// address", "put the chart's whole address in helm.repo")
	}
}

// CopyKind returns the kind, which may be written in any case.
func (r DownstreamResource) CopyKind() (assignment.Kind, bool) {
	for _, kind := range []assignment.Kind{assignment.Secret, assignment.ConfigMap} {
		if strings.EqualFold(r.Kind, string(kind)) {
			return kind, true
		}
	}
	return "", false
}

func (c *checker) name(field, name string, validate func(string) []string) {
	switch {
	case name == reset && c.layer != Root:
		c.warn(field, `"-" takes back the root's setting, where Fleet reads it as a name`, "")
	case name != "" && len(validate(name)) > 0:
		c.fail(field, fmt.Sprintf("%q is not a valid name", name), "use lower-case letters, digits and dashes; it is not a template")
	}
}

// differences points out what a customization says and Fleet would not do.
func (c *checker) differences(o *Options) {
	root := c.bundle.Config.Options
	off := func(custom, base *bool) bool { return custom != nil && !*custom && On(base) }
	changes := func(custom, base *bool) bool { return custom != nil && *custom != On(base) }
	for _, d := range []struct {
		field   string
		differs bool
	}{
		{"createNamespace", changes(o.CreateNamespace, cmp.Or(root.CreateNamespace, new(true)))},
		{"keepResources", off(o.KeepResources, root.KeepResources)},
		{"deleteCRDResources", changes(o.DeleteCRDResources, root.DeleteCRDResources)},
		{"ignore", len(o.Ignore.Conditions) > 0},
		{"helm.waitForJobs", off(o.Helm.WaitForJobs, root.Helm.WaitForJobs)},
		{"helm.atomic", off(o.Helm.Atomic, root.Helm.Atomic)},
		{"helm.force", off(o.Helm.Force, root.Helm.Force)},
		{"helm.takeOwnership", off(o.Helm.TakeOwnership, root.Helm.TakeOwnership)},
		{"helm.disablePreProcess", off(o.Helm.DisablePreProcess, root.Helm.DisablePreProcess)},
		{"helm.disableDNS", off(o.Helm.DisableDNS, root.Helm.DisableDNS)},
		{"helm.maxHistory", o.Helm.MaxHistory != 0 && o.Helm.MaxHistory != root.Helm.MaxHistory},
		{"helm.skipSchemaValidation", changes(o.Helm.SkipSchemaValidation, root.Helm.SkipSchemaValidation)},
		{"helm.disableDependencyUpdate", changes(o.Helm.DisableDependencyUpdate, root.Helm.DisableDependencyUpdate)},
	} {
		if d.differs {
			c.warn(d.field, "applies to the matching clusters, where Fleet keeps the root's setting", "")
		}
	}
	if c.bundle.Config.TargetCustomizationMode != AllMatches {
		return
	}
	own := c.bundle.ChartAfter(root.Helm.ChartRef(), c.layer)
	for earlier := range c.layer {
		before := c.bundle.ChartAfter(root.Helm.ChartRef(), earlier)
		after := c.bundle.ChartAfter(before, c.layer)
		if o.Helm.ChartRef() == (ChartRef{}) && after != before && after == own {
			c.ignore("helm", "where "+c.bundle.Field(earlier, "")+" matches too, this block puts back the root's chart and version, as in Fleet", "put the one that changes the chart last")
			return
		}
	}
}
