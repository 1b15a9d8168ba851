// Package child runs work in a long-lived child process of the same executable,
// where it can be stopped when it takes too much memory or time.
//
// The package that owns the work declares a Job, and calls its Serve from init:
//
//	var job = child.Job[Request, Result]{Name: "render", Work: render}
//
//	func init() { job.Serve() }
//
// Every program and test that links the package can then be its own child.
package child

import (
	"errors"
	"fmt"
	"time"
)

// Job is one kind of work. In and Out travel as gob, which drops unexported
// fields and does not tell empty from nil.
type Job[In, Out any] struct {
	// Name is unique in the executable. It shows in the child's command line.
	Name string
	// Work runs in the child, for one request at a time. Only the text of its error reaches the parent.
	Work func(in In, ask Ask) (Out, error)
}

// Ask puts a question from the work to the caller of Do, and returns the answer. It is not for concurrent use.
type Ask func(question []byte) (answer []byte)

// Limits bound a Pool.
type Limits struct {
	// Memory is the bytes that each child may hold, without the executable's own
	// pages and the processes that it starts. It is checked every few milliseconds.
	Memory int64
	// Time is how long one request may run. Waiting for a child or for an answer does not count.
	Time time.Duration
	// Children is how many may run at once, and at least 1.
	Children int
	// Idle is how long a child stays without a request.
	Idle time.Duration
}

// The errors of work that was stopped. The same request would be stopped again.
var (
	ErrMemory = errors.New("over the memory limit")
	ErrTime   = errors.New("over the time limit")
)

// WorkError is the error that a Job's Work returned.
type WorkError struct{ Text string }

func (e *WorkError) Error() string { return e.Text }

// DiedError is a child that ended during a request, by a panic or somebody's signal.
type DiedError struct {
	// State is the exit status or the signal.
	State string
	// Crashed means that the child ended by itself, as in a panic.
	Crashed bool
	// Output is the start of what the child printed. It may quote the request, so Error leaves it out.
	Output string
}

func (e *DiedError) Error() string { return fmt.Sprintf("the child process ended (%s)", e.State) }

// toChild is a request, or the answer to a question.
type toChild[In any] struct {
	In     In
	Answer []byte
}

// toParent is a result, or a question.
type toParent[Out any] struct {
	Out      Out
	Err      *WorkError
	Asks     bool
	Question []byte
}
