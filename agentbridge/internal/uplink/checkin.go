package uplink

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/version"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// A short interval must not make a busy hub look like a dead one.
const minCheckInTimeout = 5 * time.Second

// keepCheckingIn checks in every interval, and soon after the report changes.
func (l *Link) keepCheckingIn(ctx context.Context, engine Engine) {
	var due time.Time
	var pause time.Duration
	var retry retries
	for ctx.Err() == nil {
		changed := engine.Changed()
		began := time.Now()
		isDue := !began.Before(due)
		if err := l.checkIn(ctx, engine, isDue); err != nil {
			due = time.Time{}
			backoff.Sleep(ctx, max(retry.failed(time.Since(began), l.interval()), transport.RetryAfter(err)))
			continue
		}
		retry = retries{}
		sent := time.Now()
		switch {
		case due.IsZero():
			// Agents that a hub's restart brought into step spread over the interval again.
			due = time.Now().Add(rand.N(l.interval())) //nolint:gosec // Jitter needs no secrecy.
		case isDue:
			due = time.Now().Add(l.interval())
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(due)):
		case <-changed:
			pause = l.gather(pause, time.Since(sent))
			backoff.Sleep(ctx, pause)
		}
	}
}

// gather returns how long to let changes gather, after a quiet spell. Each report
// is sent whole, so an agent that stays busy sends fewer.
func (l *Link) gather(last, quiet time.Duration) time.Duration {
	if quiet > last {
		return min(l.interval()/20, time.Second)
	}
	return min(2*last, l.interval()/4, 3*time.Second)
}

// checkIn returns nil once the hub holds the current report. Unless always is
// set, it sends nothing if the hub has acknowledged that report already.
func (l *Link) checkIn(ctx context.Context, engine Engine, always bool) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	report := engine.Report()
	encoded, err := json.Marshal(report)
	if err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	checkIn := wire.CheckIn{
		ClusterUID:        l.agent.ClusterUID,
		Instance:          l.agent.Instance,
		AgentVersion:      version.String(),
		KubernetesVersion: l.agent.KubernetesVersion,
		CA:                l.client.Load().saved.CA,
		ReportDigest:      digest.Of(encoded),
	}
	if checkIn.ReportDigest != l.acknowledged {
		checkIn.Report = &report
	} else if !always {
		return nil
	}

	// If the answer is lost, nobody knows which report the hub holds.
	l.acknowledged = ""
	welcome, err := l.send(ctx, checkIn)
	if err == nil && welcome.Resend && checkIn.Report == nil {
		checkIn.Report = &report
		welcome, err = l.send(ctx, checkIn)
	}
	if err != nil {
		if ctx.Err() == nil {
			l.wentOffline(err)
		}
		return err
	}
	if !welcome.Resend {
		l.acknowledged = checkIn.ReportDigest
	}
	if welcome.Timing.CheckIn > 0 {
		l.timing.Store(&welcome.Timing)
	}
	if err := engine.Pause(ctx, welcome.Paused, welcome.PausedSources); err != nil {
		l.log.Warn("cannot record the hub's pauses: they hold until the agent restarts", zap.Error(err))
	}
	l.cameOnline(welcome)

	ctx, cancel := l.bounded(ctx)
	defer cancel()
	l.client.Load().follow(ctx, welcome)
	return nil
}

func (l *Link) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(l.interval(), minCheckInTimeout))
}

func (l *Link) send(ctx context.Context, checkIn wire.CheckIn) (wire.Welcome, error) {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	return l.client.Load().checkIn(ctx, checkIn)
}

func (l *Link) wentOffline(err error) {
	l.online.Store(false)
	if err.Error() == l.lastFailure {
		return
	}
	l.lastFailure = err.Error()
	if refused(err) {
		l.log.Error("the hub refuses this agent: its releases keep running; restart it with a token from `slipway cluster token`", zap.Error(err))
	} else {
		l.log.Warn("cannot check in: trying again", zap.Error(err))
	}
}

func (l *Link) cameOnline(welcome wire.Welcome) {
	if l.online.Swap(true) {
		return
	}
	if l.lastFailure != "" {
		// Fetches that began in the outage would sit out their deadline on dead connections.
		for key := range l.fetches.Range {
			if cancel, ok := key.(*context.CancelFunc); ok {
				(*cancel)()
			}
		}
	}
	l.lastFailure = ""
	l.log.Info("checked in", zap.String("workspace", welcome.Workspace), zap.String("cluster", welcome.Cluster))
	if name := l.client.Load().joiner.Name; name != "" && name != welcome.Cluster {
		l.log.Warn("--name is ignored: a cluster keeps the name under which it joined", zap.String("name", name), zap.String("cluster", welcome.Cluster))
	}
	select {
	case l.recovered <- struct{}{}:
	default:
	}
}
