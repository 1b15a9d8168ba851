package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
)

// These bound one transaction of Reseal, so that the hub's own wait only briefly.
const (
	resealRows  = 100
	resealBytes = 4 << 20
)

// Reseal seals every value with the key in use, and then notes that the store
// needs no other. It runs beside the workers, and may be cut short and run
// again. Progress is told how many values of a column were changed.
func (s *Store) Reseal(ctx context.Context, progress func(column string, values int)) error {
	columns, err := sealedColumns(ctx)
	if err != nil {
		return fmt.Errorf("find the sealed columns: %w", err)
	}
	// Only a pass that changes nothing shows that no other key is needed.
	for {
		before, err := s.KeyIDs(ctx)
		if err != nil || len(before) <= 1 {
			return err
		}
		clean := true
		for _, c := range columns {
			changed, err := s.resealColumn(ctx, c)
			if err != nil {
				return fmt.Errorf("seal %s again: %w", c, err)
			}
			if changed > 0 {
				clean = false
				progress(c.String(), changed)
			}
		}
		err = s.updateAndRest(ctx, func(tx *Tx) error {
			// Another rotation may have begun meanwhile.
			if now, err := tx.KeyIDs(ctx); err != nil || !clean || !slices.Equal(now, before) {
				return err
			}
			return tx.exec(ctx, `DELETE FROM hub_keys WHERE NOT in_use`)
		})
		if err != nil {
			return err
		}
	}
}

// updateAndRest rests for as long as its transaction took. SQLite has no queue
// for writers: a worker polls for the lock, and would seldom find it free.
func (s *Store) updateAndRest(ctx context.Context, change func(*Tx) error) error {
	began := time.Now()
	if err := s.Update(ctx, change); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Since(began)):
		return nil
	}
}

// sealedColumn is a BYTEA column, with its table's primary key.
type sealedColumn struct {
	table, name string
	key         []string
}

func (c sealedColumn) String() string { return c.table + "." + c.name }

// sealedColumns runs the migrations in memory, and reads the result. That
// serves both databases, and leaves out tables that are not Slipway's.
func sealedColumns(ctx context.Context) ([]sealedColumn, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // Each connection has a memory of its own.
	if err := migrate(ctx, goose.DialectSQLite3, db, nil); err != nil {
		return nil, err
	}
	q := &Queries{db: db}
	columns, err := collect(ctx, q, func(c *sealedColumn) []any { return []any{&c.table, &c.name} },
		`SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND upper(c.type) = 'BYTEA' ORDER BY 1, 2`)
	if err != nil {
		return nil, err
	}
	for i, c := range columns {
		if columns[i].key, err = collect(ctx, q, column[string], `SELECT name FROM pragma_table_info($1) WHERE pk > 0 ORDER BY pk`, c.table); err != nil {
			return nil, err
		}
		if len(columns[i].key) == 0 {
			return nil, fmt.Errorf("the table of %s has no primary key", c)
		}
	}
	return columns, nil
}

func (s *Store) resealColumn(ctx context.Context, c sealedColumn) (total int, err error) {
	for after := []any(nil); ; {
		var (
			last    []any
			changed int
		)
		err := s.updateAndRest(ctx, func(tx *Tx) (err error) {
			last, changed, err = c.resealSome(ctx, tx, after)
			return err
		})
		if err != nil || last == nil {
			return total, err
		}
		after, total = last, total+changed
	}
}

// resealSome takes the next rows after a primary key, and returns that of the last, or nil if there was none.
func (c sealedColumn) resealSome(ctx context.Context, tx *Tx, after []any) (last []any, changed int, err error) {
	type row struct {
		key  []any
		size int
	}
	fields := func(r *row) []any {
		r.key = make([]any, len(c.key))
		pointers := []any{&r.size}
		for i := range r.key {
			pointers = append(pointers, &r.key[i])
		}
		return pointers
	}
	where := c.name + " IS NOT NULL"
	if after != nil {
		where += " AND " + c.keyIs(">")
	}
	rows, err := collect(ctx, &tx.Queries, fields, fmt.Sprintf("SELECT length(%s), %s FROM %s WHERE %s ORDER BY %[2]s LIMIT %[5]d",
		c.name, strings.Join(c.key, ", "), c.table, where, resealRows), after...)
	if err != nil {
		return nil, 0, err
	}
	for size := 0; len(rows) > 0 && size < resealBytes; rows = rows[1:] {
		last, size = rows[0].key, size+rows[0].size
		stale, err := c.resealRow(ctx, tx, last)
		if err != nil {
			return nil, 0, fmt.Errorf("row %q: %w", fmt.Sprint(last), err)
		}
		if stale {
			changed++
		}
	}
	return last, changed, nil
}

func (c sealedColumn) resealRow(ctx context.Context, tx *Tx, key []any) (stale bool, err error) {
	stored, err := first(collect(ctx, &tx.Queries, column[[]byte], fmt.Sprintf("SELECT %s FROM %s WHERE %s", c.name, c.table, c.keyIs("=")), key...))
	if err != nil || tx.keys.Current(stored) {
		return false, err
	}
	place := cellOf(c.String(), key...).place()
	plain, err := tx.keys.Open(place, stored)
	if err != nil {
		return false, err
	}
	return true, tx.exec(ctx, fmt.Sprintf("UPDATE %s SET %s = $%d WHERE %s", c.table, c.name, len(key)+1, c.keyIs("=")),
		append(slices.Clip(key), tx.keys.Seal(place, plain))...)
}

// keyIs compares the primary key with the first arguments of a statement.
func (c sealedColumn) keyIs(operator string) string {
	marks := make([]string, len(c.key))
	for i := range marks {
		marks[i] = "$" + strconv.Itoa(i+1)
	}
	return fmt.Sprintf("(%s) %s (%s)", strings.Join(c.key, ", "), operator, strings.Join(marks, ", "))
}
