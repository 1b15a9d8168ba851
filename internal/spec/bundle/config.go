// Package bundle reads the bundles of a repository laid out for Fleet: where
// they are, what they are called, which files they hold, what their fleet.yaml
// says, and which of its customizations apply to a cluster.
package bundle

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// The comments on the fields in this file are the descriptions in the JSON Schema.

// Config is a fleet.yaml.
type Config struct {
	// Name replaces the name made from the source's name and the bundle's folder.
	Name string `json:"name,omitempty"`
	// Labels are for other bundles' dependsOn selectors. They are not put on objects.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations describe the bundle. They are not put on objects.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Paused stops installs, upgrades and drift correction.
	Paused bool `json:"paused,omitempty"`
	// DependsOn names the bundles that must be ready first, on the same cluster.
	DependsOn []assignment.Dependency `json:"dependsOn,omitempty"`

	Options

	// RolloutStrategy limits how many clusters change at once.
	RolloutStrategy *RolloutStrategy `json:"rolloutStrategy,omitempty"`
	// TargetCustomizations change the options on the clusters that they match.
	TargetCustomizations []Customization `json:"targetCustomizations,omitempty"`
	// Targets are customizations too, tried before targetCustomizations.
	Targets []Customization `json:"targets,omitempty"`
	// TargetCustomizationMode is FirstMatch, the default, or AllMatches.
	TargetCustomizationMode Mode `json:"targetCustomizationMode,omitempty"`
	// OverrideTargets replaces the source's targets for this bundle.
	OverrideTargets []target.Target `json:"overrideTargets,omitzero"`
	// ImageScans is read, but not acted on.
	ImageScans []map[string]any `json:"imageScans,omitempty"`

	fleetInternal
}

// fleetInternal holds the fields that Fleet fills in for itself. They parse, and mean nothing.
type fleetInternal struct {
	Resources                      json.RawMessage `json:"resources,omitempty"`
	TargetRestrictions             json.RawMessage `json:"targetRestrictions,omitempty"`
	ContentsID                     json.RawMessage `json:"contentsId,omitempty"`
	ValuesHash                     json.RawMessage `json:"valuesHash,omitempty"`
	HelmOpOptions                  json.RawMessage `json:"helmOpOptions,omitempty"`
	Overwrites                     json.RawMessage `json:"overwrites,omitempty"`
	AllowedTargetNamespaceSelector json.RawMessage `json:"allowedTargetNamespaceSelector,omitempty"`
}

// Mode says how many customizations apply to one cluster.
type Mode string

// The modes. Empty means FirstMatch.
const (
	FirstMatch Mode = "FirstMatch"
	AllMatches Mode = "AllMatches"
)

// Customization is a set of options for some clusters.
type Customization struct {
	target.Target
	// DoNotDeploy keeps the bundle off the clusters that match.
	DoNotDeploy bool `json:"doNotDeploy,omitempty"`
	Options
}

// Options say what a bundle deploys, and how. A nil boolean is one left unsaid.
type Options struct {
	// DefaultNamespace is the release's namespace, and that of objects that name none.
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// Namespace is forced on every object. Cluster-scoped objects are then refused.
	Namespace string `json:"namespace,omitempty"`
	// CreateNamespace, true by default, creates the release's namespace.
	CreateNamespace *bool `json:"createNamespace,omitempty"`
	// NamespaceLabels are set on the release's namespace.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
	// NamespaceAnnotations are set on the release's namespace.
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty"`
	// ServiceAccount, in the agent's namespace, is impersonated to deploy the bundle.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// KeepResources leaves the objects running when the bundle is removed.
	KeepResources *bool `json:"keepResources,omitempty"`
	// DeleteCRDResources lets CustomResourceDefinitions go with the release.
	DeleteCRDResources *bool `json:"deleteCRDResources,omitempty"`
	// DeleteNamespace acts only on a source, not in a fleet.yaml.
	DeleteNamespace *bool `json:"deleteNamespace,omitempty"`
	// ForceSyncGeneration upgrades the release whenever it changes.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// CorrectDrift puts back objects that were changed in the cluster.
	CorrectDrift *source.CorrectDrift `json:"correctDrift,omitempty"`
	// Ignore lists what does not count for readiness.
	Ignore Ignore `json:"ignore,omitzero"`
	// HealthCheckExprs judge kinds by CEL expressions, in place of the built-in verdict.
	HealthCheckExprs []assignment.HealthRule `json:"healthCheckExprs,omitempty"`
	// Diff lists what does not count as drift.
	Diff Diff `json:"diff,omitzero"`
	// DownstreamResources are the workspace's Secrets and ConfigMaps to copy into the release's namespace.
	DownstreamResources []DownstreamResource `json:"downstreamResources,omitempty"`
	// Helm names the chart, its values, and the options of the release.
	Helm Helm `json:"helm,omitzero"`
	// Kustomize names the kustomization.
	Kustomize Kustomize `json:"kustomize,omitzero"`
	// YAML holds the options of raw manifests.
	YAML YAML `json:"yaml,omitzero"`
}

