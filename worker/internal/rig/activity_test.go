package rig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// activityRegistry holds activity functions by name.
type activityRegistry struct {
	worker.ActivityRegistry
	byName map[string]any
}

func (a activityRegistry) RegisterActivityWithOptions(fn any, options activity.RegisterOptions) {
	a.byName[options.Name] = fn
}

// task is an activity that a workflow has scheduled.
type task struct {
	rig      *rig
	workflow string
	name     string
	input    *commonpb.Payloads
	options  workflow.ActivityOptions
	// scheduled is when the workflow asked for it.
	scheduled time.Time
	random    *rand.Rand
}

type taskKey struct{}

// taskOf returns the task of an activity's context.
func taskOf(ctx context.Context) *task { return ctx.Value(taskKey{}).(*task) }

func (c *commands) ExecuteLocalActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	o := workflow.GetLocalActivityOptions(ctx)
	options := workflow.ActivityOptions{StartToCloseTimeout: o.StartToCloseTimeout, ScheduleToCloseTimeout: o.ScheduleToCloseTimeout, RetryPolicy: o.RetryPolicy}
	return c.schedule(ctx, name, args, options)
}

func (c *commands) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	return c.schedule(ctx, name, args, workflow.GetActivityOptions(ctx))
}

func (c *commands) schedule(ctx workflow.Context, name string, args []any, options workflow.ActivityOptions) workflow.Future {
	w, r := c.run, c.run.server.rig
	future, settle := newFuture(ctx)
	if ctx.Err() != nil {
		settle(nil, temporal.NewCanceledError())
		return future
	}
	t := &task{
		rig: r, workflow: w.id, name: name, input: r.encode(args...), options: options,
		scheduled: time.Now(), random: rand.New(rand.NewPCG(w.random.Uint64(), 0)),
	}
	wanted, cancel := context.WithCancel(w.open)
	r.goroutines.Go(func() {
		defer cancel()
		result, err := t.retry(wanted)
		w.post(func() { settle(result, asActivityError(name, err)) })
	})
	c.onCancel(ctx, future, func() {
		cancel()
		if !options.WaitForCancellation {
			settle(nil, temporal.NewCanceledError())
		}
	})
	return future
}

// retry makes attempts as the task's retry policy says, for as long as it is wanted.
func (t *task) retry(wanted context.Context) (*commonpb.Payloads, error) {
	policy := cmp.Or(t.options.RetryPolicy, &temporal.RetryPolicy{})
	pause := cmp.Or(policy.InitialInterval, time.Second)
	longest := cmp.Or(policy.MaximumInterval, 100*pause)
	for attempt := int32(1); ; attempt++ {
		if !sleep(wanted, latency(t.random)) {
			return nil, temporal.NewCanceledError()
		}
		result, err := t.attempt(wanted)
		switch {
		case wanted.Err() != nil && err != nil:
			return nil, temporal.NewCanceledError()
		case err == nil, attempt == policy.MaximumAttempts, !retryable(err, policy):
			return result, err
		case time.Since(t.scheduled)+pause > cmp.Or(t.options.ScheduleToCloseTimeout, math.MaxInt64):
			return nil, err
		}
		t.rig.trace("%s of %s is tried again: %v", t.name, t.workflow, err)
		sleep(wanted, pause)
		pause = min(longest, time.Duration(float64(pause)*cmp.Or(policy.BackoffCoefficient, 2)))
	}
}

func retryable(err error, policy *temporal.RetryPolicy) bool {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return !failure.NonRetryable() && !slices.Contains(policy.NonRetryableErrorTypes, failure.Type())
	}
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return !ok || timeout.TimeoutType() != enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START
}

