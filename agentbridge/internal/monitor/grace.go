package monitor

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// outageGrace is how much longer an object may be down than it took to start, unless its bundle sets a timeout.
	outageGrace = time.Minute
	// forgiveness is how many seconds of health make up for one of being down. So short outages add up.
	forgiveness = 10
)

var crashChecks = backoff.Policy{First: 500 * time.Millisecond, Max: 5 * time.Second}

// disruption tells ordinary life, such as a scale-up or a drained node, from trouble that must fail a soak.
type disruption struct {
	// since is when the object stopped being healthy, or last had more pods ready than before. It is zero while it is healthy.
	since time.Time
	// wasHealthy says that it has been seen healthy, and had is the most pods that have been ready since it last was.
	wasHealthy bool
	had        int64
	// startup is how long it took to become healthy at first, which a pod that replaces another needs too.
	startup time.Duration
	// down means that it has lost most of its pods, or has none to count.
	down bool
	// downtime is what had not been made up for at the time of the last verdict.
	downtime time.Duration
	judgedAt time.Time

	crashing bool
	checks   int
	checkAt  time.Time
}

// after returns the disruption once a verdict is taken into account. Pods is nil if they cannot be counted.
func (d disruption) after(now time.Time, state health.State, pods *health.Pods) disruption {
	if passed := now.Sub(d.judgedAt); d.down {
		d.downtime += passed
	} else {
		d.downtime = max(d.downtime-passed/forgiveness, 0)
	}
	d.judgedAt = now
	if state == health.Healthy {
		healthy := disruption{wasHealthy: true, startup: d.startup, downtime: d.downtime, judgedAt: now}
		if !d.wasHealthy && !d.since.IsZero() {
			healthy.startup, healthy.downtime = now.Sub(d.since), 0 // Its start was no outage.
		}
		if pods != nil {
			healthy.had = pods.Ready
		}
		return healthy
	}
	if d.since.IsZero() {
		d.since = now
	}
	d.down = true
	if pods != nil {
		if d.wasHealthy && pods.Ready > d.had {
			d.since, d.had = now, pods.Ready // A scale-up may go on for long, as long as it gets on.
		}
		// Pods that a scale-up has yet to bring were never available.
		expected := pods.Wanted
		if d.wasHealthy {
			expected = min(expected, d.had)
		}
		d.down = 2*pods.Ready < expected
	}
	return d
}

// graceEnds returns when a disruption that goes on as it is becomes trouble.
func (d disruption) graceEnds(options assignment.Helm) time.Time {
	if d.crashing {
		return d.since
	}
	ends := d.since.Add(options.Timeout())
	if !d.down {
		return ends
	}
	allowed := outageGrace + d.startup
	if options.TimeoutSeconds > 0 {
		allowed = options.Timeout()
	}
	return Earliest(ends, d.judgedAt.Add(allowed-d.downtime))
}

// recovering reports whether an unhealthy object is within its grace, and when to ask again.
func (m *Monitor) recovering(ctx context.Context, o *object) (bool, time.Time) {
	d := &o.disruption
	ends := d.graceEnds(m.spec.Helm)
	if o.missing || !time.Now().Before(ends) {
		return false, time.Time{}
	}
	if o.write.version != "" && !d.wasHealthy {
		// A rollout still waits for this object, so no soak needs a closer look.
		return true, ends
	}
	if time.Now().Before(d.checkAt) {
		return true, Earliest(ends, d.checkAt)
	}
	// If the pods cannot be read, the end of the grace still catches a crash loop.
	if live, err := m.read(ctx, o, false); err == nil && live != nil {
		d.crashing, _ = health.CrashLooping(ctx, m.watcher.clients.Typed.CoreV1(), live)
	}
	if d.crashing {
		o.explainAt = time.Now()
		return false, time.Time{}
	}
	d.checks++
	d.checkAt = time.Now().Add(crashChecks.Delay(d.checks))
	return true, Earliest(ends, d.checkAt)
}
