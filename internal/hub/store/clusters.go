package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Cluster is a cluster, and its agent as last heard.
type Cluster struct {
	// ID is random, so that nothing of a removed cluster passes to a new one of its name.
	ID        string `json:"-"`
	Workspace string `json:"-"`
	Name      string `json:"-"`
	// JoinHash is that of the unspent join token, and CredentialHash that of the agent's credential.
	JoinHash       digest.Digest `json:"-"`
	CredentialHash digest.Digest `json:"-"`
	LastSeen       time.Time     `json:"-"`

	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Values      json.RawMessage   `json:"values,omitempty"`
	// AppliedLabels are the keys that the last file held. The next one replaces those, and no others.
	AppliedLabels []string `json:"appliedLabels,omitempty"`
	// LabelsStamp is that of the last change to its labels, annotations or groups, and ValuesStamp to its values.
	LabelsStamp rollout.Stamp `json:"labelsStamp,omitempty"`
	ValuesStamp rollout.Stamp `json:"valuesStamp,omitempty"`

	Paused bool `json:"paused,omitempty"`
	// PausedByHand means that a command paused it, so no file resumes it.
	PausedByHand bool `json:"pausedByHand,omitempty"`
	// Leaving means that it is deleted once its releases are uninstalled.
	Leaving bool `json:"leaving,omitempty"`
	// ChangedBy names the token that last changed the fields above.
	ChangedBy string `json:"changedBy,omitempty"`

	// UID is that of the kube-system namespace, and Bound the time of the first join, which bound it.
	UID         string    `json:"uid,omitempty"`
	Bound       time.Time `json:"bound,omitzero"`
	JoinIssued  time.Time `json:"joinIssued,omitzero"`
	JoinExpires time.Time `json:"joinExpires,omitzero"`
	// EnrolledWith names the enrolment token that it joined with, if any.
	EnrolledWith string `json:"enrolledWith,omitempty"`
	// CredentialIssued is when the credential was made or last renewed. It outlives a revocation.
	CredentialIssued time.Time `json:"credentialIssued,omitzero"`
	// SessionHash is that of the link.SessionHeader of the agent that last renewed the credential.
	SessionHash digest.Digest `json:"sessionHash,omitempty"`
	// Claims wait for approval. Denied holds the credentials' hashes of the last few that were turned down.
	Claims []Claim         `json:"claims,omitempty"`
	Denied []digest.Digest `json:"denied,omitempty"`
	Agent  Agent           `json:"agent,omitzero"`
}

// Joined reports whether an agent holds a credential for the cluster.
func (c *Cluster) Joined() bool { return c.CredentialHash != "" }

// Admit gives the cluster to one agent, and closes every other way to it.
func (c *Cluster) Admit(uid string, credentialHash digest.Digest, now time.Time) {
	if c.UID != uid {
		c.Bound = now
	}
	c.UID, c.CredentialHash, c.CredentialIssued = uid, credentialHash, now
	c.JoinHash, c.SessionHash, c.Claims, c.Denied = "", "", nil, nil
}

// Agent is what an agent's last check-in said, apart from its report.
type Agent struct {
	Instance          string        `json:"instance"`
	Version           string        `json:"version"`
	KubernetesVersion string        `json:"kubernetesVersion"`
	ReportDigest      digest.Digest `json:"reportDigest"`
	CA                digest.Digest `json:"ca,omitempty"`
}

const presenceColumns = "workspace, name, join_hash, credential_hash, last_seen"

func presenceFields(_ *Queries, c *Cluster) []any {
	return []any{&c.ID, &c.Workspace, &c.Name, &c.JoinHash, &c.CredentialHash, millis{&c.LastSeen}}
}

var (
	presences = table[Cluster]{name: "clusters", key: "id", rest: presenceColumns, fields: presenceFields}
	clusters  = table[Cluster]{
		name: "clusters", key: "id", rest: presenceColumns + ", body",
		fields: func(q *Queries, c *Cluster) []any {
			return append(presenceFields(q, c), q.document(c, cellOf("clusters.body", &c.ID)))
		},
	}
)

// Presences returns a workspace's clusters with only their names, hashes and LastSeen. It decrypts nothing.
func (q *Queries) Presences(ctx context.Context, workspace string) ([]Cluster, error) {
	return presences.list(ctx, q, `WHERE workspace = $1`, workspace)
}

// Clusters returns a workspace's clusters in name order.
func (q *Queries) Clusters(ctx context.Context, workspace string) ([]Cluster, error) {
	all, err := clusters.list(ctx, q, `WHERE workspace = $1`, workspace)
	return sortedBy(all, func(c Cluster) string { return c.Name }), err
}

