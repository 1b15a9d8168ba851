package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// busyTimeout is how long a connection waits for another process's lock, in milliseconds.
const busyTimeout = "_pragma=busy_timeout(30000)"

func fileURI(path string) string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: path}).String()
}

func openReadOnly(path string) (*sql.DB, error) {
	return sql.Open("sqlite", fileURI(path)+"?mode=ro&"+busyTimeout)
}

func openSQLite(ctx context.Context, path string, keys *seal.Keys) (*Store, error) {
	dsn := fileURI(path) + "?" + busyTimeout + "&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=foreign_keys(on)"
	writer, err := sql.Open(preparedSQLite, dsn+"&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	readers, err := sql.Open(preparedSQLite, dsn+"&_pragma=query_only(on)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	writer.SetMaxOpenConns(1)
	s := &Store{Queries: Queries{dialect: sqliteDialect}, readers: readers, writer: writer, begin: beginSQLite}
	if err := migrate(ctx, goose.DialectSQLite3, writer, keys); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func beginSQLite(ctx context.Context, writer *sql.DB, _ scope) (*sql.Tx, error) {
	return writer.BeginTx(ctx, nil)
}

func sqliteExists(_ context.Context, path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
