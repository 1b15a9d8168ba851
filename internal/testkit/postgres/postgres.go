// Package postgres runs a real PostgreSQL server on loopback, in a temporary folder.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

// Password is that of the users which NewDatabase makes. Tests look for it where it must not be.
const Password = "swordfish-7c1e"

const (
	superuser    = "postgres"
	startTimeout = 2 * time.Minute
)

// Server is a PostgreSQL server. It keeps its address and its data until Close.
type Server struct {
	// Address is its HOST:PORT.
	Address string

	dir, bin string
	confine  func(*syscall.SysProcAttr)
	current  *process.Process
	serial   atomic.Int64
}

// New makes a server and starts it.
func New(ctx context.Context) (s *Server, err error) {
	s = &Server{}
	if s.Address, err = port.Reserve(ctx); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "slipway-postgres-"); err != nil {
		return nil, err
	}
	if err = s.initialize(ctx); err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) initialize(ctx context.Context) error {
	program, err := programs.Find(ctx, "postgres")
	if err != nil {
		return err
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return err
	}
	s.bin = filepath.Dir(program)
	if s.confine, err = process.LeaveRoot(s.spec("postgres", "--version")); err != nil {
		return fmt.Errorf("prepare PostgreSQL for an unprivileged user: %w", err)
	}
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	if err := os.Chmod(filepath.Join(s.dir, "password"), 0o644); err != nil { // Whatever the umask. The folder is private.
		return err
	}
	return process.Run(s.spec("initdb", "--pgdata=data", "--username="+superuser, "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync"))
}

func (s *Server) spec(name string, args ...string) process.Spec {
	return process.Spec{
		Path: filepath.Join(s.bin, name), Args: args, Env: []string{"LC_ALL=C", "TZ=GMT"},
		Log: filepath.Join(s.dir, "postgres.log"), Confine: s.confine, Dir: s.dir,
	}
}

// Start starts the server again after Stop, and waits until it takes connections.
func (s *Server) Start(ctx context.Context) (err error) {
	host, number, _ := net.SplitHostPort(s.Address)
	// Without fsync, a commit still outlives the server, though not the machine.
	s.current, err = process.Start(s.spec("postgres", "-D", "data", "-h", host, "-p", number,
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=32MB"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.current.WaitReady(ctx, func(ctx context.Context) error { return s.exec(ctx, "SELECT 1") })
}

// Stop ends the server as a crash would: sessions are cut off, and the next Start recovers from the log.
func (s *Server) Stop() {
	if s.current != nil {
		s.current.Signal(syscall.SIGQUIT)
		<-s.current.Done()
	}
}

// Close stops the server and deletes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// NewDatabase makes an empty database with an owner of its own, who is no superuser, and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprintf("test%d", s.serial.Add(1))
	return s.url(name), s.Create(ctx, name, name, Password)
}

// Create is NewDatabase with given names, which must need no quoting.
func (s *Server) Create(ctx context.Context, database, owner, password string) error {
	return s.exec(ctx, fmt.Sprintf("CREATE USER %s PASSWORD '%s'", owner, password), fmt.Sprintf("CREATE DATABASE %s OWNER %s", database, owner))
}

func (s *Server) url(name string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(name, Password), Host: s.Address, Path: "/" + name, RawQuery: "sslmode=disable"}
	return u.String()
}

func (s *Server) exec(ctx context.Context, statements ...string) error {
	conn, err := pgx.Connect(ctx, s.url(superuser))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// PID returns the ID of the server's first process.
func (s *Server) PID() int { return s.current.PID() }
