package activities

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// largeRecord is the most clusters that are recorded without waiting in line.
	largeRecord = 20
	// maxInTransit is how many sets may be on their way to clusters before a large group waits.
	maxInTransit = 500
)

// traffic is what pacing asks of the store.
type traffic interface {
	Rollout(context.Context, rollout.ID) (rollout.Rollout, error)
	SetsInTransit(context.Context) (int, error)
}

// pace has large waves start as fast as the hub can serve them. Started at once, they
// would hold up check-ins and each other, until healthy clusters seemed offline.
//
// A set counts only until its cluster reports it, so slow releases hold nobody back.
type pace struct {
	traffic traffic
	timing  wire.Timing
	turn    chan struct{}
}

func newPace(t traffic, timing wire.Timing) *pace {
	return &pace{traffic: t, timing: timing, turn: make(chan struct{}, 1)}
}

// limit has a worker record large groups of clusters one after the other. An undo or a rollback does not wait.
func (p *pace) limit(record func(context.Context, flow.Turns) (flow.Recorded, error)) func(context.Context, flow.Turns) (flow.Recorded, error) {
	return func(ctx context.Context, in flow.Turns) (flow.Recorded, error) {
		if len(in.Members) <= largeRecord {
			return record(ctx, in)
		}
		r, err := p.traffic.Rollout(ctx, in.Rollout)
		if err != nil {
			return flow.Recorded{}, err
		}
		if r.Traits().Urgent {
			return record(ctx, in)
		}
		select {
		case p.turn <- struct{}{}:
			defer func() { <-p.turn }()
		case <-ctx.Done():
			return flow.Recorded{}, ctx.Err()
		}
		if err := p.awaitRoom(ctx); err != nil {
			return flow.Recorded{}, err
		}
		return record(ctx, in)
	}
}

// awaitRoom gives up once the sets that it waits for would have timed out, so nothing hangs on one that is stuck.
func (p *pace) awaitRoom(ctx context.Context) error {
	for deadline := time.Now().Add(p.timing.Offline()); time.Now().Before(deadline); {
		n, err := p.traffic.SetsInTransit(ctx)
		if err != nil {
			return fmt.Errorf("count the sets on their way to clusters: %w", err)
		}
		if n < maxInTransit {
			return nil
		}
		if err := sleep(ctx, p.timing.CheckIn.Std()/40); err != nil {
			return err
		}
	}
	return nil
}
