package store

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// Copy writes the SQLite store at path, as of one moment, to a file that is
// empty or does not exist. It neither holds up a worker nor migrates anything,
// so it serves a store of any version. It fails unless keys open the copy.
func Copy(ctx context.Context, path, to string, keys *seal.Keys) error {
	from, err := openReadOnly(path)
	if err != nil {
		return err
	}
	defer from.Close()
	if _, err := from.ExecContext(ctx, `VACUUM INTO $1`, fileURI(to)); err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	copied, err := openReadOnly(to)
	if err != nil {
		return err
	}
	defer copied.Close()
	_, err = (&Queries{db: copied}).Fit(ctx, keys)
	return err
}

// CheckCopy fails unless the SQLite store at path is whole, of a format that
// this worker knows, and opened by keys. It changes nothing.
func CheckCopy(ctx context.Context, path string, keys *seal.Keys) error {
	db, err := openReadOnly(path)
	if err != nil {
		return err
	}
	defer db.Close()
	q := &Queries{db: db}
	verdict, err := first(collect(ctx, q, column[string], `PRAGMA integrity_check(1)`))
	if err != nil {
		return fmt.Errorf("the store is damaged: %w", err)
	}
	if verdict != "ok" {
		return fmt.Errorf("the store is damaged: %s", verdict)
	}
	format, err := first(collect(ctx, q, column[int64], formatQuery))
	if err != nil {
		return fmt.Errorf("read the store's format: %w", err)
	}
	if err := refuseNewer(format); err != nil {
		return err
	}
	_, err = q.Fit(ctx, keys)
	return err
}
