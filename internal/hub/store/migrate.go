package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// knownFormat is the version of the last migration.
const knownFormat = 8

// migrations are those that change only the schema. One that reads or changes sealed values is Go, and listed in migrate.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate runs each migration that the store lacks, in a transaction of its own. A store that is new needs no keys.
func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB, keys *seal.Keys, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	options = append(options, goose.WithGoMigrations(sealedMigration(2, keys, migrateToVersions), sealedMigration(5, keys, migrateToIncidents)))
	provider, err := goose.NewProvider(dialect, db, files, options...)
	if err != nil {
		return err
	}
	// This creates goose's own table under the lock. GetVersions and Up would race to.
	stored, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if err := refuseNewer(stored); err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	if failure, ok := errors.AsType[*goose.PartialError](err); ok {
		return fmt.Errorf("migrate it to format %d: %w", failure.Failed.Source.Version, failure.Err)
	}
	return err
}

// sealedMigration gives a change a transaction that seals with the key in use.
func sealedMigration(version int64, keys *seal.Keys, change func(context.Context, *Tx) error) *goose.Migration {
	return goose.NewGoMigration(version, &goose.GoFunc{RunTx: func(ctx context.Context, db *sql.Tx) (err error) {
		tx := &Tx{Queries: Queries{db: db}}
		if tx.keys, err = tx.Fit(ctx, keys); err != nil {
			return err
		}
		return change(ctx, tx)
	}}, nil)
}
