package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Report is what a cluster last said of a source.
type Report struct {
	ClusterID string
	Source    rollout.SourceID
	Summary   rollout.Reported
	Body      wire.SourceReport
	// Trouble is the releases that were failed, or unhealthy and not recovering, when Summary.Troubled was last set.
	// A soak must see them even if they have recovered since.
	Trouble []wire.ReleaseStatus

	// digest is that of Body.
	digest digest.Digest
}

const summaryColumns = "workspace, generation, set_digest, ready, held, troubled"

func summaryFields(_ *Queries, r *Report) []any {
	s := &r.Summary
	return []any{&r.ClusterID, &r.Source.Name, &r.Source.Workspace, &s.Generation, &s.Set, &s.Ready, &s.Held, &s.Troubled}
}

var (
	summaries = table[Report]{name: "reports", key: "cluster_id, source", rest: summaryColumns, fields: summaryFields}
	reports   = table[Report]{
		name: "reports", key: "cluster_id, source", rest: summaryColumns + ", trouble, body, body_digest",
		fields: func(q *Queries, r *Report) []any {
			return append(summaryFields(q, r), q.document(&r.Trouble, cellOf("reports.trouble", &r.ClusterID, &r.Source.Name)),
				q.document(&r.Body, cellOf("reports.body", &r.ClusterID, &r.Source.Name)), &r.digest)
		},
	}
	// reportsToWrite also has the columns that only Glances reads.
	reportsToWrite = table[Report]{
		name: reports.name, key: reports.key, rest: reports.rest + ", " + likenessColumns,
		fields: func(q *Queries, r *Report) []any {
			likeness := status.OfReport(r.Body)
			return append(reports.fields(q, r), likeness.Assignments, likeness.Looks)
		},
	}
)

// Report returns a cluster's report of a source, which is zero if it has made none.
func (q *Queries) Report(ctx context.Context, clusterID, source string) (Report, error) {
	r, err := reports.get(ctx, q, `WHERE cluster_id = $1 AND source = $2`, clusterID, source)
	if errors.Is(err, ErrNotFound) {
		return Report{}, nil
	}
	return r, err
}

// ReportsFrom is Report for many clusters, by their IDs.
func (q *Queries) ReportsFrom(ctx context.Context, clusterIDs []string, source string) (map[string]Report, error) {
	found, err := reports.listIn(ctx, q, `WHERE source = $1 AND cluster_id IN`, "", clusterIDs, source)
	byCluster := make(map[string]Report, len(found))
	for _, r := range found {
		byCluster[r.ClusterID] = r
	}
	return byCluster, err
}

// Reported returns the summary of each cluster's report of a source, by cluster ID.
func (q *Queries) Reported(ctx context.Context, src rollout.SourceID) (map[string]rollout.Reported, error) {
	rows, err := summaries.list(ctx, q, `WHERE workspace = $1 AND source = $2`, src.Workspace, src.Name)
	byCluster := make(map[string]rollout.Reported, len(rows))
	for _, row := range rows {
		byCluster[row.ClusterID] = row.Summary
	}
	return byCluster, err
}

// PutReport replaces all that a cluster has reported, and brings its incidents up to date.
func (tx *Tx) PutReport(ctx context.Context, c Cluster, report wire.Report) error {
	tx.require(clusterScope(c.ID))
	stored, err := collect(ctx, &tx.Queries, func(r *Report) []any { return []any{&r.Source.Name, &r.digest} },
		`SELECT source, body_digest FROM reports WHERE cluster_id = $1`, c.ID)
	if err != nil {
		return err
	}
	before := map[string]digest.Digest{}
	for _, r := range stored {
		before[r.Source.Name] = r.digest
	}
	for _, body := range report.Sources {
		if err := tx.putSourceReport(ctx, c, body, before[body.Source]); err != nil {
			return err
		}
		delete(before, body.Source)
	}
	for source := range before {
		if err := tx.exec(ctx, `DELETE FROM reports WHERE cluster_id = $1 AND source = $2`, c.ID, source); err != nil {
			return err
		}
	}
	return tx.noteIncidents(ctx, c, report)
}

func (tx *Tx) putSourceReport(ctx context.Context, c Cluster, body wire.SourceReport, before digest.Digest) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode the report of %s: %w", c.Name, err)
	}
	r := Report{ClusterID: c.ID, Source: rollout.SourceID{Workspace: c.Workspace, Name: body.Source}, Body: body, digest: digest.Of(encoded)}
	switch r.Summary, r.Trouble = rollout.Summarize(body); {
	case len(r.Trouble) > 0:
		return reportsToWrite.put(ctx, tx, r)
	case r.digest == before:
		return nil
	default:
		// Earlier trouble stays until a soak forgets it.
		return reportsToWrite.merge(ctx, tx, "generation, set_digest, ready, held, body, body_digest, "+likenessColumns, r)
	}
}
