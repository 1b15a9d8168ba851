package store

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/incident"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file is the migration to format 5. It names its own columns, so that it still runs once a later migration has changed them.

const incidentTables = `
-- The releases that have drifted or failed. A bundle's name and a reason hold no value.
CREATE TABLE incidents (
    cluster_id TEXT    NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    source     TEXT    NOT NULL,
    bundle     TEXT    NOT NULL,
    kind       TEXT    NOT NULL,
    reason     TEXT    NOT NULL,
    since      BIGINT  NOT NULL,
    unsure     BOOLEAN NOT NULL,
    of_rollout BOOLEAN NOT NULL,
    PRIMARY KEY (cluster_id, source, bundle, kind)
);

CREATE TABLE journals (
    workspace TEXT   NOT NULL,
    receiver  TEXT   NOT NULL,
    version   BIGINT NOT NULL,
    body      BYTEA  NOT NULL,
    PRIMARY KEY (workspace, receiver)
);

CREATE TABLE outbox (
    workspace TEXT   NOT NULL,
    receiver  TEXT   NOT NULL,
    number    BIGINT NOT NULL,
    send_at   BIGINT NOT NULL,
    failures  BIGINT NOT NULL,
    body      BYTEA  NOT NULL,
    PRIMARY KEY (workspace, receiver, number),
    FOREIGN KEY (workspace, receiver) REFERENCES journals (workspace, receiver) ON DELETE CASCADE
);`

// migrateToIncidents finds the incidents in the stored reports, since an agent sends its report again only when that changes.
func migrateToIncidents(ctx context.Context, tx *Tx) error {
	if _, err := tx.db.ExecContext(ctx, incidentTables); err != nil {
		return fmt.Errorf("add tables: %w", err)
	}
	ids, err := collect(ctx, &tx.Queries, column[string], `SELECT DISTINCT cluster_id FROM reports`)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, id := range ids {
		said, err := collect(ctx, &tx.Queries, func(r *wire.SourceReport) []any {
			return []any{&r.Source, tx.document(r, cellOf("reports.body", id, &r.Source))}
		}, `SELECT source, body FROM reports WHERE cluster_id = $1`, id)
		if err != nil {
			return fmt.Errorf("the reports of the cluster %s: %w", id, err)
		}
		for _, in := range incident.Reported(id, wire.Report{Sources: said}, nil, now) {
			err := tx.exec(ctx, `INSERT INTO incidents (cluster_id, source, bundle, kind, reason, since, unsure, of_rollout)
				VALUES ($1, $2, $3, $4, $5, $6, FALSE, FALSE)`, id, in.Source, in.Bundle, in.Kind, in.Reason, now.UnixMilli())
			if err != nil {
				return err
			}
		}
	}
	return nil
}
