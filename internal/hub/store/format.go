package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrNewer means that a newer worker has migrated the store.
var ErrNewer = errors.New("run a newer slipway-worker")

const formatQuery = `SELECT max(version_id) AS version FROM goose_db_version`

func refuseNewer(stored int64) error {
	if stored > knownFormat {
		return fmt.Errorf("its format is version %d, and this worker knows only %d: %w", stored, knownFormat, ErrNewer)
	}
	return nil
}

// CheckFormat fails with [ErrNewer] if the store has been migrated since it was opened.
// Any other difference is an error too.
func (q *Queries) CheckFormat(ctx context.Context) error {
	stored, err := first(collect(ctx, q, column[int64], formatQuery))
	if err != nil {
		return err
	}
	if stored < knownFormat {
		return fmt.Errorf("its format is version %d, and only a worker that starts migrates it to %d: "+
			"run this with the hub's version of slipway-worker, or upgrade the hub first", stored, knownFormat)
	}
	return refuseNewer(stored)
}

// CheckCurrent fails unless [Open] would find nothing to migrate at a location. It changes nothing.
func CheckCurrent(ctx context.Context, location string) error {
	db, err := peek(location)
	if err == nil {
		defer db.Close()
		err = (&Queries{db: db}).CheckFormat(ctx)
	}
	if err != nil {
		return fmt.Errorf("open %s: %w", Describe(location), err)
	}
	return nil
}

func peek(location string) (*sql.DB, error) {
	if !isURL(location) {
		return openReadOnly(location)
	}
	config, err := postgresConfig(location)
	if err != nil {
		return nil, err
	}
	return connect(config, new(atomic.Int64)), nil
}

// admit refuses a transaction on a store that a newer worker has migrated, and
// makes it seal with the key in use. Every write pays for this, so it is one
// query. A migration holds the write lock, so none can follow before the commit.
func (tx *Tx) admit(ctx context.Context) error {
	var stored int64
	needed, err := collect(ctx, &tx.Queries, func(id *string) []any { return []any{&stored, id} },
		`SELECT f.version, coalesce(k.id, '') FROM (`+formatQuery+`) f LEFT JOIN hub_keys k ON TRUE ORDER BY k.in_use DESC, k.id`)
	if err != nil {
		return err
	}
	if err := refuseNewer(stored); err != nil {
		return fmt.Errorf("write to the store: %w", err)
	}
	if needed[0] == "" {
		return tx.takeKey(ctx)
	}
	tx.keys, err = fit(tx.keys, needed)
	return err
}
