package store

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const standingColumns = "workspace, generation, set_digest, empty, retiring, " +
	"at_revision, at_inputs, pin_changes, wave, given, urgent, declined, attempts, retry_at, " +
	"before_revision, before_inputs, before_wave"

func standingFields(_ *Queries, a *rollout.Assigned) []any {
	s := &a.Standing
	return []any{
		&a.ClusterID, &a.Source.Name, &a.Source.Workspace, &s.Generation, &s.Set, &s.Empty, &s.Retiring,
		&s.At.Revision, &s.At.Inputs, &s.PinChanges, &s.Wave, &s.Given, &s.Urgent, &s.Declined, &s.Attempts, millis{&s.RetryAt},
		&s.Before.Revision, &s.Before.Inputs, &s.BeforeWave,
	}
}

var (
	standings = table[rollout.Assigned]{name: "records", key: "cluster_id, source", rest: standingColumns, fields: standingFields}
	records   = table[rollout.Assigned]{
		name: "records", key: "cluster_id, source", rest: standingColumns + ", body",
		fields: func(q *Queries, a *rollout.Assigned) []any {
			return append(standingFields(q, a), q.document(&a.Record, cellOf("records.body", &a.ClusterID, &a.Source.Name)))
		},
	}
	// recordsToWrite also has the columns that only Glances reads.
	recordsToWrite = table[rollout.Assigned]{
		name: records.name, key: records.key, rest: records.rest + ", " + likenessColumns,
		fields: func(q *Queries, a *rollout.Assigned) []any {
			likeness := status.OfRecord(a.Record)
			return append(records.fields(q, a), likeness.Assignments, likeness.Looks)
		},
	}
)

// Assigned returns a cluster's record for a source, which may be Unassigned.
func (q *Queries) Assigned(ctx context.Context, clusterID string, src rollout.SourceID) (rollout.Assigned, error) {
	return q.assigned(ctx, clusterID, src, "")
}

// Assigned also keeps the cluster's check-ins from changing the record until the transaction ends.
func (tx *Tx) Assigned(ctx context.Context, clusterID string, src rollout.SourceID) (rollout.Assigned, error) {
	return tx.assigned(ctx, clusterID, src, tx.dialect.forUpdate)
}

// AssignedOf is Assigned for many clusters, by their IDs.
func (q *Queries) AssignedOf(ctx context.Context, clusterIDs []string, src rollout.SourceID) (map[string]rollout.Assigned, error) {
	return q.assignedOf(ctx, clusterIDs, src, "")
}

// AssignedOf also keeps the clusters' check-ins from changing the records until the transaction ends.
func (tx *Tx) AssignedOf(ctx context.Context, clusterIDs []string, src rollout.SourceID) (map[string]rollout.Assigned, error) {
	return tx.assignedOf(ctx, clusterIDs, src, tx.dialect.forUpdate)
}

func (q *Queries) assignedOf(ctx context.Context, clusterIDs []string, src rollout.SourceID, lock string) (map[string]rollout.Assigned, error) {
	found, err := records.listIn(ctx, q, `WHERE source = $1 AND cluster_id IN`, lock, clusterIDs, src.Name)
	byCluster := make(map[string]rollout.Assigned, len(clusterIDs))
	for _, id := range clusterIDs {
		byCluster[id] = rollout.Unassigned(id, src)
	}
	for _, a := range found {
		byCluster[a.ClusterID] = a
	}
	return byCluster, err
}

func (q *Queries) assigned(ctx context.Context, clusterID string, src rollout.SourceID, lock string) (rollout.Assigned, error) {
	a, err := records.get(ctx, q, `WHERE cluster_id = $1 AND source = $2`+lock, clusterID, src.Name)
	if errors.Is(err, ErrNotFound) {
		return rollout.Unassigned(clusterID, src), nil
	}
	return a, err
}

