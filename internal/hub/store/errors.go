package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

var (
	// ErrNotFound means that there is no such row.
	ErrNotFound = errors.New("not found")
	// ErrUnreachable means that PostgreSQL is down, starting, failing over or out of connections, so that waiting may help.
	ErrUnreachable = errors.New("it does not take connections")
)

// PostgreSQL's error codes, and one class of them.
const (
	postgresDiskFull             = "53100"
	postgresTooManyConnections   = "53300"
	postgresDeadlock             = "40P01"
	postgresOperatorIntervention = "57"
)

// lostConnection has the driver's words for a server that went away. Which it uses depends on when it noticed.
var lostConnection = []error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed}

// failure words an error of the database. A caller's own deadline says nothing of whether that is reachable.
func failure(ctx context.Context, verb string, err error) error {
	if ctx.Err() == nil {
		err = unreachable(err)
	}
	return fmt.Errorf("%s the store: %w", verb, err)
}

// unreachable marks the errors of a server that is down, starting or full, and not those of one that refuses.
func unreachable(err error) error {
	var down bool
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		down = answer.Code == postgresTooManyConnections || strings.HasPrefix(answer.Code, postgresOperatorIntervention)
	} else {
		_, network := errors.AsType[net.Error](err)
		down = network || slices.ContainsFunc(lostConnection, func(lost error) bool { return errors.Is(err, lost) })
	}
	if down || errors.Is(err, errNotPrimary) {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return err
}

func isDeadlock(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == postgresDeadlock
}

// IsFull reports whether a write, to the store or to a file, failed for want
// of space. SQLite does not say why the system refused a write, so a disk that
// is failing can pass for one that is over its quota.
func IsFull(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		code := e.Code()
		return code == sqlitelib.SQLITE_FULL || code == sqlitelib.SQLITE_IOERR_WRITE || code == sqlitelib.SQLITE_IOERR_SHMSIZE
	}
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code == postgresDiskFull
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}