// attempt has the hub or an agent run the task once. As with Temporal, an
// attempt that has started learns only by a heartbeat that it is no longer wanted.
func (t *task) attempt(wanted context.Context) (*commonpb.Payloads, error) {
	fn := t.rig.temporal.activities.byName[t.name]
	if a := t.rig.agentOn(t.options.TaskQueue); a != nil {
		if !a.awaitOnline(wanted, t.options.ScheduleToStartTimeout) {
			return nil, temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
		}
		fn = a.activity(t.name)
	}
	if fn == nil {
		return nil, temporal.NewApplicationError("no such activity", "ActivityNotRegisteredError")
	}
	ctx, cancel := context.WithTimeout(context.WithValue(t.rig.ctx, taskKey{}, t), cmp.Or(t.options.StartToCloseTimeout, t.options.ScheduleToCloseTimeout))
	defer cancel()
	defer context.AfterFunc(wanted, func() {
		sleep(ctx, checkIn/2)
		cancel()
	})()
	sleep(ctx, latency(t.random))
	result, err := t.call(ctx, fn)
	if t.rig.loseResults && err == nil && wanted.Err() == nil && t.random.IntN(50) == 0 {
		t.rig.trace("the result of %s of %s is lost, so it runs again", t.name, t.workflow)
		result, err = t.call(ctx, fn)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_START_TO_CLOSE, nil)
	}
	return result, err
}

// call calls a function that takes a context first, and returns an error last.
func (t *task) call(ctx context.Context, fn any) (*commonpb.Payloads, error) {
	function := reflect.ValueOf(fn)
	in := []reflect.Value{reflect.ValueOf(ctx)}
	for i, payload := range t.input.GetPayloads() {
		arg := reflect.New(function.Type().In(i + 1))
		if err := converter.GetDefaultDataConverter().FromPayload(payload, arg.Interface()); err != nil {
			return nil, err
		}
		in = append(in, arg.Elem())
	}
	out := function.Call(in)
	if err, _ := out[len(out)-1].Interface().(error); err != nil {
		return nil, err
	}
	if len(out) == 1 {
		return t.rig.encode(nil), nil
	}
	return t.rig.encode(out[0].Interface()), nil
}

// encode returns values as a history would hold them, which is never with a secret.
func (r *rig) encode(values ...any) *commonpb.Payloads {
	payloads, err := converter.GetDefaultDataConverter().ToPayloads(values...)
	if err != nil {
		r.t.Errorf("encode %T for Temporal: %v", values, err)
	}
	for _, payload := range payloads.GetPayloads() {
		if bytes.Contains(payload.GetData(), []byte(secretPrefix)) {
			r.t.Errorf("a secret entered a history: %s", payload.GetData())
		}
	}
	return payloads
}

// asActivityError returns an activity's error as its workflow gets it.
func asActivityError(name string, err error) error {
	if err == nil {
		return nil
	}
	failures := temporal.GetDefaultFailureConverter()
	info := &failurepb.ActivityFailureInfo{ActivityType: &commonpb.ActivityType{Name: name}}
	return failures.FailureToError(&failurepb.Failure{
		Message: "activity error", Cause: failures.ErrorToFailure(err), FailureInfo: &failurepb.Failure_ActivityFailureInfo{ActivityFailureInfo: info},
	})
}

// activityContext is one that the SDK's activity functions take. Only the SDK
// can make one, so it is kept from an activity that has run. Its heartbeats go nowhere.
var activityContext = sync.OnceValues(func() (kept context.Context, err error) {
	env := quietSuite().NewTestActivityEnvironment()
	env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{&noHeartbeats{}}})
	keep := func(ctx context.Context) error {
		kept = context.WithoutCancel(ctx)
		return nil
	}
	env.RegisterActivity(keep)
	_, err = env.ExecuteActivity(keep)
	return kept, err
})

type noHeartbeats struct {
	interceptor.WorkerInterceptorBase
}

func (*noHeartbeats) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &noHeartbeatsIn{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type noHeartbeatsIn struct {
	interceptor.ActivityInboundInterceptorBase
}

func (in *noHeartbeatsIn) Init(next interceptor.ActivityOutboundInterceptor) error {
	return in.Next.Init(&noHeartbeatsOut{interceptor.ActivityOutboundInterceptorBase{Next: next}})
}

type noHeartbeatsOut struct {
	interceptor.ActivityOutboundInterceptorBase
}

func (*noHeartbeatsOut) RecordHeartbeat(context.Context, ...any) {}
