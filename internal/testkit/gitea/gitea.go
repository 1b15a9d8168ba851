// Package gitea runs a real Gitea on loopback, offline and in a temporary folder:
// a Git host that sends webhooks, a container registry and an OpenID Connect provider. Nothing in it can be read without the login.
package gitea

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

// The first account, which owns every repository and image. Tests look for Password where it must not be.
const (
	User     = "acme"
	Password = "tea-kettle-4b9d"
)

const startTimeout = 2 * time.Minute

// config takes the host, the port and the folder. It turns off all that would reach past loopback.
const config = `RUN_MODE = prod
WORK_PATH = %[3]s
[server]
HTTP_ADDR = %[1]s
HTTP_PORT = %[2]s
ROOT_URL = http://%[1]s:%[2]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
REQUIRE_SIGNIN_VIEW = true
[webhook]
ALLOWED_HOST_LIST = loopback
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
`

// Server is a running Gitea.
type Server struct {
	// Address is its HOST:PORT, which is also the registry's, and URL is that with http://.
	Address, URL string
	// Log is the file that it logs to, until Close.
	Log string

	dir, program string
	confine      func(*syscall.SysProcAttr)
	running      *process.Process
}

// New starts a server whose webhooks trust the CAs in caBundle, which is PEM.
func New(ctx context.Context, caBundle string) (s *Server, err error) {
	s = &Server{}
	if s.program, err = programs.Find(ctx, "gitea"); err != nil {
		return nil, err
	}
	if s.Address, err = port.Reserve(ctx); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "slipway-gitea-"); err != nil {
		return nil, err
	}
	s.URL, s.Log = "http://"+s.Address, filepath.Join(s.dir, "gitea.log")
	if err = s.initialize(caBundle); err == nil {
		err = s.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) initialize(caBundle string) (err error) {
	if s.confine, err = process.LeaveRoot(s.spec("--version")); err != nil {
		return fmt.Errorf("prepare Gitea for an unprivileged user: %w", err)
	}
	host, number, _ := net.SplitHostPort(s.Address)
	for name, text := range map[string]string{"app.ini": fmt.Sprintf(config, host, number, s.dir), "ca.pem": caBundle} {
		file := filepath.Join(s.dir, name)
		// Gitea adds its secrets to app.ini, as whoever it runs as. The folder is private.
		if err := errors.Join(os.WriteFile(file, []byte(text), 0o666), os.Chmod(file, 0o666)); err != nil {
			return err
		}
	}
	if err := process.Run(s.spec("migrate")); err != nil {
		return err
	}
	return s.AddUser(User)
}

func (s *Server) spec(args ...string) process.Spec {
	return process.Spec{
		Path: s.program, Args: append([]string{"--work-path", s.dir, "--config", filepath.Join(s.dir, "app.ini")}, args...),
		Env: []string{
			// conda-forge's build brings its own git.
			"PATH=" + filepath.Dir(s.program) + string(filepath.ListSeparator) + os.Getenv("PATH"),
			"HOME=" + s.dir, "USER=gitea", "SSL_CERT_FILE=" + filepath.Join(s.dir, "ca.pem"),
		},
		Log: s.Log, Dir: s.dir, Confine: s.confine,
	}
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.running, err = process.Start(s.spec("web")); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.running.WaitReady(ctx, process.Get(http.DefaultTransport, s.URL+"/api/healthz"))
}

// Stop ends the server as a crash would.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Kill()
	}
}

// Close stops the server and deletes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}