// Cluster returns a cluster by name.
func (q *Queries) Cluster(ctx context.Context, workspace, name string) (Cluster, error) {
	return clusters.get(ctx, q, `WHERE workspace = $1 AND name = $2`, workspace, name)
}

// ClusterByID returns a cluster by its ID.
func (q *Queries) ClusterByID(ctx context.Context, id string) (Cluster, error) {
	return clusters.get(ctx, q, `WHERE id = $1`, id)
}

// ClusterByCredential returns the cluster whose agent holds this credential.
func (q *Queries) ClusterByCredential(ctx context.Context, secret string) (Cluster, error) {
	return q.ClusterByCredentialHash(ctx, wire.Hash(secret))
}

// ClusterByCredentialHash is ClusterByCredential, given the credential's hash.
func (q *Queries) ClusterByCredentialHash(ctx context.Context, hash digest.Digest) (Cluster, error) {
	return clusters.get(ctx, q, `WHERE credential_hash = $1`, hash)
}

// ClusterByJoinSecret returns the cluster that an unspent join token is for.
func (q *Queries) ClusterByJoinSecret(ctx context.Context, secret string) (Cluster, error) {
	return clusters.get(ctx, q, `WHERE join_hash = $1`, wire.Hash(secret))
}

// CountClusters returns how many clusters a workspace has.
func (q *Queries) CountClusters(ctx context.Context, workspace string) (int, error) {
	return first(collect(ctx, q, column[int], `SELECT COUNT(*) FROM clusters WHERE workspace = $1`, workspace))
}

// CountLastSeen returns how many clusters of all workspaces last checked in between two times.
func (q *Queries) CountLastSeen(ctx context.Context, from, until time.Time) (int, error) {
	return first(collect(ctx, q, column[int], `SELECT COUNT(*) FROM clusters WHERE last_seen >= $1 AND last_seen < $2`, from.UnixMilli(), until.UnixMilli()))
}

// CredentialHashes returns the hash of every agent's credential.
func (q *Queries) CredentialHashes(ctx context.Context) ([]digest.Digest, error) {
	return collect(ctx, q, column[digest.Digest], `SELECT credential_hash FROM clusters WHERE credential_hash <> ''`)
}

// Workspaces returns the workspaces that have a cluster or a source.
func (q *Queries) Workspaces(ctx context.Context) ([]string, error) {
	return collect(ctx, q, column[string], `SELECT workspace FROM clusters UNION SELECT workspace FROM sources`)
}

// PutCluster creates or replaces a cluster.
func (tx *Tx) PutCluster(ctx context.Context, c Cluster) error {
	tx.require(wholeStore)
	return clusters.put(ctx, tx, c)
}

// DeleteCluster deletes a cluster with its records, reports and grants.
func (tx *Tx) DeleteCluster(ctx context.Context, id string) error {
	return tx.exec(ctx, `DELETE FROM clusters WHERE id = $1`, id)
}

// NoteCheckIn writes a cluster's Agent and LastSeen. Unlike PutCluster, it waits for no source that is giving the cluster a record.
func (tx *Tx) NoteCheckIn(ctx context.Context, c Cluster) error {
	tx.require(clusterScope(c.ID))
	return clusters.merge(ctx, tx, "last_seen, body", c)
}

// See notes when agents have checked in, by the hashes of their credentials.
func (s *Store) See(ctx context.Context, seen map[digest.Digest]time.Time) error {
	var rows [][]any
	for credentialHash, at := range seen {
		rows = append(rows, []any{credentialHash, at.UnixMilli()})
	}
	return s.update(ctx, presence, func(tx *Tx) error {
		return tx.execMany(ctx, many{
			before: `WITH seen (hash, at) AS (VALUES `, each: `(CAST(? AS TEXT), CAST(? AS BIGINT))`, between: `, `,
			after: `) UPDATE clusters SET last_seen = seen.at FROM seen WHERE credential_hash = seen.hash AND last_seen < seen.at`,
		}, rows)
	})
}

// Target returns the cluster as targeting and templates see it, given its workspace's groups.
func (c Cluster) Target(groups []target.Group) target.Cluster {
	return target.Cluster{
		Workspace: c.Workspace, Name: c.Name, Labels: c.Labels, Annotations: c.Annotations, Values: c.Values,
		Groups: target.GroupsOf(c.Labels, groups),
	}
}
