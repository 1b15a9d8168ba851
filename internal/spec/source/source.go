// Package source defines a source: where its bundles come from, which clusters
// get them, and how they are rolled out. Its fields are those of Fleet's
// GitRepo wherever that has one.
package source

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const defaultPollingInterval = 15 * time.Second

// Source is a named Spec.
type Source struct {
	Name string `json:"name"`
	// Labels are inherited by the source's bundles.
	Labels map[string]string `json:"labels,omitempty"`
	Spec   Spec              `json:"spec"`
}

// Spec has exactly one of Repo, Upload, Chart and From.
type Spec struct {
	// Repo is a Git URL.
	Repo string `json:"repo,omitempty"`
	// Branch and Revision (a branch, tag or commit) choose what to fetch. With
	// neither, it is the remote's default branch.
	Branch   string `json:"branch,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Upload names a folder that the CLI uploaded.
	Upload digest.Digest `json:"upload,omitempty"`
	// Folder says which folder that was, so that another of the same name is not taken for it.
	Folder string `json:"folder,omitempty"`
	// Chart makes the source one bundle with no files, named as the source is.
	// It is a JSON object in the shape of a fleet.yaml.
	Chart json.RawMessage `json:"chart,omitempty"`
	// From makes the source take the versions of another.
	From *Upstream `json:"from,omitempty"`

	// Paths are globs of the folders to scan. Empty means the root.
	Paths []string `json:"paths,omitempty"`
	// Bundles replaces Paths with an exact list.
	Bundles []Bundle `json:"bundles,omitempty"`
	// Images are resolved at each fetch, and are part of the revision.
	Images []Image `json:"images,omitempty"`
	// Targets select the clusters. Empty means the group "default".
	Targets []target.Target `json:"targets,omitempty"`
	// Manages lists the workspaces whose sources, groups and other settings the source holds.
	// It applies those to the hub, as an admin of just these workspaces, and sends them to no cluster.
	Manages []string `json:"manages,omitempty"`

	// These are imposed on every bundle.
	TargetNamespace     string        `json:"targetNamespace,omitempty"`
	ServiceAccount      string        `json:"serviceAccount,omitempty"`
	KeepResources       bool          `json:"keepResources,omitempty"`
	CorrectDrift        *CorrectDrift `json:"correctDrift,omitempty"`
	ForceSyncGeneration int64         `json:"forceSyncGeneration,omitempty"`
	// DeleteNamespace lets a release's Namespaces go with it.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// DeleteClaims lets a release's PersistentVolumeClaims go with it.
	DeleteClaims bool `json:"deleteClaims,omitempty"`
	// AllowEmpty lets an upgrade leave a release with no objects.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
	// Adopt takes over releases and objects that someone else installed.
	Adopt bool `json:"adopt,omitempty"`
	// HealthCheckExprs apply to every bundle that has no rule of its own for the same kind.
	HealthCheckExprs []assignment.HealthRule `json:"healthCheckExprs,omitempty"`

	// ClientSecretName names the credential for Repo's host, and HelmSecretName
	// the one for chart URLs that start with a match of HelmRepoURLRegex. Other
	// URLs get the credential that was set for their prefix.
	ClientSecretName string `json:"clientSecretName,omitempty"`
	HelmSecretName   string `json:"helmSecretName,omitempty"`
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`
	// WebhookSecret names the credential that authenticates webhooks.
	WebhookSecret string `json:"webhookSecret,omitempty"`
	// CABundle (PEM) and InsecureSkipTLSVerify apply to all of the source's fetches.
	CABundle              []byte `json:"caBundle,omitempty"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify,omitempty"`

	// Paused stops rollouts, catch-ups and drift correction.
	Paused bool `json:"paused,omitempty"`
	// Follow makes the hub poll the source and roll out what is new.
	Follow          bool              `json:"follow,omitempty"`
	PollingInterval duration.Duration `json:"pollingInterval,omitempty"`
	// DisablePolling leaves a following source to webhooks and `source sync`.
	DisablePolling bool `json:"disablePolling,omitempty"`

	Rollout Rollout `json:"rollout,omitzero"`
}

// Bundle names one bundle's folder and, optionally, its config file within it.
type Bundle struct {
	Base    string `json:"base,omitempty"`
	Options string `json:"options,omitempty"`
}

// CorrectDrift is Fleet's correctDrift block.
type CorrectDrift struct {
	Enabled         bool `json:"enabled,omitempty"`
	Force           bool `json:"force,omitempty"`
	KeepFailHistory bool `json:"keepFailHistory,omitempty"`
}

// ChartRef names a remote chart.
type ChartRef struct{ Repo, Chart, Version string }

// ChartRef returns the chart that Chart names.
func (s Spec) ChartRef() (ChartRef, error) {
	var config struct{ Helm ChartRef }
	if json.Unmarshal(s.Chart, &config) != nil {
		return ChartRef{}, errors.New("helm: repo, chart and version must be strings: put them in quotes")
	}
	return config.Helm, nil
}

// Interval returns how often the source is polled, if it is.
func (s Spec) Interval() time.Duration {
	return cmp.Or(s.PollingInterval.Std(), defaultPollingInterval)
}

// Ref returns what to fetch. Empty means the remote's default branch.
func (s Spec) Ref() string {
	if s.Revision != "" {
		return s.Revision
	}
	return s.Branch
}

// Keep returns what the source lets go with a release that it removes. Only a bundle
// speaks of CRDs, so the source leaves them to the bundle's last assignment.
func (s Spec) Keep() assignment.Keep {
	var chart struct {
		DeleteNamespace bool `json:"deleteNamespace"`
	}
	_ = json.Unmarshal(s.Chart, &chart) // With no chart, or a bad one, Namespaces are kept.
	return assignment.Keep{
		Resources: s.KeepResources, DeleteCRDs: true,
		DeleteNamespaces: s.DeleteNamespace || chart.DeleteNamespace, DeleteClaims: s.DeleteClaims,
	}
}
