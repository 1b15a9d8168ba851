package store

import (
	"context"

	"github.com/slipway-cd/slipway/internal/spec/access"
)

var providers = table[access.Provider]{
	name: "providers", key: "name", rest: "body",
	fields: func(q *Queries, p *access.Provider) []any {
		return []any{&p.Name, q.document(p, cellOf("providers.body", &p.Name))}
	},
}

// Provider returns the identity provider of that name.
func (q *Queries) Provider(ctx context.Context, name string) (access.Provider, error) {
	return providers.get(ctx, q, `WHERE name = $1`, name)
}

// Providers returns all identity providers in name order.
func (q *Queries) Providers(ctx context.Context) ([]access.Provider, error) {
	all, err := providers.list(ctx, q, "")
	return sortedBy(all, func(p access.Provider) string { return p.Name }), err
}

// PutProvider creates a provider, or replaces the one of that name. Its sessions stay.
func (tx *Tx) PutProvider(ctx context.Context, p access.Provider) error {
	return providers.put(ctx, tx, p)
}

// DeleteProvider removes a provider, which must exist, with its sessions.
func (tx *Tx) DeleteProvider(ctx context.Context, name string) error {
	return tx.execOne(ctx, `DELETE FROM providers WHERE name = $1`, name)
}
