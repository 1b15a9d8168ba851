package assignment

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// DefaultTimeout bounds hooks and readiness where a bundle sets no timeout.
const DefaultTimeout = 5 * time.Minute

// Spec is an assignment's content, values and options, all final for one
// cluster. Every zero value is the default, and is left out of the encoding.
type Spec struct {
	Content digest.Digest `json:"content"`
	// Values is a JSON object: the hub's merged and templated values. Nulls are kept.
	Values json.RawMessage `json:"values,omitempty"`
	// ValuesFrom is read in the cluster and merged over Values, in order.
	ValuesFrom []ValuesRef `json:"valuesFrom,omitempty"`
	// Copies are written into the release's namespace before Helm runs.
	Copies []Copy `json:"copies,omitempty"`
	// Secrets are the decrypted strings in Values and the content. No report may quote them.
	Secrets   []string     `json:"secrets,omitempty"`
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// ServiceAccount, in the agent's namespace, is impersonated for all reads and writes.
	ServiceAccount string    `json:"serviceAccount,omitempty"`
	Namespace      Namespace `json:"namespace,omitzero"`
	Helm           Helm      `json:"helm,omitzero"`
	Keep           Keep      `json:"keep,omitzero"`
	Drift          Drift     `json:"drift,omitzero"`
	// IgnoreConditions lists status conditions that do not count for readiness:
	// any that holds all the pairs of one entry.
	IgnoreConditions []map[string]string `json:"ignoreConditions,omitempty"`
	// HealthRules replace the built-in verdict on their kinds.
	HealthRules []HealthRule `json:"healthRules,omitempty"`
	// ForceSync has no meaning, but a change to it upgrades the release.
	ForceSync int64 `json:"forceSync,omitempty"`
}

// Kind is the kind of an object that holds values.
type Kind string

// The kinds that can hold values.
const (
	ConfigMap Kind = "ConfigMap"
	Secret    Kind = "Secret"
)

// ValuesRef names one key of an object in the cluster. No field is left to default.
type ValuesRef struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"`
	// Optional lets the object or key be missing or empty. It may never be unreadable.
	Optional bool `json:"optional,omitempty"`
}

// Copy is a Secret or ConfigMap of the workspace.
type Copy struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Type is a Secret's type.
	Type string            `json:"type,omitempty"`
	Data map[string][]byte `json:"data,omitempty"`
}

// Dependency selects bundles on the same cluster, from any source, by name,
// labels or both. There must be one, and all must be in an accepted state.
type Dependency struct {
	Name     string                `json:"name,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// AcceptedStates holds Fleet's state names. Empty means Ready.
	AcceptedStates []string `json:"acceptedStates,omitempty"`
}

// Namespace says how to treat the release's namespace.
type Namespace struct {
	// Force moves every object into it, and refuses cluster-scoped ones.
	Force    bool `json:"force,omitempty"`
	NoCreate bool `json:"noCreate,omitempty"`
	// Labels and Annotations are set on it. Those that others set are kept.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Helm holds the options of installs and upgrades.
type Helm struct {
	TimeoutSeconds int  `json:"timeoutSeconds,omitempty"`
	WaitForJobs    bool `json:"waitForJobs,omitempty"`
	Atomic         bool `json:"atomic,omitempty"`
	Force          bool `json:"force,omitempty"`
	// TakeOwnership adopts objects, and a release of the same name, that someone else made.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// MaxHistory is the number of revisions kept. Zero means 2.
	MaxHistory           int  `json:"maxHistory,omitempty"`
	DisableDNS           bool `json:"disableDNS,omitempty"`
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty"`
	// AllowEmpty lets an upgrade leave the release with no objects.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
}

// Timeout is the deadline for hooks and readiness.
func (h Helm) Timeout() time.Duration {
	if h.TimeoutSeconds <= 0 {
		return DefaultTimeout
	}
	return time.Duration(h.TimeoutSeconds) * time.Second
}

// Keep says which objects outlive their release, or their place in it. By
// default Namespaces, PersistentVolumeClaims and CRDs do, and no others.
type Keep struct {
	// Resources leaves every object running when the release is removed.
	Resources        bool `json:"resources,omitempty"`
	DeleteCRDs       bool `json:"deleteCRDs,omitempty"`
	DeleteNamespaces bool `json:"deleteNamespaces,omitempty"`
	DeleteClaims     bool `json:"deleteClaims,omitempty"`
}

// Safer keeps whatever either of two settings keeps.
func (k Keep) Safer(other Keep) Keep {
	return Keep{
		Resources:        k.Resources || other.Resources,
		DeleteCRDs:       k.DeleteCRDs && other.DeleteCRDs,
		DeleteNamespaces: k.DeleteNamespaces && other.DeleteNamespaces,
		DeleteClaims:     k.DeleteClaims && other.DeleteClaims,
	}
}

// Drift says what counts as drift, and whether the agent repairs it.
type Drift struct {
	Correct bool `json:"correct,omitempty"`
	// Force replaces an object that cannot be patched.
	Force          bool           `json:"force,omitempty"`
	ComparePatches []ComparePatch `json:"comparePatches,omitempty"`
}

// ComparePatch hides part of an object from drift detection. It has the shape
// and meaning of an entry of Fleet's diff.comparePatches.
type ComparePatch struct {
	APIVersion   string      `json:"apiVersion,omitempty"`
	Kind         string      `json:"kind,omitempty"`
	Namespace    string      `json:"namespace,omitempty"`
	Name         string      `json:"name,omitempty"`
	JSONPointers []string    `json:"jsonPointers,omitempty"`
	Operations   []Operation `json:"operations,omitempty"`
}

// Operation is one step of a JSON Patch, or "ignore".
type Operation struct {
	Op    string `json:"op,omitempty"`
	Path  string `json:"path,omitempty"`
	Value string `json:"value,omitempty"`
}
