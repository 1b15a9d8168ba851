// Package telemetry serves what --metrics-listen promises, for the worker and
// the agent alike: /metrics, /healthz and /readyz, over plain HTTP.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/version"
)

const (
	requestTimeout = 30 * time.Second
	maxScrapes     = 8
)

// Address is the value of --metrics-listen. Empty means off.
type Address string

// Register adds the flag.
func (a *Address) Register(flags *pflag.FlagSet) {
	flags.StringVar((*string)(a), "metrics-listen", "", "`HOST:PORT` for /metrics, /healthz and /readyz, over plain HTTP with no login (default off)")
}

// Check reports an address that nothing could listen on.
func (a Address) Check() error {
	if a == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(string(a))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("--metrics-listen %q is not HOST:PORT: write it like :9090 or 127.0.0.1:9090", a)
	}
	return nil
}

// Server is alive from the start, and ready once it is told so.
type Server struct {
	// Registry starts with the build, the process and the Go runtime.
	Registry *prometheus.Registry

	ready atomic.Pointer[func(context.Context) error]
	http  *http.Server
}

// Listen serves until Close. With no address, the Server serves nobody.
func Listen(ctx context.Context, address Address, log *zap.Logger) (*Server, error) {
	s := &Server{Registry: prometheus.NewRegistry()}
	s.NotReady("starting")
	s.http = &http.Server{
		Handler:     s.routes(log),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	if address == "" {
		return s, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --metrics-listen", err)
	}
	s.Registry.MustRegister(buildInfo(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	log.Info("Serving metrics and probes", zap.Stringer("address", listener.Addr()))
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Metrics and probes are no longer served", zap.Error(err))
		}
	}()
	return s, nil
}

// Close stops serving.
func (s *Server) Close() { _ = s.http.Close() }

// ReadyWhen has /readyz ask check. Anyone may read the text of its error.
func (s *Server) ReadyWhen(check func(context.Context) error) { s.ready.Store(&check) }

// Ready has /readyz succeed.
func (s *Server) Ready() { s.ReadyWhen(func(context.Context) error { return nil }) }

// NotReady has /readyz fail, and say why.
func (s *Server) NotReady(why string) {
	s.ReadyWhen(func(context.Context) error { return errors.New(why) })
}

func (s *Server) routes(log *zap.Logger) http.Handler {
	mux := http.NewServeMux()
	// Liveness asks nothing else: a restart would not mend the hub, the store or Temporal.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := (*s.ready.Load())(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Registry, promhttp.HandlerOpts{
		ErrorLog:            zap.NewStdLog(log),
		MaxRequestsInFlight: maxScrapes,
		// A compressor is larger than the answer, and the agent is short of memory.
		DisableCompression: true,
	}))
	return mux
}

// Gauge returns one sample, for a collector that works its gauges out.
func Gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// Bool is 1 for true and 0 for false.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func buildInfo() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "slipway_build_info", Help: "Always 1, labelled with the program's version.",
		ConstLabels: prometheus.Labels{"version": version.String()},
	}, func() float64 { return 1 })
}
