// Package gather lets callers who look up different keys at about the same time share one read.
package gather

import (
	"context"
	"sync"
	"time"
)

// Reader remembers nothing: each answer comes from a read that began after it was asked for.
type Reader[K comparable, V any] struct {
	// Spacing is the least time between the starts of two reads. After a quiet spell, a caller does not wait.
	Spacing time.Duration
	// Read leaves out the keys that it does not find. It must end by itself, since it serves several callers' contexts.
	Read func(context.Context, []K) (map[K]V, error)

	mu sync.Mutex
	// next is the batch that callers can still join, and due when it may be read.
	next *batch[K, V]
	due  time.Time
}

type batch[K comparable, V any] struct {
	keys []K
	// done is closed once found and err are set.
	done  chan struct{}
	found map[K]V
	err   error
}

// Get looks up one key.
func (r *Reader[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	b := r.join(ctx, key)
	select {
	case <-ctx.Done():
		return value, false, ctx.Err()
	case <-b.done:
		value, found = b.found[key]
		return value, found, b.err
	}
}

func (r *Reader[K, V]) join(ctx context.Context, key K) *batch[K, V] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &batch[K, V]{done: make(chan struct{})}
		time.AfterFunc(time.Until(r.due), func() { r.readNext(context.WithoutCancel(ctx)) })
	}
	r.next.keys = append(r.next.keys, key)
	return r.next
}

func (r *Reader[K, V]) readNext(ctx context.Context) {
	r.mu.Lock()
	b := r.next
	r.next, r.due = nil, time.Now().Add(r.Spacing)
	r.mu.Unlock()
	b.found, b.err = r.Read(ctx, b.keys)
	close(b.done)
}
