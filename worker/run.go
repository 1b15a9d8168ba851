package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/background"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// stopTimeout bounds each part's clean stop. Whatever it cuts short is retried.
const stopTimeout = 5 * time.Second

// hub is what a running worker is made of.
type hub struct {
	options  options
	log      *zap.Logger
	keys     *seal.Keys
	store    *store.Store
	ca       *identity.CA
	temporal client.Client
	// namespace and ui say where the workflows are.
	namespace, ui string
	// id tells this store's workers from any others in the namespace.
	id        string
	listener  net.Listener
	advertise string
	timing    wire.Timing
	probes    *telemetry.Server
}

// run opens everything in order, serves until ctx ends, and closes it in reverse.
func run(ctx context.Context, o options, log *zap.Logger) error {
	h := &hub{options: o, log: log, timing: wire.Timing{CheckIn: duration.Duration(o.checkIn)}}
	data, unlock, err := lockData(o.data)
	if err != nil {
		return err
	}
	defer unlock()
	h.options.data = data
	if err := cmp.Or(refuseHalfRestored(data), h.options.refuseCopied()); err != nil {
		return err
	}

	// A bad address is refused before anything is created. It is held only once
	// the worker can serve, so that a balancer sends nobody to one that is waiting.
	if err := h.listen(ctx); err != nil {
		return err
	}
	_ = h.listener.Close()

	// Probes come first, so that nothing kills a worker that waits for its store, or migrates it.
	if h.probes, err = telemetry.Listen(ctx, o.operate.metrics, log); err != nil {
		return err
	}
	defer h.probes.Close()
	stopProfiles, err := serveProfiles(ctx, o.operate.profiles)
	if err != nil {
		return err
	}
	defer stopProfiles()

	if err := h.awaitStore(ctx); err != nil {
		return err
	}
	defer h.store.Close()
	if h.ca, err = identity.LoadCA(ctx, h.store); err != nil {
		return err
	}

	closeTemporal, err := h.openTemporal(ctx)
	if err != nil {
		return err
	}
	defer closeTemporal()

	if err := h.listen(ctx); err != nil {
		return err
	}
	defer h.listener.Close()
	local, public := addresses(o.listen, h.listener.Addr())
	h.advertise = cmp.Or(o.advertise, public)

	config, err := h.writeAdminConfig(ctx, local)
	if err != nil {
		return err
	}
	log.Info("The hub is up", zap.String("address", h.advertise), zap.String("ui", h.ui), zap.String("config", config))
	return h.serve(ctx)
}

// idle opens nothing, so it runs whatever has become of the data folder. It is alive, and never ready.
func idle(ctx context.Context, metrics telemetry.Address, log *zap.Logger) error {
	probes, err := telemetry.Listen(ctx, metrics, log)
	if err != nil {
		return err
	}
	defer probes.Close()
	probes.NotReady("the worker is in maintenance")
	log.Warn("The hub is stopped for maintenance: start the worker without --maintenance to run it")
	<-ctx.Done()
	return nil
}

func (h *hub) listen(ctx context.Context) (err error) {
	if h.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", h.options.listen); err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	return nil
}

func (h *hub) serve(ctx context.Context) error {
	git := git.NewCache(h.options.data)
	defer git.Close()
	p := &planner.Planner{Store: h.store, Fetcher: fetch.New(h.store, git), Timing: h.timing, Started: time.Now()}
	p.Fetcher.Sandbox, p.Fetcher.RenderChart = revision.NewSandbox(), release.RenderAssigned

	loops := background.New(p, h.temporal, h.log)
	loops.Console = strings.TrimSuffix(h.advertise, "/")
	mux := web.NewMux(h.log)
	server, err := h.server(mux)
	if err != nil {
		return err
	}
	routes := h.routeOperators(mux, p, loops)
	h.routeConsole(mux)

	group, ctx := errgroup.WithContext(ctx)
	defer h.serveAgents(ctx, group, mux, p, loops)()
	h.operate(ctx, group, mux, p)
	group.Go(func() error { return h.keepWorking(ctx, routes) })
	group.Go(func() error { loops.Run(ctx); return nil })
	group.Go(func() error { h.retireWorkflows(ctx); return nil })
	group.Go(func() error { return h.keepKeys(ctx) })
	group.Go(func() error { h.keepCA(ctx); return nil })
	group.Go(func() error { h.keepOwnCertificate(ctx); return nil })
	group.Go(func() error {
		if err := server.ServeTLS(h.listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	h.log.Info("Stopping")
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if server.Shutdown(stopping) != nil {
		_ = server.Close() // Callers try again.
	}
	return group.Wait()
}

// link returns the address of a rollout's page in the Temporal UI, if there is one.
func (h *hub) link(r rollout.ID) string {
	if h.ui == "" {
		return ""
	}
	return h.ui + "/namespaces/" + url.PathEscape(h.namespace) + "/workflows/" + url.PathEscape(flow.RolloutWorkflowID(r))
}

// lockData makes the data folder, and keeps a second worker out of it.
func lockData(dir string) (absolute string, unlock func(), err error) {
	if absolute, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(absolute, 0o700)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: choose another folder with --data", err)
	}
	lock := flock.New(filepath.Join(absolute, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return "", nil, fmt.Errorf("%w: choose another folder with --data", err)
	case !locked:
		return "", nil, fmt.Errorf("another slipway-worker is using %s: stop it, or choose another folder with --data", absolute)
	}
	return absolute, func() { _ = lock.Unlock() }, nil
}

// addresses returns the URLs of a listener, for this machine and for others.
func addresses(listen string, bound net.Addr) (local, public string) {
	host, _, _ := net.SplitHostPort(listen)
	port := strconv.Itoa(bound.(*net.TCPAddr).Port) //nolint:forcetypeassert // It listens on TCP.
	at := func(host string) string { return "https://" + net.JoinHostPort(host, port) }
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		return at(host), at(host)
	}
	name, _ := os.Hostname()
	return at("127.0.0.1"), at(cmp.Or(name, "127.0.0.1"))
}
