package agentbridge

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var (
	leaderDesc    = prometheus.NewDesc("slipway_agent_leader", "Whether this agent holds the Lease and runs the releases.", nil, nil)
	connectedDesc = prometheus.NewDesc("slipway_agent_hub_connected", "Whether the leader's last check-in succeeded.", nil, nil)
	releasesDesc  = prometheus.NewDesc("slipway_agent_releases", "The leader's releases, by state.", []string{"state"}, nil)
	waitDesc      = prometheus.NewDesc("slipway_agent_oldest_wait_seconds", "The longest that a release has been Waiting, Applying or NotReady.", nil, nil)
)

// metrics counts for the life of the process. Its gauges speak of the present
// term, so an agent that stands by says only that it does.
type metrics struct {
	applies     *prometheus.HistogramVec
	corrections prometheus.Counter
	term        atomic.Pointer[leading]
}

type leading struct {
	report func() wire.Report
	online func() bool
}

func newMetrics(registry prometheus.Registerer) *metrics {
	m := &metrics{
		applies: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "slipway_agent_apply_duration_seconds", Help: "How long Helm took to install or upgrade a release, hooks included.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900},
		}, []string{"result"}),
		corrections: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "slipway_agent_drift_corrections_total", Help: "Objects that had drifted, and were put back.",
		}),
	}
	m.applies.WithLabelValues("success")
	m.applies.WithLabelValues("failure")
	registry.MustRegister(m, m.applies, m.corrections)
	return m
}

// lead serves a term's gauges until end is called.
func (m *metrics) lead(report func() wire.Report, online func() bool) (end func()) {
	m.term.Store(&leading{report, online})
	return func() { m.term.Store(nil) }
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, connectedDesc, releasesDesc, waitDesc} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	term := m.term.Load()
	out <- telemetry.Gauge(leaderDesc, telemetry.Bool(term != nil))
	if term == nil {
		return
	}
	var releases telemetry.Releases
	for _, source := range term.report().Sources {
		releases.Count(source.Releases)
	}
	for i, state := range telemetry.States {
		if state != wire.StatePending {
			out <- telemetry.Gauge(releasesDesc, float64(releases.Counts[i]), string(state))
		}
	}
	out <- telemetry.Gauge(waitDesc, telemetry.Age(releases.WaitingSince, time.Now()))
	out <- telemetry.Gauge(connectedDesc, telemetry.Bool(term.online()))
}

// measuredHelm counts what the engine has Helm do.
type measuredHelm struct {
	*release.Manager

	metrics *metrics
}

// Apply leaves out the calls that found nothing to do, and those that a newer set or a stop cut short.
func (h measuredHelm) Apply(ctx context.Context, in release.Input) (release.Result, error) {
	began := time.Now()
	result, err := h.Manager.Apply(ctx, in)
	switch {
	case err != nil && !errors.Is(ctx.Err(), context.Canceled):
		h.metrics.applies.WithLabelValues("failure").Observe(time.Since(began).Seconds())
	case err == nil && result.Action != release.Unchanged && result.Action != release.Relabelled:
		h.metrics.applies.WithLabelValues("success").Observe(time.Since(began).Seconds())
	}
	return result, err
}

func (h measuredHelm) Restore(ctx context.Context, in release.Input, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	restored, err := h.Manager.Restore(ctx, in, object)
	if err == nil {
		h.metrics.corrections.Inc()
	}
	return restored, err
}
