package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// Session is the sign-in of a person or a job. It holds no rights: its provider's present rules give them.
type Session struct {
	Hash     digest.Digest `json:"-"`
	Provider string        `json:"-"`
	Expires  time.Time     `json:"-"`

	Claims access.Claims `json:"claims"`
	// Started is when the provider vouched for the claims.
	Started time.Time `json:"started"`
	Address string    `json:"address,omitempty"`
}

var sessions = table[Session]{
	name: "sessions", key: "hash", rest: "provider, expires_at, body",
	fields: func(q *Queries, s *Session) []any {
		return []any{&s.Hash, &s.Provider, millis{&s.Expires}, q.document(s, cellOf("sessions.body", &s.Hash))}
	},
}

// Session returns the session whose secret has a hash, unless it has ended.
func (q *Queries) Session(ctx context.Context, hash digest.Digest, now time.Time) (Session, error) {
	return sessions.get(ctx, q, `WHERE hash = $1 AND expires_at > $2`, hash, now.UnixMilli())
}

// Sessions returns those that have not ended, the last to end first.
func (q *Queries) Sessions(ctx context.Context, now time.Time) ([]Session, error) {
	return sessions.list(ctx, q, `WHERE expires_at > $1 ORDER BY expires_at DESC`, now.UnixMilli())
}

// AddSession stores a session, and takes the expired ones away.
func (tx *Tx) AddSession(ctx context.Context, s Session) error {
	if err := tx.dropExpired(ctx, "sessions"); err != nil {
		return err
	}
	return sessions.put(ctx, tx, s)
}

// DeleteSession ends a session, if there is one.
func (tx *Tx) DeleteSession(ctx context.Context, hash digest.Digest) error {
	return tx.exec(ctx, `DELETE FROM sessions WHERE hash = $1`, hash)
}

// SpendIDToken notes that a job's identity token has been traded. It reports false if it was before.
func (tx *Tx) SpendIDToken(ctx context.Context, hash digest.Digest, keepUntil time.Time) (bool, error) {
	if err := tx.dropExpired(ctx, "spent_id_tokens"); err != nil {
		return false, err
	}
	added, err := tx.write(ctx, `INSERT INTO spent_id_tokens (hash, expires_at) VALUES ($1, $2) ON CONFLICT (hash) DO NOTHING`, hash, keepUntil.UnixMilli())
	return added == 1, err
}

func (tx *Tx) dropExpired(ctx context.Context, table string) error {
	return tx.exec(ctx, `DELETE FROM `+table+` WHERE expires_at <= $1`, time.Now().UnixMilli())
}
