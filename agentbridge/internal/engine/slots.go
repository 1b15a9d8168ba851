package engine

import (
	"context"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	helmConcurrency    = 4
	previewConcurrency = 2
	// Content of up to lightContent bytes takes little memory, and its run mostly
	// waits for the API server, which serves many requests at once more cheaply than few.
	lightContent     = 64 << 10
	lightConcurrency = 16
	// A run that takes longer than this is waiting, for a hook or a webhook, and gives up its slot.
	slotTerm = 5 * time.Second
	// On a strained API server every run is slow. More runs would slow it
	// further, until requests time out and the agent cannot renew its Lease.
	strainedTerm = time.Minute
)

// slots bounds the work that takes CPU and memory.
type slots struct {
	taken    chan struct{}
	strained func() bool
}

func newSlots(count int, strained func() bool) slots {
	return slots{taken: make(chan struct{}, count), strained: strained}
}

type slot struct {
	// free may be called any number of times.
	free func()
}

func (s slots) take(ctx context.Context) (*slot, error) {
	select {
	case s.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	giveBack := sync.OnceFunc(func() { <-s.taken })
	term := time.AfterFunc(slotTerm, func() {
		if !s.strained() {
			giveBack()
		}
	})
	longest := time.AfterFunc(strainedTerm, giveBack)
	return &slot{free: func() {
		term.Stop()
		longest.Stop()
		giveBack()
	}}, nil
}

func (s slots) inUse() bool { return len(s.taken) > 0 }

// weightOf returns the bytes that a run of Helm starts from.
func weightOf(in release.Input) int {
	weight := len(in.Content.Manifests) + len(in.Spec.Values)
	trees := []map[string][]byte{in.Content.Chart}
	if in.Content.PostRender != nil {
		trees = append(trees, in.Content.PostRender.Files)
	}
	for _, c := range in.Spec.Copies {
		trees = append(trees, c.Data)
	}
	for _, files := range trees {
		for _, data := range files {
			weight += len(data)
		}
	}
	return weight
}

// lockRelease makes the caller a release's only writer. An owner has few rivals:
// a removal, another source's owner, and its own predecessor winding down.
func (e *Engine) lockRelease(ctx context.Context, name assignment.Release) (unlock func(), err error) {
	for {
		e.mu.Lock()
		busy, taken := e.writing[name]
		if !taken {
			busy = make(chan struct{})
			e.writing[name] = busy
		}
		e.mu.Unlock()
		if !taken {
			return func() {
				e.mu.Lock()
				defer e.mu.Unlock()
				delete(e.writing, name)
				close(busy)
			}, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
