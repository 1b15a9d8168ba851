package background

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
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
		l.report(ctx, "Cannot claim the sources that are due", rollout.SourceID{}, err)
		if ticker.Reset(pollTick); err != nil {
			ticker.Reset(l.planner.Timing.CheckIn.Std()) // A store that is down must not flood the log.
		}
		for _, src := range due {
			polling.Add(1)
			polls.Go(func() {
				defer polling.Add(-1)
				l.report(ctx, "Cannot poll a source", src.ID, l.poll(ctx, src))
			})
		}
	}
}

// claim takes at most n sources that are due, by putting them off for as long as a
// poll may take. If this worker dies, they then fall due for another. Each must be
// polled at once: what a poll finds after its source is claimed again is dropped.
func (l *Loops) claim(ctx context.Context, n int) ([]store.Source, error) {
	now := time.Now()
	due, err := l.store.SourcesDue(ctx, now, min(n, 1))
	if err != nil || len(due) == 0 {
		return nil, err
	}
	err = l.store.Update(ctx, func(tx *store.Tx) (err error) {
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
	return min(pollTimeout, max(10*time.Second, 2*l.planner.Timing.Offline()))
}

// poll asks the remotes for the source's head, and starts a rollout if that is new.
func (l *Loops) poll(ctx context.Context, claimed store.Source) error {
	bounded, cancel := context.WithTimeout(ctx, l.pollTimeout())
	head, failure := l.planner.Fetcher.Head(bounded, claimed)
	// Only a rollout applies objects to the hub, so each commit of a source that manages workspaces gets one.
	if failure == nil && head != claimed.Poll.Seen && !claimed.Spec.Managing() {
		l.look(bounded, claimed)
	}
	var signed recheck
	if failure == nil && head == claimed.Poll.Seen && claimed.Poll.Unsigned && !time.Now().Before(claimed.Poll.RetryAt) {
		signed = l.recheck(bounded, claimed)
	}
	cancel()

	var start bool
	err := l.store.UpdateSource(ctx, claimed.ID, func(tx *store.Tx) error {
		src, err := tx.Source(ctx, claimed.ID)
		if err != nil {
			return err
		}
		underWay, err := tx.RolloutsUnderWay(ctx, src.ID)
		if err != nil {
			return err
		}
		found := polled{head: head, failure: failure, signed: signed}
		for _, r := range underWay {
			if r.AwaitsVersion() {
				found.unfetched = r.Started
			}
		}
		if src, start = afterPoll(claimed, src, found, time.Now()); !start {
			return tx.PutSource(ctx, src)
		}
		_, err = tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindFollow, By: rollout.Automatic})
		return err
	})
	if err == nil && start {
		l.Wake(ctx, claimed.ID)
	}
	return err
}

// look fetches a new head outside Temporal, so that a commit which changes no assignment starts nothing.
// If that fails for any reason, the head stays unseen. A rollout then fetches it, and says what is wrong.
func (l *Loops) look(ctx context.Context, src store.Source) {
	latest, err := l.store.LatestRollouts(ctx, src.ID, 1)
	// After a fetch that failed, only a rollout can show that the source is mended.
	if err != nil || len(latest) == 0 || (latest[0].Traits().Fetches && latest[0].Version == 0 && latest[0].State != rollout.Succeeded && latest[0].SameAs == 0) {
		return
	}
	fetched, err := l.planner.Fetch(ctx, src, src.Source)
	if err != nil {
		return
	}
	if started, _ := l.planner.Polled(ctx, src, fetched); started != nil {
		l.Wake(ctx, src.ID)
	}
}

// recheck is what came of fetching again a head that lacked a signature. It is zero if that was not due.
type recheck struct {
	// changed means that a rollout would now succeed, or fail for another reason.
	changed bool
	retryAt time.Time
}

// recheck fetches outside Temporal, so that a head which stays unsigned fails one rollout and no more.
func (l *Loops) recheck(ctx context.Context, src store.Source) recheck {
	_, _, err := l.planner.Build(ctx, src, src.Source)
	if err == nil {
		return recheck{changed: true}
	}
	_, permanent := fetch.Problems(err)
	return recheck{changed: permanent && !fetch.Unsigned(err), retryAt: time.Now().Add(rollout.Backoff(l.planner.Timing.CheckIn.Std(), src.Poll.Failures+1))}
}

// polled is what a poll found.
type polled struct {
	head    string
	failure error
	signed  recheck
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
	case !isNew && src.Poll.Unsigned && !found.signed.changed:
		if !found.signed.retryAt.IsZero() {
			src.Poll.Failures, src.Poll.RetryAt = src.Poll.Failures+1, found.signed.retryAt
		}
		src.PollAt = again
		return src, false
	default:
		src.Poll.Seen, src.Poll.Unsigned = found.head, false
		return src, true
	}
}
