package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// writeLock is the advisory lock that every transaction and migration holds: "slipway" in ASCII. Those of one scope share it.
const writeLock = 0x736c6970776179

// postgresWriters is how many transactions a worker has open at once.
const postgresWriters = 6

// patience bounds each wait on PostgreSQL. Tests shorten it.
var patience = struct {
	// connect is for a new connection, and for the check of one that was idle.
	connect time.Duration
	// statement is for any answer, the write lock included.
	statement time.Duration
	// silence is how long PostgreSQL lets a worker hold the write lock without a word.
	silence time.Duration
}{connect: 5 * time.Second, statement: 30 * time.Second, silence: 10 * time.Second}

func openPostgres(ctx context.Context, location string, keys *seal.Keys) (*Store, error) {
	config, err := postgresConfig(location)
	if err != nil {
		return nil, err
	}
	if err := migratePostgres(ctx, config, keys); err != nil {
		return nil, unreachable(err)
	}
	s := &Store{Queries: Queries{dialect: postgresDialect}, begin: beginPostgres}
	s.callers.Spacing = callerSpacing
	s.readers, s.writer = connect(config, &s.missed), connect(config, &s.missed)
	s.writer.SetMaxOpenConns(postgresWriters)
	s.writer.SetMaxIdleConns(postgresWriters)
	return s, nil
}

func postgresConfig(location string) (*pgx.ConnConfig, error) {
	if _, err := parseURL(location); err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(location)
	if parsing, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parsing.ConnString = Describe(location) // It hides only some of the places for a password.
	}
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = patience.connect
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "slipway-worker"
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = requirePrimary
	}
	return config, nil
}

var errNotPrimary = errors.New("it is not a primary that takes writes")

// requirePrimary passes over a standby, among a URL's hosts or behind a name that has yet
// to follow a failover. The pool would keep that connection, to read old rows and fail every write.
func requirePrimary(ctx context.Context, conn *pgconn.PgConn) error {
	if err := pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, conn); err != nil {
		return fmt.Errorf("%w: %w", errNotPrimary, err)
	}
	return nil
}

// connect returns a pool in which no call waits for ever, whatever its context.
func connect(config *pgx.ConnConfig, missed *atomic.Int64) *sql.DB {
	bounded := *config
	bounded.Tracer = tracer{patience.statement, missed}
	db := stdlib.OpenDB(bounded, stdlib.OptionShouldPing(foundDead))
	db.SetConnMaxLifetime(30 * time.Minute) // So that they follow a name that has moved.
	return db
}

// foundDead pings a connection that was idle, which the driver would do with no
// deadline. A failure closes it, so the driver's own ping then drops it at once.
func foundDead(ctx context.Context, p stdlib.ShouldPingParams) bool {
	if p.IdleDuration < time.Second {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience.connect)
	defer cancel()
	return p.Conn.PgConn().Ping(ctx) != nil
}

// tracer gives every statement a deadline, BEGIN and COMMIT included, and notes failed connections.
type tracer struct {
	timeout time.Duration
	missed  *atomic.Int64
}

type cancelKey struct{}

func (t tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (tracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
}

func (tracer) TraceConnectStart(ctx context.Context, _ pgx.TraceConnectStartData) context.Context {
	return ctx
}

func (t tracer) TraceConnectEnd(_ context.Context, data pgx.TraceConnectEndData) {
	if data.Err != nil && !errors.Is(data.Err, context.Canceled) {
		t.missed.Store(time.Now().UnixMilli())
	}
}

// beginPostgres takes a scope's locks. Serializable transactions would not need
// any, but check-ins and rollouts write the same few index pages, and the large
// transactions would lose every race. A lock's queue is fair, and readers ignore it.
//
// PostgreSQL ends the session of a holder that stops sending or receiving, so a
// frozen worker holds up the others only that long.
func beginPostgres(ctx context.Context, writer *sql.DB, of scope) (*sql.Tx, error) {
	// At a stricter level, the snapshot would date from before the wait for the lock.
	tx, err := writer.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, err
	}
	locks := fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, writeLock)
	if of != wholeStore {
		locks = fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d); SELECT pg_advisory_xact_lock_shared(%d)`, of.lock(), writeLock)
	}
	_, err = tx.ExecContext(ctx, fmt.Sprintf(
		`SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL tcp_user_timeout = %[1]d; %s`, patience.silence.Milliseconds(), locks))
	if err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// migratePostgres has a connection of its own, on which a statement may take as long as it needs.
func migratePostgres(ctx context.Context, config *pgx.ConnConfig, keys *seal.Keys) error {
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprintf(
			`SET idle_session_timeout = %d; SET idle_in_transaction_session_timeout = %[1]d`, patience.silence.Milliseconds()))
		return err
	}))
	defer db.Close()
	return migrate(ctx, goose.DialectPostgres, db, keys, goose.WithSessionLocker(migrationLock{}))
}

// migrationLock is the write lock, for a whole session. Goose's own locker
// polls, and would seldom find the lock free beside busy workers.
type migrationLock struct{}

func (migrationLock) SessionLock(ctx context.Context, conn *sql.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock($1)`, writeLock); err != nil {
		return fmt.Errorf("wait for another worker's migration: %w", err)
	}
	return nil
}

func (migrationLock) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, patience.statement)
	defer cancel()
	_, err := conn.ExecContext(ctx, `SELECT pg_advisory_unlock($1)`, writeLock)
	return err
}

func postgresExists(ctx context.Context, location string) (exists bool, err error) {
	config, err := postgresConfig(location)
	if err != nil {
		return false, err
	}
	db := connect(config, new(atomic.Int64))
	defer db.Close()
	err = db.QueryRowContext(ctx, `SELECT to_regclass('objects') IS NOT NULL`).Scan(&exists)
	return exists, unreachable(err)
}
