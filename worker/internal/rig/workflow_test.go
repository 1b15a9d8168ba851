package rig

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/workflows"
)

// signalPosted wakes a workflow whose inbox has something in it.
const signalPosted = "rig: posted"

// run is one run of a workflow. The SDK's test environment only runs its
// coroutines. Time, activities and children are intercepted and given to the
// server, because that environment has a clock of its own, and cannot terminate.
type run struct {
	interceptor.WorkerInterceptorBase
	id     string
	server *server
	// parent, onParentClose and onEnd are set for a child.
	parent        *run
	onParentClose enumspb.ParentClosePolicy
	onEnd         func(result any, err error)
	// open ends when the workflow does.
	open  context.Context
	close context.CancelFunc

	mu    sync.Mutex
	env   *testsuite.TestWorkflowEnvironment
	inbox []func()

	// The rest is used only by the workflow's coroutines.
	random     *rand.Rand
	waits      []*wait
	cancel     workflow.CancelFunc
	terminated bool
}

// wait is a timer, an activity or a child that a workflow has started.
type wait struct {
	ctx    workflow.Context
	future workflow.Future
	// onCancel is called once, if ctx is cancelled before the future is ready.
	onCancel func()
}

func (w *wait) over() bool { return w.future.IsReady() || w.ctx.Err() != nil }

func quietSuite() *testsuite.WorkflowTestSuite {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	return &suite
}

func (w *run) execute(name any, args []any) {
	env := quietSuite().NewTestWorkflowEnvironment()
	env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{w}})
	env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: w.id})
	env.SetWorkflowRunTimeout(0)
	env.SetTestTimeout(365 * 24 * time.Hour)
	env.SetContinueAsNewSuggested(w.random.IntN(4) == 0 || w.server.longHistories)
	workflows.Register(env)
	env.RegisterDelayedCallback(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.env = env
	}, 0)
	w.server.rig.encode(args...)
	env.ExecuteWorkflow(name, args...)

	err := env.GetWorkflowError()
	if panicked, ok := errors.AsType[*temporal.PanicError](err); ok {
		w.server.rig.t.Errorf("the workflow %s panicked: %v\n%s", w.id, panicked, panicked.StackTrace())
	}
	var result any
	if err == nil {
		_ = env.GetWorkflowResult(&result) // Most workflows have none.
	}
	next, continued := errors.AsType[*workflow.ContinueAsNewError](err)
	if !continued || w.open.Err() != nil {
		w.server.end(w, result, errors.Unwrap(err))
		return
	}
	successor := &run{id: w.id, parent: w.parent, onParentClose: w.onParentClose, onEnd: w.onEnd}
	w.onEnd = nil
	w.server.continued.Add(1)
	w.server.end(w, nil, nil)
	args = nil
	for _, payload := range next.Input.GetPayloads() {
		args = append(args, converter.NewRawValue(payload))
	}
	w.server.start(successor, next.WorkflowType.Name, args)
}

// post has the workflow call f between its coroutines' turns. Any goroutine may post.
func (w *run) post(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open.Err() != nil {
		return
	}
	w.inbox = append(w.inbox, f)
	if w.env != nil {
		w.env.SignalWorkflow(signalPosted, nil)
	}
}

func (w *run) take() []func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	posted := w.inbox
	w.inbox = nil
	return posted
}

func (w *run) signal(name string, arg any) {
	w.post(func() { w.env.SignalWorkflow(name, arg) })
}

// after posts f once d has passed, unless ctx ends first.
func (w *run) after(ctx context.Context, d time.Duration, f func()) {
	w.server.rig.goroutines.Go(func() {
		if sleep(ctx, d) {
			w.post(f)
		}
	})
}

func (w *run) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inbound{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, run: w}
}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	run *run
}

func (in *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return in.Next.Init(&commands{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, run: in.run})
}

