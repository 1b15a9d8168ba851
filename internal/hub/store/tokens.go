package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// Token is what the hub knows of an operator's token.
type Token struct {
	Hash digest.Digest `json:"-"`
	Name string        `json:"-"`

	Role access.Role `json:"role"`
	// Workspaces are those that it works in. None means all. An enrolment token has exactly one.
	Workspaces []string `json:"workspaces,omitempty"`
	// Sources, if any, are globs of the only sources that it works on.
	Sources []string `json:"sources,omitempty"`
	// Labels are what the clusters that join with an enrolment token get.
	Labels map[string]string `json:"labels,omitempty"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
	// TTL is how long a rotation renews it for.
	TTL duration.Duration `json:"ttl,omitempty"`
	// Issued and IssuedBy tell of its creation, or its last rotation.
	Issued   time.Time `json:"issued,omitzero"`
	IssuedBy string    `json:"issuedBy,omitempty"`
	// Holder is the person who was shown its secret, if that is known.
	Holder string `json:"holder,omitempty"`
	// FormerHolders has the Person that it counted as under each secret that was rotated out, by that secret's hash.
	FormerHolders map[digest.Digest]string `json:"formerHolders,omitempty"`
}

// Grant returns its rights.
func (t Token) Grant() access.Grant {
	return access.Grant{Role: t.Role, Workspaces: t.Workspaces, AllWorkspaces: len(t.Workspaces) == 0, Sources: t.Sources}
}

// Person returns who it counts as where approvals count people.
func (t Token) Person() string { return cmp.Or(t.Holder, "token "+t.Name) }

// Expired reports whether it has stopped working.
func (t Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

var tokens = table[Token]{
	name: "tokens", key: "name", rest: "hash, body",
	fields: func(q *Queries, t *Token) []any {
		return []any{&t.Name, &t.Hash, q.document(t, cellOf("tokens.body", &t.Hash))}
	},
}

// TokenBySecret returns the token that a caller presents, even an expired one.
// For a secret that was rotated out, Expires is the end of its overlap, and Holder whoever had that secret.
func (q *Queries) TokenBySecret(ctx context.Context, secret string) (Token, error) {
	t, err := tokens.get(ctx, q, `WHERE hash = $1`, wire.Hash(secret))
	if !errors.Is(err, ErrNotFound) {
		return t, err
	}
	// Columns are scanned in order, so the last replaces what the body says.
	t, err = first(collect(ctx, q, func(t *Token) []any { return append(tokens.fields(q, t), millis{&t.Expires}) },
		`SELECT t.name, t.hash, t.body, o.expires_at FROM old_secrets o JOIN tokens t ON t.name = o.token WHERE o.hash = $1`, wire.Hash(secret)))
	t.Holder = t.FormerHolders[wire.Hash(secret)]
	return t, err
}

// Token returns the token of that name.
func (q *Queries) Token(ctx context.Context, name string) (Token, error) {
	return tokens.get(ctx, q, `WHERE name = $1`, name)
}

// Tokens returns all tokens in name order, expired ones too.
func (q *Queries) Tokens(ctx context.Context) ([]Token, error) {
	all, err := tokens.list(ctx, q, "")
	return sortedBy(all, func(t Token) string { return t.Name }), err
}

// Overlaps returns, by name, until when the tokens that still have an old secret accept one.
func (q *Queries) Overlaps(ctx context.Context, now time.Time) (map[string]time.Time, error) {
	rows, err := collect(ctx, q, func(t *Token) []any { return []any{&t.Name, millis{&t.Expires}} },
		`SELECT token, MAX(expires_at) FROM old_secrets WHERE expires_at > $1 GROUP BY token`, now.UnixMilli())
	until := make(map[string]time.Time, len(rows))
	for _, t := range rows {
		until[t.Name] = t.Expires
	}
	return until, err
}

// PutToken creates a token, or replaces the one of that name.
func (tx *Tx) PutToken(ctx context.Context, t Token) error { return tokens.put(ctx, tx, t) }

// RetireSecret keeps a token's present secret working until a given time, by
// which its older ones end too. The caller must then give it a new one.
func (tx *Tx) RetireSecret(ctx context.Context, t *Token, until time.Time) error {
	if err := tx.exec(ctx, `DELETE FROM old_secrets WHERE token = $1 AND expires_at < $2`, t.Name, time.Now().UnixMilli()); err != nil {
		return err
	}
	if err := tx.exec(ctx, `UPDATE old_secrets SET expires_at = $2 WHERE token = $1 AND expires_at > $2`, t.Name, until.UnixMilli()); err != nil {
		return err
	}
	kept, err := collect(ctx, &tx.Queries, column[digest.Digest], `SELECT hash FROM old_secrets WHERE token = $1`, t.Name)
	if err != nil {
		return err
	}
	holders := map[digest.Digest]string{t.Hash: t.Person()}
	for _, hash := range kept {
		holders[hash] = t.FormerHolders[hash]
	}
	t.FormerHolders = holders
	return tx.exec(ctx, `INSERT INTO old_secrets (hash, token, expires_at) VALUES ($1, $2, $3)`, t.Hash, t.Name, until.UnixMilli())
}

// DeleteToken removes a token, which must exist, with all its secrets.
func (tx *Tx) DeleteToken(ctx context.Context, name string) error {
	return tx.execOne(ctx, `DELETE FROM tokens WHERE name = $1`, name)
}
