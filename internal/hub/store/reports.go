package store

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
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
}

const summaryColumns = "workspace, generation, set_digest, ready, held, troubled"

func summaryFields(_ *Queries, r *Report) []any {
	s := &r.Summary
	return []any{&r.ClusterID, &r.Source.Name, &r.Source.Workspace, &s.Generation, &s.Set, &s.Ready, &s.Held, &s.Troubled}
}

func troubleFields(q *Queries, r *Report) []any {
	return append(summaryFields(q, r), q.document(&r.Trouble, cellOf("reports.trouble", &r.ClusterID, &r.Source.Name)))
}

var (
	summaries = table[Report]{name: "reports", key: "cluster_id, source", rest: summaryColumns, fields: summaryFields}
	troubles  = table[Report]{name: "reports", key: "cluster_id, source", rest: summaryColumns + ", trouble", fields: troubleFields}
	reports   = table[Report]{
		name: "reports", key: "cluster_id, source", rest: summaryColumns + ", trouble, body",
		fields: func(q *Queries, r *Report) []any {
			return append(troubleFields(q, r), q.document(&r.Body, cellOf("reports.body", &r.ClusterID, &r.Source.Name)))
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

// ReportsOf returns a cluster's reports.
func (q *Queries) ReportsOf(ctx context.Context, clusterID string) ([]Report, error) {
	return reports.list(ctx, q, `WHERE cluster_id = $1`, clusterID)
}

// ReportsIn returns all of a workspace's reports.
func (q *Queries) ReportsIn(ctx context.Context, workspace string) ([]Report, error) {
	return reports.list(ctx, q, `WHERE workspace = $1`, workspace)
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
	before, err := troubles.list(ctx, &tx.Queries, `WHERE cluster_id = $1`, c.ID)
	if err != nil {
		return err
	}
	for _, b := range before {
		if slices.ContainsFunc(report.Sources, func(body wire.SourceReport) bool { return body.Source == b.Source.Name }) {
			continue
		}
		if err := tx.exec(ctx, `DELETE FROM reports WHERE cluster_id = $1 AND source = $2`, c.ID, b.Source.Name); err != nil {
			return err
		}
	}
	for _, body := range report.Sources {
		r := Report{ClusterID: c.ID, Source: rollout.SourceID{Workspace: c.Workspace, Name: body.Source}, Body: body}
		r.Summary, r.Trouble = rollout.Summarize(body)
		if i := slices.IndexFunc(before, func(b Report) bool { return b.Source == r.Source }); i >= 0 && len(r.Trouble) == 0 {
			r.Trouble, r.Summary.Troubled = before[i].Trouble, before[i].Summary.Troubled
		}
		if err := reports.put(ctx, tx, r); err != nil {
			return err
		}
	}
	return tx.noteIncidents(ctx, c, report)
}
