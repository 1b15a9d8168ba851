package store

import (
	"context"
	"database/sql"
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// dialect is all in which the store's SQL differs between its databases.
type dialect struct {
	// rowsAtOnce is how many rows one statement takes. SQLite has no round trips to save, and binds many values slowly.
	rowsAtOnce int
	// forUpdate ends a SELECT whose rows are to be written back.
	forUpdate string
}

var (
	sqliteDialect   = dialect{rowsAtOnce: 1}
	postgresDialect = dialect{rowsAtOnce: 256, forUpdate: " FOR UPDATE"}
)

// pooledLookups is how many values one query may look for outside a transaction, where each query waits its turn for a connection.
const pooledLookups = 64

// many is a statement with a part that is repeated for each of some rows.
type many struct {
	// before and after may use $1 and so on for the shared values. Each has a ? for each value of a row.
	before, each, between, after string
	shared                       []any
}

// statements returns those that cover the rows. They take a power of two each, so that few different ones are prepared.
func (m many) statements(d dialect, rows [][]any) iter.Seq2[string, []any] {
	return func(yield func(string, []any) bool) {
		for len(rows) > 0 {
			n := 1 << (bits.Len(uint(min(len(rows), max(d.rowsAtOnce, 1)))) - 1)
			if !yield(m.statement(rows[:n])) {
				return
			}
			rows = rows[n:]
		}
	}
}

func (m many) statement(rows [][]any) (query string, args []any) {
	var text strings.Builder
	text.WriteString(m.before)
	args, pieces := slices.Clone(m.shared), strings.Split(m.each, "?")
	for i, row := range rows {
		if i > 0 {
			text.WriteString(m.between)
		}
		for j, value := range row {
			args = append(args, value)
			text.WriteString(pieces[j] + "$" + strconv.Itoa(len(args)))
		}
		text.WriteString(pieces[len(row)])
	}
	return text.String() + m.after, args
}

func (tx *Tx) execMany(ctx context.Context, m many, rows [][]any) error {
	for query, args := range m.statements(tx.dialect, rows) {
		if err := tx.exec(ctx, query, args...); err != nil {
			return err
		}
	}
	return tx.failed
}

// collectIn is collect for a query that ends in "IN", and the values to look for. After follows their list.
func collectIn[T, V any](ctx context.Context, q *Queries, fields func(*T) []any, query, after string, values []V, shared ...any) ([]T, error) {
	atOnce := max(q.dialect.rowsAtOnce, 1)
	if _, inTransaction := q.db.(*sql.Tx); !inTransaction {
		atOnce = max(atOnce, pooledLookups)
	}
	var all []T
	for some := range slices.Chunk(values, atOnce) {
		// The last value is repeated up to a power of two, so that few different statements are prepared.
		rows := make([][]any, 1<<bits.Len(uint(len(some)-1)))
		for i := range rows {
			rows[i] = []any{some[min(i, len(some)-1)]}
		}
		query, args := many{before: query + " (", each: "?", between: ", ", after: ")" + after, shared: shared}.statement(rows)
		found, err := collect(ctx, q, fields, query, args...)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
