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
	// Repo is a Git URL: HTTPS, HTTP, SSH or `git://`. Git LFS and SHA-256 repositories are not supported.
	Repo string `json:"repo,omitempty"`
	// Branch is the branch to fetch. The default is the remote's default branch.
	Branch string `json:"branch,omitempty"`
	// Revision is a branch, tag or commit to fetch. It outranks Branch.
	Revision string `json:"revision,omitempty"`
	// Upload names a folder that the CLI uploaded.
	Upload digest.Digest `json:"upload,omitempty"`
	// Folder says which folder that was, so that another of the same name is not taken for it.
	Folder string `json:"folder,omitempty"`
	// Chart takes the place of Repo. It is one bundle, named as the source is, and written as a `fleet.yaml` that names a
	// remote chart.
	Chart json.RawMessage `json:"chart,omitempty"`
	// From takes the place of Repo. It names another source, whose versions are promoted to this one.
	From *Upstream `json:"from,omitempty"`

	// Paths are globs of the folders to scan for bundles. The default is the root.
	Paths []string `json:"paths,omitempty"`
	// Bundles takes the place of Paths. It is an exact list of `{base, options}`: a folder, and its config file.
	Bundles []Bundle `json:"bundles,omitempty"`
	// Images are container images that each fetch resolves, and that roll out with the bundles.
	Images []Image `json:"images,omitempty"`
	// Targets select the clusters that match any entry. `clusterSelector: {}` matches all. The default is the group
	// `default`.
	Targets []target.Target `json:"targets,omitempty"`
	// Manages lists the workspaces whose sources, groups and other settings the source holds. It applies those to the
	// hub, as an admin of just these workspaces, and sends them to no cluster.
	Manages []string `json:"manages,omitempty"`

	// TargetNamespace is the namespace that is forced on every bundle.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// ServiceAccount is the account, in the agent's namespace, that every bundle deploys as.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// KeepResources leaves the objects of a removed release running.
	KeepResources bool `json:"keepResources,omitempty"`
	// CorrectDrift is `{enabled, force}`. It has the agent repair drift, which by default is only reported.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`
	// ForceSyncGeneration upgrades every release when it changes.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// DeleteNamespace lets a release's Namespaces go with it. Deploy the setting before the change that removes them.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// DeleteClaims lets a release's PersistentVolumeClaims go with it. Deploy the setting before the change that removes
	// them.
	DeleteClaims bool `json:"deleteClaims,omitempty"`
	// AllowEmpty lets an upgrade leave a release with no objects.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
	// Adopt takes over releases and objects that someone else installed. Fleet's releases do not need it.
	Adopt bool `json:"adopt,omitempty"`
	// HealthCheckExprs are health rules for every bundle that has no rule of its own for the same kind.
	HealthCheckExprs []assignment.HealthRule `json:"healthCheckExprs,omitempty"`

	// ClientSecretName names the credential for the host of Repo.
	ClientSecretName string `json:"clientSecretName,omitempty"`
	// HelmSecretName names the credential for the chart and image URLs that HelmRepoURLRegex matches.
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// HelmRepoURLRegex is a pattern for the start of the URLs that get the credential of HelmSecretName.
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`
	// WebhookSecret names the credential that authenticates webhooks.
	WebhookSecret string `json:"webhookSecret,omitempty"`
	// CABundle holds more CAs for all of the source's fetches, as PEM in base64.
	CABundle []byte `json:"caBundle,omitempty"`
	// InsecureSkipTLSVerify turns off the check of certificates for all of the source's fetches.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`

	// Paused stops rollouts, catch-ups and drift correction.
	Paused bool `json:"paused,omitempty"`
	// Follow makes the hub poll the source and roll out new commits and images. In a file it defaults to true, unless
	// From is set.
	Follow bool `json:"follow,omitempty"`
	// PollingInterval is the time between polls. The default is 15s for Git and charts, and 1m for images.
	PollingInterval duration.Duration `json:"pollingInterval,omitempty"`
	// DisablePolling leaves a source that follows to webhooks and `slipway source sync`.
	DisablePolling bool `json:"disablePolling,omitempty"`

	// Rollout holds the waves, gates, windows and limits. By default all clusters are deployed to at once.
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
