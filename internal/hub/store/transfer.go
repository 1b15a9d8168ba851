package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// ErrOccupied means that a database already holds a hub.
var ErrOccupied = errors.New("it already holds a hub: name an empty database")

// Transfer copies this store, which is SQLite's, into an empty PostgreSQL database, and returns how many rows it has.
// Sealed values are copied as they are. One transaction writes all rows, reads them back and compares them,
// so the database ends up with the whole hub or with empty tables. This store is only read.
func (s *Store) Transfer(ctx context.Context, url string) (rows int64, err error) {
	config, err := postgresConfig(url)
	if err != nil {
		return 0, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, unreachable(err)
	}
	defer conn.Close(context.WithoutCancel(ctx))
	// Migrating a hub that is in use would end its workers.
	if err := checkVacant(ctx, conn); err != nil {
		return 0, err
	}
	if err := migratePostgres(ctx, config, s.keys); err != nil {
		return 0, fmt.Errorf("make its tables: %w", err)
	}
	from, err := s.readers.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer from.Rollback() // It only reads.
	err = pgx.BeginFunc(ctx, conn, func(to pgx.Tx) (err error) {
		rows, err = transferAll(ctx, from, to)
		return err
	})
	return rows, err
}

// Vacant reports whether a PostgreSQL database holds nothing yet, so that a copy could go there.
func Vacant(ctx context.Context, url string) (bool, error) {
	config, err := postgresConfig(url)
	if err != nil {
		return false, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, fmt.Errorf("open %s: %w", Describe(url), unreachable(err))
	}
	defer conn.Close(context.WithoutCancel(ctx))
	return checkVacant(ctx, conn) == nil, nil
}

// checkVacant accepts the empty tables that a copy leaves if it is cut short. It
// knows a hub by a key in use, which the first write to a store chooses.
func checkVacant(ctx context.Context, conn *pgx.Conn) error {
	var tables []string
	err := conn.QueryRow(ctx, `SELECT array(SELECT tablename::text FROM pg_tables
		WHERE schemaname = current_schema() AND tablename <> 'goose_db_version' ORDER BY 1)`).Scan(&tables)
	if err != nil || len(tables) == 0 {
		return err
	}
	if !slices.Contains(tables, "hub_keys") {
		return fmt.Errorf("it holds tables that are not a hub's, such as %q: name an empty database", tables[0])
	}
	var used bool
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM hub_keys)`).Scan(&used)
	if used {
		return ErrOccupied
	}
	return err
}

func transferAll(ctx context.Context, from *sql.Tx, to pgx.Tx) (total int64, err error) {
	if _, err := to.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, writeLock); err != nil {
		return 0, err
	}
	if err := checkVacant(ctx, to.Conn()); err != nil {
		return 0, err
	}
	// In the order of their making, tables come after those that they refer to. The notes of running workers stay behind.
	tables, err := collect(ctx, &Queries{db: from}, column[string], `SELECT name FROM sqlite_master
		WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT IN ('goose_db_version', 'key_holders') ORDER BY rowid`)
	if err != nil {
		return 0, err
	}
	for _, table := range tables {
		rows, err := transferTable(ctx, from, to, table)
		if err != nil {
			return 0, fmt.Errorf("copy the table %s: %w", table, err)
		}
		total += rows
	}
	return total, nil
}

func transferTable(ctx context.Context, from *sql.Tx, to pgx.Tx, table string) (int64, error) {
	name := pgx.Identifier{table}
	all, err := to.Prepare(ctx, "", `SELECT * FROM `+name.Sanitize())
	if err != nil {
		return 0, err
	}
	var columns, quoted []string
	for _, field := range all.Fields {
		columns, quoted = append(columns, field.Name), append(quoted, pgx.Identifier{field.Name}.Sanitize())
	}
	query := `SELECT ` + strings.Join(quoted, ", ") + ` FROM ` + name.Sanitize() //nolint:gosec // The names are quoted.
	source, err := from.QueryContext(ctx, query)
	if err != nil {
		return 0, err
	}
	defer source.Close()

	var read, written rowSum
	count, err := to.CopyFrom(ctx, name, columns, pgx.CopyFromFunc(func() ([]any, error) {
		if !source.Next() {
			return nil, source.Err()
		}
		row, err := scanRow(source, all.Fields)
		read.add(row)
		return row, err
	}))
	if err != nil {
		return 0, err
	}
	copied, err := to.Query(ctx, query)
	if err != nil {
		return 0, err
	}
	defer copied.Close()
	for copied.Next() {
		row, err := copied.Values()
		if err != nil {
			return 0, err
		}
		written.add(row)
	}
	if copied.Err() == nil && read.Cmp(&written.Int) != 0 {
		return 0, errors.New("what PostgreSQL holds differs from what it was sent")
	}
	return count, copied.Err()
}

// scanRow returns a row of SQLite's with the values that PostgreSQL would give for it.
func scanRow(source *sql.Rows, fields []pgconn.FieldDescription) ([]any, error) {
	row, into := make([]any, len(fields)), make([]any, len(fields))
	for i := range row {
		into[i] = &row[i]
	}
	if err := source.Scan(into...); err != nil {
		return nil, err
	}
	for i, value := range row {
		if number, isNumber := value.(int64); isNumber && fields[i].DataTypeOID == pgtype.BoolOID {
			row[i] = number != 0
		}
		if data, isData := value.([]byte); isData && data == nil {
			row[i] = []byte{} // Nil would be NULL.
		}
	}
	return row, nil
}

// rowSum is the sum of rows' hashes, and so does not depend on their order.
type rowSum struct{ big.Int }

func (s *rowSum) add(row []any) {
	hash := sha256.New()
	for _, value := range row {
		data, isData := value.([]byte)
		if !isData {
			data = fmt.Append(nil, value)
		}
		fmt.Fprintf(hash, "%d:%s", len(data), data)
	}
	s.Add(&s.Int, new(big.Int).SetBytes(hash.Sum(nil)))
}
