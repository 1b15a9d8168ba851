package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/prune"
	"github.com/slipway-cd/slipway/worker/internal/metrics"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	// askTimeout bounds each question behind /readyz.
	askTimeout = 2 * time.Second
	// defaultRetention is also how long the embedded Temporal keeps histories.
	defaultRetention = 30 * 24 * time.Hour
)

type operateOptions struct {
	metrics   telemetry.Address
	profiles  string
	retention time.Duration
}

func (o *operateOptions) register(flags *pflag.FlagSet) {
	o.metrics.Register(flags)
	flags.StringVar(&o.profiles, "profile-listen", "", "`HOST:PORT` for Go's profiles at /debug/pprof/, over plain HTTP with no login (default off)")
	flags.DurationVar(&o.retention, "retention", defaultRetention, "how long records and content are kept if nothing needs them: at least 1h, or 0 to keep all")
}

func (o *operateOptions) check() error {
	err := o.metrics.Check()
	if o.retention != 0 && o.retention < prune.MinRetention {
		err = errors.Join(err, fmt.Errorf("--retention %s is too short: give at least 1h, or 0 to keep everything", o.retention))
	}
	return err
}

// operate serves the probes and the metrics, and prunes the store.
func (h *hub) operate(ctx context.Context, group *errgroup.Group, mux *web.Mux, p *planner.Planner) {
	o, probes := h.options.operate, h.probes
	mux.Handle("GET /healthz", func(http.ResponseWriter, *http.Request) error { return nil })
	mux.Handle("GET /readyz", func(_ http.ResponseWriter, r *http.Request) error { return h.ready(r.Context()) })
	if o.metrics != "" {
		fleet := metrics.NewFleet(p, o.retention > 0, h.log)
		probes.Registry.MustRegister(fleet, metrics.Temporal(ctx, h.askTemporal))
		mux.Observe = metrics.Requests(probes.Registry)
		group.Go(func() error { fleet.Run(ctx); return nil })
	}
	if o.retention > 0 {
		group.Go(func() error { prune.Run(ctx, h.store, o.retention, h.log); return nil })
	}
	probes.ReadyWhen(h.ready)
	context.AfterFunc(ctx, func() { probes.NotReady("stopping") })
}

// ready notes each refusal as a miss: a balancer then sends this worker no check-ins.
func (h *hub) ready(ctx context.Context) error {
	// Anyone may ask, so a caller that hangs up must not pass for an outage.
	ctx = context.WithoutCancel(ctx)
	if h.askStore(ctx) != nil {
		h.store.NoteMiss()
		return web.Refuse(http.StatusServiceUnavailable, "the store does not answer")
	}
	if h.askTemporal(ctx) != nil {
		h.store.NoteMiss()
		return web.Refuse(http.StatusServiceUnavailable, "Temporal does not answer")
	}
	return nil
}

func (h *hub) askStore(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return h.store.Ping(ctx)
}

func (h *hub) askTemporal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err := h.temporal.CheckHealth(ctx, nil)
	return err
}
