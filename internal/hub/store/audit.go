package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// auditRetention is how long an entry is kept: a year, and time to look back on it.
const auditRetention = 400 * 24 * time.Hour

var audit = table[api.AuditEntry]{
	name: "audit", key: "id", rest: "workspace, body",
	fields: func(q *Queries, e *api.AuditEntry) []any {
		return []any{&e.ID, &e.Workspace, q.document(e, cellOf("audit.body", &e.ID))}
	},
}

// auditID returns how the IDs of a moment's entries begin.
func auditID(at time.Time) string { return fmt.Sprintf("%019d", at.UnixNano()) }

// Audit adds an entry to the audit log, or replaces it if it has its ID
// already. Each new one takes the expired ones away, so nothing else need prune them.
func (tx *Tx) Audit(ctx context.Context, e *api.AuditEntry) error {
	if e.ID == "" {
		e.Time = time.Now().UTC()
		e.ID = auditID(e.Time) + rand.Text()[:6]
		if err := tx.exec(ctx, `DELETE FROM audit WHERE id < $1`, auditID(e.Time.Add(-auditRetention))); err != nil {
			return err
		}
	}
	return audit.put(ctx, tx, *e)
}

// AuditLog returns the newest entries of a workspace, or of the whole hub for
// none. Given an entry's ID as before, it returns those that are older.
func (q *Queries) AuditLog(ctx context.Context, workspace, before string, limit int) ([]api.AuditEntry, error) {
	if before == "" {
		before = "9999"
	}
	if workspace == "" {
		return audit.list(ctx, q, `WHERE id < $1 ORDER BY id DESC LIMIT $2`, before, limit)
	}
	return audit.list(ctx, q, `WHERE workspace = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, workspace, before, limit)
}
