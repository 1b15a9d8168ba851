package activities

import (
	"context"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// largeRecord is the most clusters that are recorded without waiting in line.
const largeRecord = 20

// paced has a worker record large groups of clusters one after the other.
//
// Recording is a long run of reads, each of which queues with the agents'
// requests. So it is quick while the clusters that have started are busy with
// their own work, and slow while they keep the hub busy: a large wave starts as
// fast as the hub can serve it. Started at once, it could hold up check-ins
// until healthy clusters seemed offline.
func paced(record func(context.Context, flow.Turns) (flow.Recorded, error)) func(context.Context, flow.Turns) (flow.Recorded, error) {
	turn := make(chan struct{}, 1)
	return func(ctx context.Context, in flow.Turns) (flow.Recorded, error) {
		if len(in.Members) > largeRecord {
			select {
			case turn <- struct{}{}:
				defer func() { <-turn }()
			case <-ctx.Done():
				return flow.Recorded{}, ctx.Err()
			}
		}
		return record(ctx, in)
	}
}
