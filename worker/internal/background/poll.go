package background

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	pollTimeout = time.Minute
	maxPolls    = 32
	// pollTick is the finest that polling intervals are kept to.
	pollTick = 250 * time.Millisecond
	// pollAgain is how soon a poll whose finding could not be used is made again.
	pollAgain = 2 * time.Second
	// claimMargin is the time to store what a poll found, if it took all of its own.
	claimMargin = time.Second
)

func (l *Loops) pollLoop(ctx context.Context) {
	var (
		polls   sync.WaitGroup
		polling atomic.Int64
	)
	ticker := time.NewTicker(pollTick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			polls.Wait()
			return
		case <-ticker.C:
		case <-l.pollSoon:
		}
		due, err := l.claim(ctx, maxPolls-int(polling.Load()))
		l.report(ctx, "Cannot claim the sources that are due", flow.Source{}, err)
		if ticker.Reset(pollTick); err != nil {
			ticker.Reset(l.Timing.CheckIn.Std()) // A store that is down must not flood the log.
		}
		for _, src := range due {
			polling.Add(1)
			polls.Go(func() {
				defer polling.Add(-1)
				l.report(ctx, "Cannot poll a source", src.Ref, l.poll(ctx, src))
			})
		}
	}
}

// claim takes at most n sources that are due, by putting them off for as long as a
// poll may take. If this worker dies, they then fall due for another. Each must be
// polled at once: what a poll finds after its source is claimed again is dropped.
func (l *Loops) claim(ctx context.Context, n int) ([]store.Source, error) {
	now := time.Now()
	due, err := l.Store.SourcesDue(ctx, now, min(n, 1))
	if err != nil || len(due) == 0 {
		return nil, err
	}
	err = l.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if due, err = tx.SourcesDue(ctx, now, n); err != nil {
			return err
		}
		for i := range due {
			due[i].PollAt = now.Add(l.pollTimeout() + claimMargin).Truncate(time.Millisecond)
			if err := tx.PutSource(ctx, due[i]); err != nil {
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

func (l *Loops) pollTimeout() time.Duration {
	return min(pollTimeout, max(10*time.Second, 2*l.Timing.Offline()))
}

// poll asks the remote for its head, and starts a rollout if that is new.
func (l *Loops) poll(ctx context.Context, claimed store.Source) error {
	bounded, cancel := context.WithTimeout(ctx, l.pollTimeout())
	head, failure := l.Fetcher.Head(bounded, claimed.Ref.Workspace, claimed.Spec)
	cancel()

	var start bool
	err := l.Store.Update(ctx, func(tx *store.Tx) error {
		src, err := tx.Source(ctx, claimed.Ref)
		if err != nil {
			return err
		}
		underWay, err := tx.RolloutsUnderWay(ctx, src.Ref)
		if err != nil {
			return err
		}
		found := polled{head: head, failure: failure}
		for _, r := range underWay {
			if r.Fresh() && r.Origin.Revision == "" {
				found.unfetched = r.Started
			}
		}
		if src, start = afterPoll(claimed, src, found, time.Now()); !start {
			return tx.PutSource(ctx, src)
		}
		_, err = tx.AddRollout(ctx, &src, store.Rollout{Kind: api.KindFollow, By: store.Automatic})
		return err
	})
	if err == nil && start {
		l.Wake(ctx, claimed.Ref)
	}
	return err
}

// polled is what a poll found.
type polled struct {
	head    string
	failure error
	// unfetched, if set, is the start of a rollout that has yet to fetch, and so may get this head or a later one.
	unfetched time.Time
}

// afterPoll returns the source as a poll leaves it, and whether to roll it out.
func afterPoll(claimed, src store.Source, found polled, now time.Time) (store.Source, bool) {
	if src.Removed || src.Spec.Paused || !src.PollAt.Equal(claimed.PollAt) {
		// It was changed meanwhile, or a webhook has made it due again.
		return src, false
	}
	src.PollAt = src.NextPoll(now)
	again := now.Add(src.Spec.Interval())
	if found.failure != nil {
		if src.Poll.Problem == "" {
			src.Poll.ProblemSince = now
		}
		problems, _ := fetch.Problems(found.failure)
		src.Poll.Problem, src.PollAt = problems[0].Error(), again
		return src, false
	}

	src.Poll.Problem, src.Poll.ProblemSince = "", time.Time{}
	isNew, retrying := found.head != src.Poll.Seen, src.Poll.Failures > 0
	switch {
	case !isNew && !retrying:
		return src, false
	case !found.unfetched.IsZero():
		// It may be queued for days, so the longer it has waited, the less often the remote is asked.
		src.PollAt = now.Add(min(src.Spec.Interval(), max(pollAgain, now.Sub(found.unfetched))))
		return src, false
	case src.LastRollout != claimed.LastRollout || src.Poll.Seen != claimed.Poll.Seen:
		// What was found may be old by now. A push must not wait a whole interval for that.
		src.PollAt = now.Add(min(src.Spec.Interval(), pollAgain))
		return src, false
	case !isNew && now.Before(src.Poll.RetryAt):
		src.PollAt = again
		return src, false
	default:
		src.Poll.Seen = found.head
		return src, true
	}
}
