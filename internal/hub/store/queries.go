package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// Queries reads from the store.
type Queries struct {
	db interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	}
	keys    *seal.Keys
	dialect dialect
}

// table maps a type to a table. One list of fields serves both reading and
// writing, so the two cannot drift apart.
type table[T any] struct {
	name string
	// key and rest are lists of columns, and fields returns pointers in the same order.
	key, rest string
	fields    func(q *Queries, row *T) []any
}

func (t table[T]) selection() string {
	return "SELECT " + t.key + ", " + t.rest + " FROM " + t.name + " "
}

func (t table[T]) list(ctx context.Context, q *Queries, where string, args ...any) ([]T, error) {
	return collect(ctx, q, func(row *T) []any { return t.fields(q, row) }, t.selection()+where, args...)
}

// listIn is list for a condition that ends in "IN", and the keys to look for. After follows their list.
func (t table[T]) listIn(ctx context.Context, q *Queries, where, after string, keys []string, shared ...any) ([]T, error) {
	return collectIn(ctx, q, func(row *T) []any { return t.fields(q, row) }, t.selection()+where, after, keys, shared...)
}

func (t table[T]) get(ctx context.Context, q *Queries, where string, args ...any) (T, error) {
	return first(t.list(ctx, q, where, args...))
}

// put creates or replaces rows, of which no two may have the same key.
func (t table[T]) put(ctx context.Context, tx *Tx, rows ...T) error {
	return t.merge(ctx, tx, t.rest, rows...)
}

// merge is put, but of a row that exists it replaces only some columns.
func (t table[T]) merge(ctx context.Context, tx *Tx, columns string, rows ...T) error {
	values := make([][]any, len(rows))
	for i := range rows {
		values[i] = t.fields(&tx.Queries, &rows[i])
	}
	updates := strings.Split(columns, ", ")
	for i, column := range updates {
		updates[i] = column + " = excluded." + column
	}
	all := t.key + ", " + t.rest
	return tx.execMany(ctx, many{
		before: "INSERT INTO " + t.name + " (" + all + ") VALUES ", each: "(?" + strings.Repeat(", ?", strings.Count(all, ",")) + ")", between: ", ",
		after: " ON CONFLICT (" + t.key + ") DO UPDATE SET " + strings.Join(updates, ", "),
	}, values)
}

// collect runs a query, and scans each row into the pointers that fields returns.
func collect[T any](ctx context.Context, q *Queries, fields func(*T) []any, query string, args ...any) ([]T, error) {
	if slices.ContainsFunc(args, notText) {
		return nil, nil
	}
	rows, err := q.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, failure(ctx, "read", err)
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, fmt.Errorf("read the store: %w", err)
		}
		all = append(all, row)
	}
	if err := rows.Err(); err != nil {
		return nil, failure(ctx, "read", err)
	}
	return all, nil
}

var errNotText = errors.New("a name holds a NUL, or is not UTF-8")

// notText reports a string that PostgreSQL cannot hold, and so SQLite is not
// given either. A search for one finds nothing, and a write of one fails.
func notText(arg any) bool {
	v := reflect.Indirect(reflect.ValueOf(arg))
	return v.Kind() == reflect.String && (!utf8.ValidString(v.String()) || strings.Contains(v.String(), "\x00"))
}

// column is collect's fields for a query of one column.
func column[T any](value *T) []any { return []any{value} }

// sortedBy orders rows by a name's bytes. ORDER BY would not: most of PostgreSQL's collations pass over dashes.
func sortedBy[T any](rows []T, name func(T) string) []T {
	slices.SortFunc(rows, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	return rows
}

func first[T any](rows []T, err error) (T, error) {
	if err == nil && len(rows) > 0 {
		return rows[0], nil
	}
	if err == nil {
		err = ErrNotFound
	}
	var none T
	return none, err
}

func (tx *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.write(ctx, query, args...)
	return err
}

// execOne is exec for a statement that must find a row.
func (tx *Tx) execOne(ctx context.Context, query string, args ...any) error {
	if slices.ContainsFunc(args, notText) {
		return ErrNotFound
	}
	rows, err := tx.write(ctx, query, args...)
	if err == nil && rows == 0 {
		return ErrNotFound
	}
	return err
}

// write returns how many rows a statement changed. After one fails, all do, as on
// PostgreSQL: SQLite may have rolled back, and would commit each later one by itself.
func (tx *Tx) write(ctx context.Context, query string, args ...any) (int64, error) {
	if tx.failed == nil && slices.ContainsFunc(args, notText) {
		tx.failed = failure(ctx, "write to", errNotText)
	}
	if tx.failed != nil {
		return 0, tx.failed
	}
	result, err := tx.db.ExecContext(ctx, query, args...)
	if err != nil {
		tx.failed = failure(ctx, "write to", err)
		return 0, tx.failed
	}
	return result.RowsAffected()
}
