package uplink

import (
	"context"
	"time"
)

const (
	// askPatience is how long a write waits for the hub's word on pauses.
	askPatience = 2 * time.Second
	// firstAskPatience also allows for an agent that is still starting.
	firstAskPatience = 10 * time.Second
)

// AskForPauses returns once a check-in that began after the call has ended, and
// so has put the hub's pauses in force. It gives up soon on a hub that does not
// answer, for the agent looks after its releases without one.
func (l *Link) AskForPauses(ctx context.Context) {
	patience := askPatience
	if l.client.Load() == nil {
		patience = firstAskPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	answered := make(chan struct{})
	select {
	case l.asks <- answered:
	case <-ctx.Done():
		return
	}
	select {
	case <-answered:
	case <-ctx.Done():
	}
}

// keepAnswering makes one check-in for all who ask at a time. It outlives an
// asker's patience, so that the hub never has two of this agent's at once.
func (l *Link) keepAnswering(ctx context.Context, engine Engine) {
	for {
		var askers []chan struct{}
		select {
		case first := <-l.asks:
			askers = append(l.waitingAskers(), first)
		case <-ctx.Done():
			return
		}
		// A failure is logged there, and the regular check-ins try again.
		_ = l.checkIn(ctx, engine, true)
		for _, answered := range askers {
			close(answered)
		}
	}
}

func (l *Link) waitingAskers() []chan struct{} {
	var askers []chan struct{}
	for {
		select {
		case next := <-l.asks:
			askers = append(askers, next)
		default:
			return askers
		}
	}
}
