// Package wire is the protocol between the hub and its agents: HTTPS routes
// for joining, checking in and fetching, and the activities that an agent runs.
//
// Agents and hubs of different versions meet here, so fields are only added.
package wire

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
)

// Every route but PathJoin and PathRenew takes the agent's credential as a bearer token.
// Errors are a link.Error.
const (
	// PathJoin takes a Join by POST and returns a Welcome.
	PathJoin = "/agent/v1/join"
	// PathRenew takes a Renewal by POST.
	PathRenew = "/agent/v1/renew"
	// PathCheckIn takes a CheckIn by POST and returns a Welcome.
	PathCheckIn = "/agent/v1/check-in"
	// PathBlobs, followed by a digest, returns by GET a set or content that is
	// assigned to the caller. Anything else is 404.
	PathBlobs = "/agent/v1/blobs/"
	// PathBatch takes a list of at most MaxBatch digests by POST, and returns Blobs.
	PathBatch = "/agent/v1/batch"
	// PathGateway upgrades to a WebSocket that carries the gRPC of a Temporal
	// activity worker. The hub sets namespace and task queue, whatever is sent.
	PathGateway = "/agent/v1/gateway"
)

// Blobs holds content by its digest. It leaves out what is not assigned to the caller, what
// is over MaxBatchedBytes, and what would take the whole over MaxBatchBytes.
type Blobs map[digest.Digest][]byte

// The limits of PathBatch.
const (
	MaxBatch        = 256
	MaxBatchedBytes = 32 << 10
	MaxBatchBytes   = 1 << 20
)

// BlobTimeout bounds one download at both ends. It allows for a large bundle on a slow link.
const BlobTimeout = 15 * time.Minute

// Join spends a join token, or uses an enrolment token. The agent makes its own credential and saves it
// first, so a join whose answer was lost can be sent again.
type Join struct {
	// Secret is JoinToken.Secret.
	Secret string `json:"secret"`
	// Credential comes from link.NewSecret.
	Credential string `json:"credential"`
	// ClusterUID is the UID of the kube-system namespace.
	ClusterUID string `json:"clusterUID"`
	// Name is the cluster's. An enrolment token needs it.
	Name string `json:"name,omitempty"`
	// Waiting means that this join was told to wait, and so must not make a new cluster.
	Waiting bool `json:"waiting,omitempty"`
	// Holds is the [Hash] of the credential that the agent has now, if any. It may be another hub's, so only its hash is sent.
	Holds digest.Digest `json:"holds,omitempty"`
}

// Hash is all that a hub keeps of a secret. Secrets are random and long, so no slower hash is needed.
func Hash(secret string) digest.Digest { return digest.Of([]byte("slipway/secret/1\n" + secret)) }

// MaxFormer is how many of its former credentials an agent keeps.
const MaxFormer = 12

// Renewal replaces a credential with one that the agent has made and saved. It
// may be sent again, and is whenever the hub does not know the credential: the
// agent may have died before it was sent, or the hub be restored from a backup.
type Renewal struct {
	Credential string `json:"credential"`
	// Former are the credentials before it, newest first. The hub must know one, or Credential itself.
	Former     []string `json:"former"`
	ClusterUID string   `json:"clusterUID"`
}

// Welcome tells an agent who it is and how to behave.
type Welcome struct {
	Workspace string `json:"workspace"`
	Cluster   string `json:"cluster"`
	Timing    Timing `json:"timing"`
	// Claim, in the answer to a Join, is the code under which it waits for
	// approval. The agent has not joined, and sends it again every Timing.CheckIn.
	Claim string `json:"claim,omitempty"`
	// CA is the link.Pin that the agent must trust from now on.
	CA digest.Digest `json:"ca,omitempty"`
	// Renew asks for a Renewal.
	Renew bool `json:"renew,omitempty"`
	// Resend asks for a CheckIn with its Report, which the hub does not hold.
	Resend bool `json:"resend,omitempty"`
	// Paused stops the agent's own writes (retries, drift correction, upgrades
	// for changed values) for all sources; PausedSources, for some.
	Paused        bool     `json:"paused,omitempty"`
	PausedSources []string `json:"pausedSources,omitempty"`
}

// CheckIn is sent every Timing.CheckIn, and soon after the report changes.
// An agent has at most one under way, and only while it holds its Lease.
type CheckIn struct {
	ClusterUID string `json:"clusterUID"`
	// Instance is random, and new each time the agent starts.
	Instance          string `json:"instance"`
	AgentVersion      string `json:"agentVersion"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// CA is the pin that the agent has saved.
	CA digest.Digest `json:"ca,omitempty"`
	// ReportDigest names the current report, however the agent likes.
	ReportDigest digest.Digest `json:"reportDigest"`
	// Report is left out when the hub has acknowledged this digest.
	Report *Report `json:"report,omitempty"`
}

// Timing derives the link's deadlines from one interval that the hub sets.
type Timing struct {
	CheckIn duration.Duration `json:"checkIn"`
}

// DefaultTiming is in force until a hub says otherwise.
var DefaultTiming = Timing{CheckIn: duration.Duration(10 * time.Second)}

// Offline is how long an agent may be silent before its cluster is offline. It
// also bounds the wait for an activity's start and for its next heartbeat.
func (t Timing) Offline() time.Duration { return 3 * t.CheckIn.Std() }
