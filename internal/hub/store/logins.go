package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Login is a sign-in of the CLI that waits for a person to confirm its code in a browser.
type Login struct {
	// Hash is that of the CLI's secret, and CodeHash that of the code.
	Hash     digest.Digest `json:"-"`
	CodeHash digest.Digest `json:"-"`
	Expires  time.Time     `json:"-"`

	Started time.Time `json:"started"`
	Address string    `json:"address,omitempty"`
	// ConfirmedBy is the hash of the browser's session, once the code is confirmed.
	ConfirmedBy digest.Digest `json:"confirmedBy,omitempty"`
}

var logins = table[Login]{
	name: "logins", key: "hash", rest: "code_hash, expires_at, body",
	fields: func(q *Queries, l *Login) []any {
		return []any{&l.Hash, &l.CodeHash, millis{&l.Expires}, q.document(l, cellOf("logins.body", &l.Hash))}
	},
}

// LoginBySecret returns the login that the CLI asks about, unless it has ended.
func (q *Queries) LoginBySecret(ctx context.Context, secret string, now time.Time) (Login, error) {
	return logins.get(ctx, q, `WHERE hash = $1 AND expires_at > $2`, wire.Hash(secret), now.UnixMilli())
}

// LoginByCode returns the login whose code a person has typed, unless it has ended.
func (q *Queries) LoginByCode(ctx context.Context, code string, now time.Time) (Login, error) {
	return logins.get(ctx, q, `WHERE code_hash = $1 AND expires_at > $2`, wire.Hash(code), now.UnixMilli())
}

// PutLogin creates or replaces a login, and takes the expired ones away. It fails if another has the same code.
func (tx *Tx) PutLogin(ctx context.Context, l Login) error {
	if err := tx.dropExpired(ctx, "logins"); err != nil {
		return err
	}
	return logins.put(ctx, tx, l)
}

// DeleteLogin removes a login, which must exist.
func (tx *Tx) DeleteLogin(ctx context.Context, l Login) error {
	return tx.execOne(ctx, `DELETE FROM logins WHERE hash = $1`, l.Hash)
}
