package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// ClusterState says whether the hub hears from a cluster.
type ClusterState string

// The states of a cluster.
const (
	ClusterNotJoined ClusterState = "NotJoined"
	ClusterOnline    ClusterState = "Online"
	ClusterOffline   ClusterState = "Offline"
)

// Cluster is a cluster as the hub knows it.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	State  ClusterState      `json:"state"`
	Paused bool              `json:"paused,omitempty"`
	// Leaving means that it is removed once its releases are uninstalled.
	Leaving           bool      `json:"leaving,omitempty"`
	LastSeen          time.Time `json:"lastSeen,omitzero"`
	AgentVersion      string    `json:"agentVersion,omitempty"`
	KubernetesVersion string    `json:"kubernetesVersion,omitempty"`
	// EnrolledWith names the enrolment token that it joined with, if any.
	EnrolledWith string `json:"enrolledWith,omitempty"`
	// Claims are those that wait for approval.
	Claims []Claim `json:"claims,omitempty"`
}

// ClusterDetail is all that may be shown of one cluster.
type ClusterDetail struct {
	Cluster
	Annotations map[string]string `json:"annotations,omitempty"`
	// ValueKeys are the top keys of its template values. The values are for an admin's export.
	ValueKeys []string `json:"valueKeys,omitempty"`
	Groups    []string `json:"groups,omitempty"`
	// Schedules are those that match it. Closed means that none of them is open.
	Schedules []string        `json:"schedules,omitempty"`
	Closed    bool            `json:"closed,omitempty"`
	Sources   []ClusterSource `json:"sources"`
}

// ClusterSource is a source that has releases on a cluster.
type ClusterSource struct {
	Name string `json:"name"`
	// Wave is empty if the source declares none.
	Wave     string `json:"wave,omitempty"`
	Releases int    `json:"releases"`
}

// PauseSome pauses or resumes the cluster that the path names, or else those that Selector matches.
type PauseSome struct {
	Pause
	Selector string `json:"selector,omitempty"`
}

// PausedClusters is the answer to a PauseSome.
type PausedClusters struct {
	Pause
	Clusters []string `json:"clusters"`
}

// Claim is a machine that asks, with an enrolment token, to be a cluster that the hub has already.
type Claim struct {
	Cluster string `json:"cluster"`
	// Code is also in the log of that machine's agent, and no other machine can choose it.
	Code string `json:"code"`
	// UID is that of its kube-system namespace, by its own word.
	UID string `json:"uid"`
	// EnrolledWith names the enrolment token.
	EnrolledWith string `json:"enrolledWith"`
	// Address is where the claim came from, which may be a proxy.
	Address string    `json:"address"`
	Since   time.Time `json:"since"`
}

// Admit approves the claims to the clusters that exactly one of Clusters, Selector and All chooses.
type Admit struct {
	// Clusters are approved all or none.
	Clusters []string `json:"clusters,omitempty"`
	Selector string   `json:"selector,omitempty"`
	All      bool     `json:"all,omitempty"`
	// Claim is the code of the claim to approve, for a single cluster. It is
	// needed where there are several, or the cluster has had an agent before.
	Claim string `json:"claim,omitempty"`
}

// Admitted says which claims were approved, and which wait for an approval by their code.
type Admitted struct {
	Approved []Claim `json:"approved"`
	Held     []Claim `json:"held"`
}

// Deny turns down the claim with a code, or else all the claims to a cluster.
type Deny struct {
	Claim string `json:"claim,omitempty"`
}

// NewCluster adds a cluster.
type NewCluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// TTL is how long the join token lasts. Zero means a day.
	TTL duration.Duration `json:"ttl,omitempty"`
}

// NewJoinToken asks for another token, which voids the last one.
type NewJoinToken struct {
	// Replace revokes the present agent, and lets a different cluster take the name.
	Replace bool              `json:"replace,omitempty"`
	TTL     duration.Duration `json:"ttl,omitempty"`
}

// JoinToken is shown once: the hub keeps only a hash.
type JoinToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// Relabel changes the labels of the cluster that the path names, or else of those that Selector matches.
type Relabel struct {
	Selector string            `json:"selector,omitempty"`
	Set      map[string]string `json:"set,omitempty"`
	Unset    []string          `json:"unset,omitempty"`
	// Confirm repeats the Removals of an earlier answer. Nothing changes while
	// the new labels would remove a release that is not in it.
	Confirm []ReleaseRef `json:"confirm,omitempty"`
	// DryRun only asks what the labels would change.
	DryRun bool `json:"dryRun,omitempty"`
}

// Relabelled says which releases the new labels change, and whether they were set.
type Relabelled struct {
	Done bool `json:"done"`
	// Labels are those of a cluster that was named. Clusters are those that a selector has matched.
	Labels   map[string]string `json:"labels,omitempty"`
	Clusters []string          `json:"clusters,omitempty"`
	Removals []ReleaseRef      `json:"removals,omitempty"`
	Upgrades []ReleaseRef      `json:"upgrades,omitempty"`
	Installs []ReleaseRef      `json:"installs,omitempty"`
	// Rollouts take the new labels to the sources that read them.
	Rollouts []StartedRollout `json:"rollouts,omitempty"`
}

// ReleaseRef names a release.
type ReleaseRef struct {
	// Cluster is empty where the request has named it.
	Cluster string             `json:"cluster,omitempty"`
	Source  string             `json:"source"`
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
}

// ClusterRemoved is the answer to removing a cluster.
type ClusterRemoved struct {
	// Leaving means that the cluster stays listed until Releases are uninstalled.
	// Otherwise it is gone, and they keep running.
	Leaving  bool         `json:"leaving,omitempty"`
	Releases []ReleaseRef `json:"releases,omitempty"`
}

// Status is what runs where, against what should.
type Status struct {
	Sources  []Source        `json:"sources"`
	Clusters []ClusterStatus `json:"clusters"`
}

// ClusterStatus is a cluster and its releases, ordered by source and bundle.
// Those of a cluster that is not online are Pending, with the reason Offline.
type ClusterStatus struct {
	Cluster
	Releases []ReleaseStatus `json:"releases"`
	// Like is set only if alike was asked for, and stands in place of Releases. It names an earlier cluster whose
	// releases are the same as this one's, apart from their names, digests, Helm revisions and times.
	Like string `json:"like,omitempty"`
}

// ReleaseStatus is the state of one bundle on one cluster. Its text comes from
// charts and clusters: strip control characters before showing it. Unless one
// cluster was asked for, it has no Objects or Diff, and only the first of its Warnings.
type ReleaseStatus struct {
	Source string `json:"source"`
	// Commit is that of the assignment which really runs. It is empty if none does yet.
	Commit string `json:"commit,omitempty"`
	// Version is as in Running.
	Version int `json:"version,omitempty"`
	// HeldBy is the number of the undo that keeps the release from the source's newer version, if one does.
	HeldBy int `json:"heldBy,omitempty"`
	// PinnedBy is the number of the pin or the rollback that holds the release, if one does.
	PinnedBy int `json:"pinnedBy,omitempty"`
	wire.ReleaseStatus
}

// Running returns the version that the release runs.
func (r ReleaseStatus) Running() Running {
	return Running{Version: r.Version, Commit: r.Commit, HeldBy: r.HeldBy, PinnedBy: r.PinnedBy}
}
