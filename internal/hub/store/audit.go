package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

// auditRetention is how long an entry is kept: a year, and time to look back on it.
const auditRetention = 400 * 24 * time.Hour

// AuditEntry says who asked for a change, and what came of it. It holds no secret and no value.
type AuditEntry struct {
	// ID sorts by time. Tx.Audit sets it, and Time.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// By names a token, a person or a job, or in brackets what is none of these, such as "(webhook)".
	By string `json:"by"`
	// Address is where the request came from, as the hub saw it.
	Address string `json:"address,omitempty"`
	// Workspace is empty for a change that belongs to no one workspace.
	Workspace string `json:"workspace,omitempty"`
	// Action is in the CLI's words, such as "rollout approve", and Subject is what it acts on, such as "shop/7".
	Action  string      `json:"action"`
	Subject string      `json:"subject,omitempty"`
	Detail  string      `json:"detail,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	Result  AuditResult `json:"result"`
}

// AuditResult is how a request ended.
type AuditResult string

// The results, as they are stored.
const (
	// AuditStarted means that the request is under way, or that its worker died: the change may have been made.
	AuditStarted AuditResult = "Started"
	AuditDone    AuditResult = "Done"
	AuditRefused AuditResult = "Refused"
	// AuditFailed means that the hub failed or the caller left: the change may have been made.
	AuditFailed AuditResult = "Failed"
)

var audit = table[AuditEntry]{
	name: "audit", key: "id", rest: "workspace, body",
	fields: func(q *Queries, e *AuditEntry) []any {
		return []any{&e.ID, &e.Workspace, q.document(e, cellOf("audit.body", &e.ID))}
	},
}

// AuditID returns how the IDs of a moment's entries begin.
func AuditID(at time.Time) string { return fmt.Sprintf("%019d", at.UnixNano()) }

// Audit adds an entry to the audit log, or replaces it if it has its ID
// already. Each new one takes the expired ones away, so nothing else need prune them.
func (tx *Tx) Audit(ctx context.Context, e *AuditEntry) error {
	if e.ID == "" {
		e.Time = time.Now().UTC()
		e.ID = AuditID(e.Time) + rand.Text()[:6]
		if err := tx.exec(ctx, `DELETE FROM audit WHERE id < $1`, AuditID(e.Time.Add(-auditRetention))); err != nil {
			return err
		}
	}
	return audit.put(ctx, tx, *e)
}

// AuditLog returns the newest entries of a workspace, or of the whole hub for
// none. Given an entry's ID as before, it returns those that are older.
func (q *Queries) AuditLog(ctx context.Context, workspace, before string, limit int) ([]AuditEntry, error) {
	if before == "" {
		before = "9999"
	}
	if workspace == "" {
		return audit.list(ctx, q, `WHERE id < $1 ORDER BY id DESC LIMIT $2`, before, limit)
	}
	return audit.list(ctx, q, `WHERE workspace = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, workspace, before, limit)
}
