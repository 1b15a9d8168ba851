package metrics

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-cd/slipway/internal/base/telemetry"
)

// Requests registers this worker's requests, and returns what counts one.
// Route is a pattern, so no caller can add series.
func Requests(registry prometheus.Registerer) func(route string, status int, took time.Duration) {
	count := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "slipway_http_requests_total", Help: "Requests that this worker has answered.",
	}, []string{"route", "code"})
	duration := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "slipway_http_request_duration_seconds", Help: "How long this worker took to answer, WebSockets aside.",
		Buckets: []float64{0.005, 0.025, 0.1, 0.5, 2.5, 10, 60},
	}, []string{"route"})
	registry.MustRegister(count, duration)
	return func(route string, status int, took time.Duration) {
		count.WithLabelValues(route, strconv.Itoa(status)).Inc()
		if status != http.StatusSwitchingProtocols {
			duration.WithLabelValues(route).Observe(took.Seconds())
		}
	}
}

// Temporal asks at each scrape whether Temporal answers. Ask must have a deadline of its own.
func Temporal(ctx context.Context, ask func(context.Context) error) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "slipway_temporal_up", Help: "Whether Temporal answers this worker.",
	}, func() float64 { return telemetry.Bool(ask(ctx) == nil) })
}