// Ignore is the ignore block.
type Ignore struct {
	// Conditions disregards each status condition that holds all the pairs of one entry.
	Conditions []map[string]string `json:"conditions,omitempty"`
}

// Diff is the diff block.
type Diff struct {
	// ComparePatches hide parts of objects from drift detection.
	ComparePatches []assignment.ComparePatch `json:"comparePatches,omitempty"`
}

// DownstreamResource names a Secret or ConfigMap of the workspace.
type DownstreamResource struct {
	// Kind is Secret or ConfigMap.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
}

// Kustomize is the kustomize block.
type Kustomize struct {
	// Dir holds kustomization.yaml. The default is the bundle's folder.
	Dir string `json:"dir,omitempty"`
}

// YAML is the yaml block.
type YAML struct {
	// Overlays are folders under overlays/ that add, replace and patch files, in order.
	Overlays []string `json:"overlays,omitempty"`
}

// Helm is the helm block.
type Helm struct {
	// Chart is a folder of the bundle, a chart's name in repo, or the URL of an archive or a Git repository.
	Chart string `json:"chart,omitempty"`
	// Repo is a Helm repository's URL, or a chart's whole oci:// reference.
	Repo string `json:"repo,omitempty"`
	// Version is a chart's version, or a range. The default is the latest stable one.
	Version string `json:"version,omitempty"`
	// ReleaseName replaces the name made from the bundle's.
	ReleaseName string `json:"releaseName,omitempty"`
	// Values are laid over the chart's own. They may hold ${ } templates.
	Values map[string]any `json:"values,omitempty"`
	// ValuesFiles, relative to the bundle's folder, are laid over values in order.
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// TemplateValues are templates whose YAML results each replace one top-level value.
	TemplateValues map[string]string `json:"templateValues,omitempty"`
	// ValuesFrom are read in the cluster, and laid over all other values in order.
	ValuesFrom []ValuesFrom `json:"valuesFrom,omitempty"`
	// TimeoutSeconds is the deadline for hooks and readiness. The default is 300.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// WaitForJobs also waits for Jobs to complete.
	WaitForJobs *bool `json:"waitForJobs,omitempty"`
	// Atomic undoes an install or upgrade that fails.
	Atomic *bool `json:"atomic,omitempty"`
	// Force replaces objects instead of patching them.
	Force *bool `json:"force,omitempty"`
	// TakeOwnership adopts objects that someone else made.
	TakeOwnership *bool `json:"takeOwnership,omitempty"`
	// MaxHistory is the number of Helm revisions kept. The default is 2.
	MaxHistory int `json:"maxHistory,omitempty"`
	// DisablePreProcess turns off ${ } templates and templateValues.
	DisablePreProcess *bool `json:"disablePreProcess,omitempty"`
	// DisableDNS turns off the chart's DNS lookups.
	DisableDNS *bool `json:"disableDNS,omitempty"`
	// SkipSchemaValidation skips the chart's values.schema.json.
	SkipSchemaValidation *bool `json:"skipSchemaValidation,omitempty"`
	// DisableDependencyUpdate leaves the chart's missing dependencies unfetched.
	DisableDependencyUpdate *bool `json:"disableDependencyUpdate,omitempty"`
}

// ValuesFrom names one key of an object in the cluster.
type ValuesFrom struct {
	// ConfigMapKeyRef names a key of a ConfigMap.
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
	// SecretKeyRef names a key of a Secret. It is laid over configMapKeyRef.
	SecretKeyRef *KeyRef `json:"secretKeyRef,omitempty"`
	// Optional lets the object or its key be missing.
	Optional bool `json:"optional,omitempty"`
}

// KeyRef names a key of a ConfigMap or Secret.
type KeyRef struct {
	Name string `json:"name,omitempty"`
	// Namespace is the release's by default.
	Namespace string `json:"namespace,omitempty"`
	// Key is values.yaml by default.
	Key string `json:"key,omitempty"`
	// Optional lets the object or its key be missing.
	Optional bool `json:"optional,omitempty"`
}

// RolloutStrategy is the rolloutStrategy block.
type RolloutStrategy struct {
	// MaxUnavailable is how many clusters, or what percentage, may be changing or unready at once.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// MaxUnavailablePartitions is how many partitions may be unready before the rollout stops.
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions,omitempty"`
	// AutoPartitionSize is the size of each partition, where none are listed.
	AutoPartitionSize *intstr.IntOrString `json:"autoPartitionSize,omitempty"`
	// AutoPartitionThreshold is the least number of clusters that is split into partitions.
	AutoPartitionThreshold *int `json:"autoPartitionThreshold,omitempty"`
	// MaxNew is read, but not acted on: maxUnavailable limits new clusters too.
	MaxNew *int `json:"maxNew,omitempty"`
	// Partitions are the groups of clusters to roll out to, in order.
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition is a group of clusters that change together.
type Partition struct {
	target.Target
	// MaxUnavailable replaces the strategy's, for this partition.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}
