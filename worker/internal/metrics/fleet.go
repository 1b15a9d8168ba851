// Package metrics measures the hub. What it says of the fleet comes from the
// store, so every worker gives the same answer.
package metrics

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/telemetry"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const (
	// readTimeout bounds how long a store that hangs leaves its last figures standing.
	readTimeout = 2 * time.Minute
	// restFactor keeps reading a large fleet to a twentieth of a core, unless that would leave it unread for over maxRest.
	restFactor = 19
	maxRest    = time.Minute
)

var (
	storeUpDesc = prometheus.NewDesc("slipway_store_up",
		"Whether this worker's last reading of the store succeeded. While it is 0, the fleet's metrics are left out.", nil, nil)
	clustersDesc = prometheus.NewDesc("slipway_clusters",
		"Clusters, by state.", []string{"workspace", "state"}, nil)
	releasesDesc = prometheus.NewDesc("slipway_releases",
		"Releases, by state. Those of a cluster that is not online are Pending.", []string{"workspace", "source", "state"}, nil)
	waitDesc = prometheus.NewDesc("slipway_release_oldest_wait_seconds",
		"The longest that a release has been Pending, Waiting, Applying or NotReady, where its cluster is online and nothing is paused.", []string{"workspace", "source"}, nil)
	rolloutsDesc = prometheus.NewDesc("slipway_rollouts",
		"Rollouts that have not ended, by state.", []string{"workspace", "source", "state"}, nil)
	rolloutAgeDesc = prometheus.NewDesc("slipway_rollout_oldest_age_seconds",
		"The time since the oldest rollout that has not ended was asked for.", []string{"workspace", "source"}, nil)
	durationDesc = prometheus.NewDesc("slipway_rollout_duration_seconds",
		"The time from request to end of all of the hub's rollouts, waits included.", []string{"kind", "state"}, nil)
	pollFailedDesc = prometheus.NewDesc("slipway_source_last_poll_failed",
		"Whether the source's last poll failed.", []string{"workspace", "source"}, nil)
	rolloutFailedDesc = prometheus.NewDesc("slipway_source_last_rollout_failed",
		"Whether the source's last rollout to end failed, catch-ups, pins and automatic undos aside.", []string{"workspace", "source"}, nil)
	prunedDesc = prometheus.NewDesc("slipway_prune_last_success_timestamp_seconds",
		"When a worker last finished pruning the store, or 0 if none has. It is left out if pruning is off.", nil, nil)

	rolloutKinds = []api.RolloutKind{api.KindDeploy, api.KindFollow, api.KindPromote, api.KindInputs, api.KindCatchUp, api.KindRetry, api.KindUndo, api.KindRollback, api.KindPin, api.KindRemove}
	openStates   = []api.RolloutState{api.RolloutPending, api.RolloutRunning, api.RolloutAwaitingApproval, api.RolloutPaused}
	finalStates  = []api.RolloutState{api.RolloutSucceeded, api.RolloutFailed, api.RolloutAborted, api.RolloutSuperseded}
)

// Fleet serves the last reading of the store, so a scrape costs no query.
type Fleet struct {
	reader reader
	// pruning is whether this worker prunes.
	pruning bool
	log     *zap.Logger
	// last is nil before the first reading, and after one that failed.
	last atomic.Pointer[reading]
}

// NewFleet returns a collector. Call Run too.
func NewFleet(p *planner.Planner, pruning bool, log *zap.Logger) *Fleet {
	return &Fleet{reader: reader{store: p.Store, planner: p, known: map[holder]held{}}, pruning: pruning, log: log}
}

// Run reads the store once a check-in interval, or less often if that is slow, until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	for failing := false; ; {
		began := time.Now()
		err := f.refresh(ctx)
		rest := min(restFactor*time.Since(began), maxRest)
		if err != nil {
			if rest = 0; !failing && ctx.Err() == nil {
				f.log.Error("Cannot read the fleet's metrics", zap.Error(err))
			}
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(rest, f.reader.planner.Timing.CheckIn.Std())):
		}
	}
}

func (f *Fleet) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r, err := f.reader.read(ctx)
	f.last.Store(r)
	return err
}

// Describe implements prometheus.Collector.
func (f *Fleet) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		storeUpDesc, clustersDesc, releasesDesc, waitDesc, rolloutsDesc, rolloutAgeDesc, durationDesc, pollFailedDesc, rolloutFailedDesc, prunedDesc,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. What could not be read is absent, since a zero would look healthy.
func (f *Fleet) Collect(out chan<- prometheus.Metric) {
	r, now := f.last.Load(), time.Now()
	out <- telemetry.Gauge(storeUpDesc, telemetry.Bool(r != nil))
	if r == nil {
		return
	}
	for workspace, states := range r.clusters {
		for state, n := range states {
			out <- telemetry.Gauge(clustersDesc, float64(n), workspace, string(state))
		}
	}
	for _, s := range r.sources {
		workspace, name := s.ref.Workspace, s.ref.Name
		for i, state := range telemetry.States {
			out <- telemetry.Gauge(releasesDesc, float64(s.releases.Counts[i]), workspace, name, string(state))
		}
		for _, state := range openStates {
			out <- telemetry.Gauge(rolloutsDesc, float64(s.rollouts[state]), workspace, name, string(state))
		}
		out <- telemetry.Gauge(waitDesc, telemetry.Age(s.releases.WaitingSince, now), workspace, name)
		out <- telemetry.Gauge(rolloutAgeDesc, telemetry.Age(s.rollingSince, now), workspace, name)
		out <- telemetry.Gauge(pollFailedDesc, telemetry.Bool(s.pollFailed), workspace, name)
		out <- telemetry.Gauge(rolloutFailedDesc, telemetry.Bool(s.rolloutFailed), workspace, name)
	}
	for _, kind := range rolloutKinds {
		for _, state := range finalStates {
			out <- durations(r.totals, kind, state)
		}
	}
	if f.pruning {
		out <- telemetry.Gauge(prunedDesc, float64(max(0, r.pruned.Unix())))
	}
}

func durations(totals []store.RolloutTotal, kind api.RolloutKind, state api.RolloutState) prometheus.Metric {
	var count, millis int64
	buckets := make(map[float64]uint64, len(store.RolloutBuckets))
	for _, bound := range store.RolloutBuckets {
		buckets[float64(bound)] = 0
	}
	for _, t := range totals {
		if api.RolloutKind(t.Kind) != kind || api.RolloutState(t.State) != state {
			continue
		}
		count, millis = count+t.Rollouts, millis+t.Millis
		for _, bound := range store.RolloutBuckets {
			if t.Bucket <= bound {
				buckets[float64(bound)] += uint64(t.Rollouts)
			}
		}
	}
	return prometheus.MustNewConstHistogram(durationDesc, uint64(count), float64(millis)/1000, buckets, string(kind), string(state))
}