// AssignedTo returns a cluster's records, by source.
func (q *Queries) AssignedTo(ctx context.Context, clusterID string) ([]rollout.Assigned, error) {
	all, err := records.list(ctx, q, `WHERE cluster_id = $1`, clusterID)
	return sortedBy(all, func(a rollout.Assigned) string { return a.Source.Name }), err
}

// Standings returns the standing of each cluster that has a record for the
// source, by cluster ID. It decrypts nothing, so it is cheap to call often.
func (q *Queries) Standings(ctx context.Context, src rollout.SourceID) (map[string]rollout.Standing, error) {
	rows, err := standings.list(ctx, q, `WHERE workspace = $1 AND source = $2`, src.Workspace, src.Name)
	byCluster := make(map[string]rollout.Standing, len(rows))
	for _, row := range rows {
		byCluster[row.ClusterID] = row.Standing
	}
	return byCluster, err
}

// PutAssigned writes records of one source, and lets each cluster read its set and content
// and no other of the source. The standing's summary of the record is filled in.
func (tx *Tx) PutAssigned(ctx context.Context, all ...rollout.Assigned) error {
	if len(all) == 0 {
		return nil
	}
	all, blobs := slices.Clone(all), map[string][]digest.Digest{}
	for i, a := range all {
		tx.require(sourceScope(a.Source))
		s, r := &all[i].Standing, a.Record
		s.Generation, s.Set, s.Empty, s.Retiring = r.Generation, r.Set, r.Empty(), len(r.Retiring) > 0
		blobs[a.ClusterID] = r.Blobs()
	}
	if err := recordsToWrite.put(ctx, tx, all...); err != nil {
		return err
	}
	return tx.grant(ctx, "source/"+all[0].Source.Name, blobs)
}

// ClearBackoff makes a cluster's failed deliveries due again.
func (tx *Tx) ClearBackoff(ctx context.Context, clusterID string) error {
	return tx.exec(ctx, `UPDATE records SET attempts = 0, retry_at = 0 WHERE cluster_id = $1 AND attempts > 0`, clusterID)
}

// Set returns the set that a record names.
func (q *Queries) Set(ctx context.Context, workspace string, d digest.Digest) (assignment.Set, error) {
	if d == "" {
		return assignment.Set{}, nil
	}
	data, err := q.Blob(ctx, workspace, d)
	if err != nil {
		return assignment.Set{}, err
	}
	return assignment.DecodeSet(data, d)
}

// ApprovedRemovals returns the releases that a catch-up may remove from a cluster without asking again.
func (q *Queries) ApprovedRemovals(ctx context.Context, clusterID, source string) ([]assignment.Release, error) {
	return collect(ctx, q, func(r *assignment.Release) []any { return []any{&r.Namespace, &r.Name} },
		`SELECT namespace, name FROM approved_removals WHERE cluster_id = $1 AND source = $2`, clusterID, source)
}

// WithApprovedRemovals returns those of some clusters that have any ApprovedRemovals for a source.
func (q *Queries) WithApprovedRemovals(ctx context.Context, clusterIDs []string, source string) ([]string, error) {
	return collectIn(ctx, q, column[string], `SELECT DISTINCT cluster_id FROM approved_removals WHERE source = $1 AND cluster_id IN`, "", clusterIDs, source)
}

// ApproveRemovals replaces a cluster's ApprovedRemovals for a source.
func (tx *Tx) ApproveRemovals(ctx context.Context, clusterID, source string, releases []assignment.Release) error {
	if err := tx.exec(ctx, `DELETE FROM approved_removals WHERE cluster_id = $1 AND source = $2`, clusterID, source); err != nil {
		return err
	}
	for _, r := range releases {
		// The cluster may have been removed since the plan was made.
		err := tx.exec(ctx, `INSERT INTO approved_removals (cluster_id, source, namespace, name)
			SELECT id, $2, $3, $4 FROM clusters WHERE id = $1`, clusterID, source, r.Namespace, r.Name)
		if err != nil {
			return err
		}
	}
	return nil
}