// ExecuteWorkflow runs the workflow's function beside a loop that serves its inbox and its cancellations.
func (in *inbound) ExecuteWorkflow(ctx workflow.Context, input *interceptor.ExecuteWorkflowInput) (result any, err error) {
	w, done := in.run, false
	work, cancel := workflow.WithCancel(ctx)
	w.cancel = cancel
	workflow.Go(work, func(ctx workflow.Context) {
		result, err = in.Next.ExecuteWorkflow(ctx, input)
		done = true
	})
	posted := workflow.GetSignalChannel(ctx, signalPosted)
	for {
		for posted.ReceiveAsync(nil) {
			continue
		}
		for _, f := range w.take() {
			f()
		}
		if done || w.terminated {
			return result, err
		}
		w.waits = slices.DeleteFunc(w.waits, func(x *wait) bool {
			if !x.future.IsReady() && x.ctx.Err() != nil {
				x.onCancel()
			}
			return x.over()
		})
		if err := workflow.Await(ctx, func() bool { return done || posted.Len() > 0 || slices.ContainsFunc(w.waits, (*wait).over) }); err != nil {
			return nil, err
		}
	}
}

// commands takes what a workflow would ask of Temporal.
type commands struct {
	interceptor.WorkflowOutboundInterceptorBase
	run *run
}

// newFuture returns a future, and a function that settles it unless it is settled.
func newFuture(ctx workflow.Context) (workflow.Future, func(any, error)) {
	future, settable := workflow.NewFuture(ctx)
	return future, func(value any, err error) {
		if !future.IsReady() {
			settable.Set(value, err)
		}
	}
}

func (c *commands) onCancel(ctx workflow.Context, future workflow.Future, f func()) {
	c.run.waits = append(c.run.waits, &wait{ctx: ctx, future: future, onCancel: f})
}

func (c *commands) Now(workflow.Context) time.Time { return time.Now() }

func (c *commands) NewTimer(ctx workflow.Context, d time.Duration) workflow.Future {
	future, settle := newFuture(ctx)
	c.run.after(c.run.open, d+latency(c.run.random), func() { settle(nil, nil) })
	c.onCancel(ctx, future, func() { settle(nil, temporal.NewCanceledError()) })
	return future
}

func (c *commands) NewTimerWithOptions(ctx workflow.Context, d time.Duration, _ workflow.TimerOptions) workflow.Future {
	return c.NewTimer(ctx, d)
}

func (c *commands) SignalExternalWorkflow(ctx workflow.Context, id, _, name string, arg any) workflow.Future {
	future, settle := newFuture(ctx)
	c.run.after(c.run.open, latency(c.run.random), func() { settle(nil, c.run.server.signal(id, name, arg)) })
	return future
}

func (c *commands) RequestCancelExternalWorkflow(ctx workflow.Context, id, _ string) workflow.Future {
	future, settle := newFuture(ctx)
	c.run.after(c.run.open, latency(c.run.random), func() {
		if w := c.run.server.find(id); w != nil {
			w.post(func() { w.cancel() })
		}
		settle(nil, nil)
	})
	return future
}

type childFuture struct {
	workflow.Future
	id      string
	started workflow.Future
}

func (f childFuture) GetChildWorkflowExecution() workflow.Future { return f.started }

func (f childFuture) SignalChildWorkflow(ctx workflow.Context, name string, arg any) workflow.Future {
	if f.started.Get(ctx, nil) != nil {
		return f.started
	}
	return workflow.SignalExternalWorkflow(ctx, f.id, "", name, arg)
}

func (c *commands) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	w, options := c.run, workflow.GetChildWorkflowOptions(ctx)
	ended, settleEnd := newFuture(ctx)
	started, settleStart := newFuture(ctx)
	child := &run{id: options.WorkflowID, parent: w, onParentClose: options.ParentClosePolicy}
	toStart, toReport := latency(w.random), latency(w.random)
	child.onEnd = func(result any, err error) {
		w.after(w.open, toReport, func() { settleEnd(w.server.rig.encode(result), err) })
	}
	w.after(w.open, toStart, func() {
		err := ctx.Err()
		if err == nil {
			if _, ok := w.server.start(child, name, args); !ok {
				err = &temporal.ChildWorkflowExecutionAlreadyStartedError{}
			}
		}
		settleStart(workflow.Execution{ID: child.id}, err)
		if err != nil {
			settleEnd(nil, err)
			return
		}
		c.onCancel(ctx, ended, func() {
			child.post(func() { child.cancel() })
			if !options.WaitForCancellation {
				settleEnd(nil, temporal.NewCanceledError())
			}
		})
	})
	return childFuture{Future: ended, id: child.id, started: started}
}
