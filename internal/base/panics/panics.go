// Package panics carries a panic from a goroutine that nobody guards, where it
// would end the process, to the goroutine that waits for it.
package panics

import (
	"errors"
	"runtime/debug"
	"sync/atomic"
)

var errPanicked = errors.New("stopped by a panic")

// Relayed is the value of a panic that was raised again. The first value is dropped: it may hold anything.
type Relayed struct {
	// Stack is that of the goroutine where it began.
	Stack string
}

// Relay holds the first panic of some goroutines. The zero Relay is ready.
type Relay struct{ first atomic.Pointer[Relayed] }

// Do runs work, and fails if it panics. After a panic it runs nothing more.
func (r *Relay) Do(work func() error) (err error) {
	if r.first.Load() != nil {
		return errPanicked
	}
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		relayed, ok := cause.(Relayed)
		if !ok {
			relayed.Stack = string(debug.Stack())
		}
		r.first.CompareAndSwap(nil, &relayed)
		err = errPanicked
	}()
	return work()
}

// Raise panics with a Relayed if any work did.
func (r *Relay) Raise() {
	if relayed := r.first.Load(); relayed != nil {
		panic(*relayed)
	}
}
