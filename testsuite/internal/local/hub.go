package local

import (
	"context"
	"crypto/tls"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/port"
	"github.com/slipway-cd/slipway/internal/testkit/process"
)

const hubStartTimeout = 3 * time.Minute

// Hub is one worker, as a rule with its embedded Temporal. It keeps its addresses and its data across restarts.
type Hub struct {
	Daemon
	// Data is the worker's data folder.
	Data string
	// Address, UI and Temporal are each a HOST:PORT.
	Address, UI, Temporal string

	programs string
}

// NewHub prepares a hub that runs the programs in one folder and keeps its files in dir.
func NewHub(ctx context.Context, programs, dir string, flags ...string) (*Hub, error) {
	h := &Hub{Data: filepath.Join(dir, "data"), programs: programs}
	for _, address := range []*string{&h.Address, &h.UI, &h.Temporal} {
		var err error
		if *address, err = port.Reserve(ctx); err != nil {
			return nil, err
		}
	}
	h.Daemon = Daemon{
		Path: filepath.Join(programs, Worker),
		Args: append([]string{"--data", h.Data, "--listen", h.Address, "--ui", h.UI, "--embedded-temporal", h.Temporal}, flags...),
		Log:  filepath.Join(dir, "worker.log"),
	}
	return h, nil
}

// NewWorker prepares one of several workers, whose store and Temporal its caller must name.
// Its files are in dir, under the given name.
func NewWorker(ctx context.Context, programs, dir, name string) (*Hub, error) {
	address, err := port.Reserve(ctx)
	h := &Hub{Data: filepath.Join(dir, name), Address: address, programs: programs}
	h.Daemon = Daemon{Path: filepath.Join(programs, Worker), Args: []string{"--data", h.Data, "--listen", address}, Log: h.Data + ".log"}
	return h, err
}

// URL is where agents and the CLI reach the hub.
func (h *Hub) URL() string { return "https://" + h.Address }

// Config is the path of the administrator's settings for the CLI.
func (h *Hub) Config() string { return filepath.Join(h.Data, api.ConfigFile) }

// Start starts the worker, and waits until it serves.
func (h *Hub) Start(ctx context.Context) error {
	if err := h.Daemon.Start(); err != nil {
		return err
	}
	return h.WaitReady(ctx)
}

// WaitReady waits until the running worker serves.
func (h *Hub) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hubStartTimeout)
	defer cancel()
	// The hub has yet to make its CA, and the probe sends nothing secret.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	return h.Process().WaitReady(ctx, process.Get(transport, h.URL()+"/readyz"))
}

// Command returns the CLI, set up as this hub's administrator.
func (h *Hub) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(h.programs, CLI), args...)
	cmd.Env = Environment("SLIPWAY_CONFIG=" + h.Config())
	return cmd
}

// NewAgent prepares an agent that joins with token.
func (h *Hub) NewAgent(token, kubeconfig, log string) *Daemon {
	return &Daemon{Path: filepath.Join(h.programs, Agent), Args: []string{"--join", token, "--kubeconfig", kubeconfig}, Log: log}
}
