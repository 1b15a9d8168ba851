package background

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const (
	maxSends = 16
	// sendClaim is the time to send a message, and to store that it was sent.
	sendClaim = notify.Timeout + 15*time.Second
	// sendGrace lets a worker that stops hear the answer to a message, which the next would otherwise send again.
	sendGrace    = 5 * time.Second
	maxSendPause = 5 * time.Minute
	// A message is tried for sendFor. One that is refused holds up later ones only for refusedFor.
	sendFor    = 24 * time.Hour
	refusedFor = 30 * time.Minute
)

// sendLoop empties the outbox. A receiver that hangs holds up no other.
func (l *Loops) sendLoop(ctx context.Context) {
	var (
		sends   sync.WaitGroup
		sending atomic.Int64
	)
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	ticker := time.NewTicker(l.planner.Timing.CheckIn.Std())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			grace := time.AfterFunc(sendGrace, cancel)
			sends.Wait()
			grace.Stop()
			return
		case <-ticker.C:
		case <-l.sendSoon:
		}
		due, err := l.claimMessages(ctx, maxSends-int(sending.Load()))
		l.report(ctx, "Cannot claim the notifications that are due", rollout.SourceID{}, err)
		for _, m := range due {
			sending.Add(1)
			sends.Go(func() {
				l.report(finishing, "Cannot send a notification", rollout.SourceID{Workspace: m.Workspace}, l.send(finishing, m))
				sending.Add(-1)
				nudge(l.sendSoon)
			})
		}
	}
}

// claimMessages takes at most n messages by putting them off. If this worker dies, they fall due for another.
func (l *Loops) claimMessages(ctx context.Context, n int) ([]store.Message, error) {
	due, err := l.store.MessagesDue(ctx, time.Now(), min(n, 1))
	if err != nil || len(due) == 0 {
		return nil, err
	}
	err = l.store.Update(ctx, func(tx *store.Tx) (err error) {
		now := time.Now()
		if due, err = tx.MessagesDue(ctx, now, n); err != nil {
			return err
		}
		for _, m := range due {
			m.SendAt = now.Add(sendClaim)
			if err := tx.ReplaceMessage(ctx, m); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return due, nil
}

// send makes one attempt, and stores how it went. It fails if the store does, or if it gives the message up.
func (l *Loops) send(ctx context.Context, m store.Message) error {
	credentials, err := store.Credentials.List(ctx, &l.store.Queries, m.Workspace)
	if err != nil {
		return fmt.Errorf("read the credentials: %w", err)
	}
	if l.Console != "" {
		m.Event.Link = l.Console + api.Pages(m.Event.Workspace).Home()
	}
	failure := notify.Send(ctx, m.Receiver, m.Event, credentials)
	if failure != nil {
		behind, err := l.store.MessagesBehind(ctx, m)
		if err != nil {
			return fmt.Errorf("read the outbox: %w", err)
		}
		if _, refused := fetch.Problems(failure); worthRetrying(time.Since(m.Event.Time), refused, behind) {
			return l.putOff(ctx, m, failure)
		}
	}
	if err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteMessage(ctx, m) }); err != nil {
		return fmt.Errorf("take a message out of the outbox: %w", err)
	}
	if failure != nil {
		return fmt.Errorf("give up the %s event of %s: %w", m.Event.Kind, m.Event.Time.Format(time.RFC3339), failure)
	}
	return nil
}

// worthRetrying is true even of a refusal, since a person can mend a credential.
func worthRetrying(age time.Duration, refused bool, behind int) bool {
	if refused && behind > 0 {
		return age < refusedFor
	}
	return age < sendFor
}

func (l *Loops) putOff(ctx context.Context, m store.Message, failure error) error {
	m.Failures++
	m.Problem = failure.Error()
	m.SendAt = time.Now().Add(min(rollout.Backoff(l.planner.Timing.CheckIn.Std(), m.Failures), maxSendPause))
	l.log.Warn("A notification was not sent, and is tried again",
		zap.String("workspace", m.Workspace), zap.Stringer("receiver", m.Receiver), zap.Error(failure))
	if err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.ReplaceMessage(ctx, m) }); err != nil {
		return fmt.Errorf("put a message off: %w", err)
	}
	return nil
}
