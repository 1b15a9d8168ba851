package child

import (
	"context"
	"fmt"
	"time"
)

// patience is how long a request waits for the first child before it takes
// another. Most work is over sooner than a process starts.
const patience = 500 * time.Millisecond

// Pool runs a job's requests. Each child has one request at a time, so one that is stopped fails alone.
type Pool[In, Out any] struct {
	name   string
	limits Limits
	// first and spare hold the places that are free. A place is nil until it has had a child.
	first, spare chan *process
}

// Pool returns a pool with no child yet. It needs no closing: children end when idle, and with their parent.
func (j Job[In, Out]) Pool(limits Limits) *Pool[In, Out] {
	p := &Pool[In, Out]{name: j.Name, limits: limits, first: make(chan *process, 1), spare: make(chan *process, limits.Children-1)}
	p.first <- nil
	for range cap(p.spare) {
		p.spare <- nil
	}
	return p
}

// Do runs one request. Answer serves the work's questions, and may be nil if it asks none.
// The error is ErrMemory, ErrTime, a *WorkError, a *DiedError, the cause of
// ctx's end, or the failure to reach a child.
func (p *Pool[In, Out]) Do(ctx context.Context, in In, answer Ask) (Out, error) {
	var none Out
	child, home, err := p.take(ctx)
	if err != nil {
		return none, err
	}
	defer func() { home <- child }()
	if child == nil || !child.wake() {
		child, err = start(p.name, p.limits.Memory)
		if err != nil {
			return none, fmt.Errorf("start a child process to %s: %w", p.name, err)
		}
	}
	defer child.rest(p.limits.Idle)

	watch := child.watch(ctx, p.limits)
	defer watch.stop()
	message := toChild[In]{In: in}
	for {
		var reply toParent[Out]
		if err := child.exchange(message, &reply); err != nil {
			return none, child.failure(err)
		}
		if reply.Err != nil {
			return none, reply.Err
		}
		if !reply.Asks {
			return reply.Out, nil
		}
		watch.pauseDuring(func() { message = toChild[In]{Answer: answer(reply.Question)} })
	}
}

// take waits for a free place, and returns where to put it back.
func (p *Pool[In, Out]) take(ctx context.Context) (*process, chan *process, error) {
	var spare chan *process
	impatient := time.After(patience)
	for ctx.Err() == nil {
		select {
		case child := <-p.first:
			return child, p.first, nil
		case child := <-spare:
			return child, p.spare, nil
		case <-impatient:
			spare = p.spare
		case <-ctx.Done():
		}
	}
	return nil, nil, context.Cause(ctx)
}
