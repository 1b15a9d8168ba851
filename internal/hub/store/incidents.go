package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/incident"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// incidents are in the clear, and a healthy fleet has none.
var incidents = table[incident.Incident]{
	name: "incidents", key: "cluster_id, source, bundle, kind", rest: "reason, since, unsure, of_rollout",
	fields: func(_ *Queries, in *incident.Incident) []any {
		return []any{&in.ClusterID, &in.Source, &in.Bundle, &in.Kind, &in.Reason, millis{&in.Since}, &in.Unsure, &in.OfRollout}
	},
}

// Incidents returns a workspace's releases that have drifted or failed.
func (q *Queries) Incidents(ctx context.Context, workspace string) ([]incident.Incident, error) {
	return incidents.list(ctx, q, `WHERE EXISTS (SELECT 1 FROM clusters WHERE id = cluster_id AND workspace = $1)`, workspace)
}

// noteIncidents writes only what a report changes.
func (tx *Tx) noteIncidents(ctx context.Context, c Cluster, report wire.Report) error {
	before, err := incidents.list(ctx, &tx.Queries, `WHERE cluster_id = $1`+tx.dialect.forUpdate, c.ID)
	if err != nil {
		return err
	}
	after := incident.Reported(c.ID, report, before, time.Now())
	for _, old := range before {
		switch next, lasts := after[old.Key]; {
		case next == old:
			delete(after, old.Key)
		case !lasts:
			err := tx.exec(ctx, `DELETE FROM incidents WHERE cluster_id = $1 AND source = $2 AND bundle = $3 AND kind = $4`, c.ID, old.Source, old.Bundle, old.Kind)
			if err != nil {
				return err
			}
		}
	}
	for _, next := range after {
		if err := incidents.put(ctx, tx, next); err != nil {
			return err
		}
	}
	return nil
}

// attributeFailures marks the incidents that a rollout has counted against a member.
func (tx *Tx) attributeFailures(ctx context.Context, m rollout.Member) error {
	for _, cause := range m.Causes {
		err := tx.exec(ctx, `UPDATE incidents SET of_rollout = TRUE WHERE cluster_id = $1 AND source = $2 AND bundle = $3 AND kind = $4`,
			m.ClusterID, m.ID.Rollout.Name, cause.Bundle, notify.ReleaseFailed)
		if err != nil {
			return err
		}
	}
	return nil
}

// SourcesOnSilent returns, by cluster ID, the sources that have something on each cluster that was not seen after a time.
func (q *Queries) SourcesOnSilent(ctx context.Context, workspace string, since time.Time) (map[string][]string, error) {
	return q.sourcesByCluster(ctx, `SELECT cluster_id, source FROM records WHERE NOT empty
		AND cluster_id IN (SELECT id FROM clusters WHERE workspace = $1 AND last_seen <= $2)`, workspace, since.UnixMilli())
}

// SourcesRollingOut returns, by cluster ID, the sources whose rollouts are at work on each cluster.
func (q *Queries) SourcesRollingOut(ctx context.Context, workspace string) (map[string][]string, error) {
	// CROSS JOIN keeps SQLite from starting at the members, of which there may be millions.
	return q.sourcesByCluster(ctx, `SELECT m.cluster_id, m.source FROM rollouts r CROSS JOIN members m
		WHERE r.workspace = $1 AND r.ended_at = 0 AND m.workspace = r.workspace AND m.source = r.source AND m.number = r.number
		AND m.outcome = $2`, workspace, rollout.OutcomeRunning)
}

func (q *Queries) sourcesByCluster(ctx context.Context, query string, args ...any) (map[string][]string, error) {
	type row struct{ cluster, source string }
	rows, err := collect(ctx, q, func(r *row) []any { return []any{&r.cluster, &r.source} }, query, args...)
	byCluster := map[string][]string{}
	for _, r := range rows {
		byCluster[r.cluster] = append(byCluster[r.cluster], r.source)
	}
	return byCluster, err
}
