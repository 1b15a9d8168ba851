// Package store holds the hub's facts in SQL: clusters, sources, content by
// digest, what each cluster is assigned and reports, and each rollout's record.
// Whatever could hold a value or a credential is sealed with the hub's key.
//
// Reads are methods of Queries, on the store or in a transaction. Writes are
// methods of Tx, and transactions behave as if they ran one at a time,
// however many workers share the store; scope.go says which need not wait. The same SQL runs on SQLite and PostgreSQL.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/gather"
	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// stall is the wait for a turn to write that counts as a miss, however it ends. Tests shorten it.
var stall = 10 * time.Second

// Store is an open database.
type Store struct {
	Queries
	readers, writer *sql.DB
	// begin starts a transaction once no other that could disturb it is open, in any process.
	begin   func(ctx context.Context, writer *sql.DB, of scope) (*sql.Tx, error)
	turns   turns
	callers gather.Reader[digest.Digest, Caller]
	// missed is what Missed returns, in Unix milliseconds.
	missed atomic.Int64
}

// Tx is a transaction.
type Tx struct {
	Queries
	scope scope
	// failed is the first write that failed. Nothing is written or committed after it.
	failed error
}

// Open opens the store at a location, creating and migrating it as needed. A
// location is the path of an SQLite file, or a postgres:// URL. No error holds its password.
func Open(ctx context.Context, location string, keys *seal.Keys) (*Store, error) {
	open := openSQLite
	if isURL(location) {
		open = openPostgres
	}
	s, err := open(ctx, location, keys)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Describe(location), err)
	}
	s.db, s.keys, s.callers.Read = s.readers, keys, s.readCallers
	s.readers.SetMaxOpenConns(8)
	s.readers.SetMaxIdleConns(8)
	return s, nil
}

// Exists reports whether there is a store at a location. It creates nothing.
func Exists(ctx context.Context, location string) (bool, error) {
	exists := sqliteExists
	if isURL(location) {
		exists = postgresExists
	}
	found, err := exists(ctx, location)
	if err != nil {
		return false, fmt.Errorf("open %s: %w", Describe(location), err)
	}
	return found, nil
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := collect(ctx, &s.Queries, column[int], `SELECT 1`)
	return err
}

// Missed returns when this worker last could not record check-ins, or else a time long past.
func (s *Store) Missed() time.Time { return time.UnixMilli(s.missed.Load()) }

// NoteMiss notes that check-ins cannot be recorded now, so that no cluster is blamed for its silence.
func (s *Store) NoteMiss() { s.missed.Store(time.Now().UnixMilli()) }

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// Update runs change in a transaction, which it commits unless change fails.
// Change may be run again, so it must start from what it reads.
// It fails with [ErrNewer] once a newer worker has migrated the store.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	return s.update(ctx, wholeStore, change)
}

// maxDeadlocks is how often a transaction is run again after PostgreSQL has ended it for another's sake.
const maxDeadlocks = 5

func (s *Store) update(ctx context.Context, of scope, change func(*Tx) error) error {
	asked := time.Now()
	done, err := s.turns.take(ctx, of)
	if err != nil {
		s.noteWait(asked)
		return s.writeFailed(ctx, err)
	}
	defer done()
	for deadlocks := 0; ; deadlocks++ {
		if err := s.attempt(ctx, of, asked, change); !isDeadlock(err) || deadlocks == maxDeadlocks {
			return err
		}
	}
}

func (s *Store) noteWait(since time.Time) {
	if time.Since(since) >= stall {
		s.NoteMiss()
	}
}

func (s *Store) attempt(ctx context.Context, of scope, asked time.Time, change func(*Tx) error) error {
	tx, err := s.begin(ctx, s.writer, of)
	s.noteWait(asked)
	if err != nil {
		return s.writeFailed(ctx, err)
	}
	defer tx.Rollback() // After a commit there is nothing to roll back.
	open := &Tx{Queries: Queries{db: tx, keys: s.keys, dialect: s.dialect}, scope: of}
	if err = open.admit(ctx); err == nil {
		err = change(open)
	}
	if err = cmp.Or(err, open.failed); err != nil {
		if IsFull(err) {
			s.NoteMiss()
		}
		return err
	}
	if err := tx.Commit(); err != nil {
		return s.writeFailed(ctx, err)
	}
	return nil
}

// writeFailed notes a failed begin or commit as a miss, unless the caller gave up.
func (s *Store) writeFailed(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		s.NoteMiss()
	}
	return failure(ctx, "write to", err)
}
