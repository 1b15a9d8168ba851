package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"modernc.org/sqlite"
)

// preparedSQLite is SQLite's driver with each connection keeping its statements,
// as pgx does by itself. Parsing one costs SQLite more than running it.
const preparedSQLite = "sqlite-prepared"

// maxPrepared is several times the number of the store's statements.
const maxPrepared = 256

func init() { sql.Register(preparedSQLite, preparingDriver{}) }

type preparingDriver struct{}

// connection is what database/sql uses of SQLite's, apart from running statements.
type connection interface {
	driver.Conn
	driver.ConnBeginTx
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (preparingDriver) Open(dsn string) (driver.Conn, error) {
	opened, err := new(sqlite.Driver).Open(dsn)
	if err != nil {
		return nil, err
	}
	conn, ok := opened.(connection)
	if !ok {
		return nil, errors.Join(fmt.Errorf("a %T lacks methods that the store needs", opened), opened.Close())
	}
	return &preparingConn{connection: conn, idle: map[string]statement{}}, nil
}

// preparingConn needs no lock, as database/sql holds one around every call.
type preparingConn struct {
	connection
	// idle leaves out a statement while it runs, so it is never started twice.
	idle map[string]statement
}

func (c *preparingConn) take(query string) (statement, error) {
	if s, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return s, nil
	}
	prepared, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	s, ok := prepared.(statement)
	if !ok {
		return nil, errors.Join(fmt.Errorf("a %T lacks methods that the store needs", prepared), prepared.Close())
	}
	return s, nil
}

// finish keeps a statement that ran well, and returns how it ran.
func (c *preparingConn) finish(query string, s statement, err error) error {
	if _, twin := c.idle[query]; err != nil || twin || len(c.idle) >= maxPrepared {
		_ = s.Close() // It would only repeat err.
		return err
	}
	c.idle[query] = s
	return nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.take(query)
	if err != nil {
		return nil, err
	}
	result, err := s.ExecContext(ctx, args)
	return result, c.finish(query, s, err)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.take(query)
	if err != nil {
		return nil, err
	}
	// The driver would start a goroutine to watch ctx until the first row. database/sql stops between rows.
	rows, err := s.QueryContext(context.WithoutCancel(ctx), args)
	if err != nil {
		return nil, c.finish(query, s, err)
	}
	return &preparedRows{Rows: rows, conn: c, query: query, statement: s}, nil
}

func (c *preparingConn) Close() error {
	var errs []error
	for _, s := range c.idle {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, c.connection.Close())...)
}

type preparedRows struct {
	driver.Rows
	conn      *preparingConn
	query     string
	statement statement
}

func (r *preparedRows) Close() error { return r.conn.finish(r.query, r.statement, r.Rows.Close()) }
