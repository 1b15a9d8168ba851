package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// ByWorker is who acts with the store and its key, and no token of their own.
const ByWorker = "(slipway-worker)"

// The store, not a key file, says which key is in use, and every transaction
// asks it. So no worker can write under a key that the others lack or have
// dropped, however stale its file is.

// KeyIDs names the keys that the store needs. The one in use comes first, and
// any others still seal some values. A store that is new needs none.
func (q *Queries) KeyIDs(ctx context.Context) ([]string, error) {
	return collect(ctx, q, column[string], `SELECT id FROM hub_keys ORDER BY in_use DESC, id`)
}

// Fit returns keys set to the one in use. It fails with [seal.ErrWrongKey] if they lack any that the store needs.
func (q *Queries) Fit(ctx context.Context, keys *seal.Keys) (*seal.Keys, error) {
	needed, err := q.KeyIDs(ctx)
	if err != nil {
		return nil, err
	}
	return fit(keys, needed)
}

func fit(keys *seal.Keys, needed []string) (_ *seal.Keys, err error) {
	for _, id := range slices.Backward(needed) {
		if keys, err = keys.Using(id); err != nil {
			return nil, fmt.Errorf("the store is %w", err)
		}
	}
	return keys, nil
}

// takeKey makes the transaction seal with the key in use. The first one chooses it.
func (tx *Tx) takeKey(ctx context.Context) error {
	needed, err := tx.KeyIDs(ctx)
	if err == nil && len(needed) == 0 {
		needed = tx.keys.IDs()[:1]
		err = tx.exec(ctx, `INSERT INTO hub_keys (id, in_use) VALUES ($1, TRUE)`, needed[0])
	}
	if err == nil {
		tx.keys, err = fit(tx.keys, needed)
	}
	return err
}

// HoldKeys notes which keys a worker holds, until a time. A time that has passed withdraws the note.
func (tx *Tx) HoldKeys(ctx context.Context, worker string, ids []string, until time.Time) error {
	if err := tx.exec(ctx, `INSERT INTO key_holders (worker, key_ids, expires_at) VALUES ($1, $2, $3)
		ON CONFLICT (worker) DO UPDATE SET key_ids = excluded.key_ids, expires_at = excluded.expires_at`,
		worker, strings.Join(ids, " "), millis{&until}); err != nil {
		return err
	}
	return tx.exec(ctx, `DELETE FROM key_holders WHERE expires_at <= $1`, time.Now().UnixMilli())
}

// WorkersWithout names the running workers that do not hold a key.
func (q *Queries) WorkersWithout(ctx context.Context, id string) ([]string, error) {
	return collect(ctx, q, column[string], `SELECT worker FROM key_holders WHERE expires_at > $1 AND key_ids NOT LIKE $2 ORDER BY worker`,
		time.Now().UnixMilli(), "%"+id+"%")
}

// UseKey has every later transaction seal with a key, unless there are workers without it, which it returns.
// The switch is written to the audit log.
func (s *Store) UseKey(ctx context.Context, id string) (without []string, err error) {
	err = s.Update(ctx, func(tx *Tx) error {
		if _, err := tx.keys.Using(id); err != nil {
			return err
		}
		if without, err = tx.WorkersWithout(ctx, id); err != nil || len(without) > 0 {
			return err
		}
		if needed, err := tx.KeyIDs(ctx); err != nil || needed[0] == id {
			return err
		}
		if err := tx.exec(ctx, `UPDATE hub_keys SET in_use = FALSE`); err != nil {
			return err
		}
		if err := tx.exec(ctx, `INSERT INTO hub_keys (id, in_use) VALUES ($1, TRUE) ON CONFLICT (id) DO UPDATE SET in_use = TRUE`, id); err != nil {
			return err
		}
		if err := tx.takeKey(ctx); err != nil {
			return err
		}
		return tx.Audit(ctx, &AuditEntry{By: ByWorker, Action: "key rotate", Subject: id, Result: AuditDone})
	})
	return without, err
}
