package workflows

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var (
	shop7 = flow.Source{Workspace: "default", Name: "shop"}.Rollout(7)
	epoch = time.Date(2027, 3, 22, 0, 0, 0, 0, time.UTC)
)

// world stands in for the store and the agents around a rollout, in skipped
// time. Its clusters are named for their positions: c0, c1 and so on.
type world struct {
	t   *testing.T
	env *testsuite.TestWorkflowEnvironment

	begun flow.Begun
	plan  flow.Plan
	// applyTakes is how long every Apply takes.
	applyTakes time.Duration
	// fail holds the reason for which a cluster's Apply fails a bundle.
	fail map[int]wire.Reason
	// offline clusters do not check in, and deaf ones do but take no work.
	offline, deaf, starting []int
	// sickens turns unhealthy after this long into the soak, if that is set.
	sickens      int
	sickensAfter time.Duration
	checkFails   bool
	notStaged    int
	removals     []int
	closedUntil  time.Duration

	mu       sync.Mutex
	outcomes map[int]api.Outcome
	note     flow.Note
	end      flow.End
	// checksMayTake is the timeout that the checks were given.
	checksMayTake time.Duration
	// events are such as "0s apply c1".
	events []string
}

func newWorld(t *testing.T, waves ...flow.Wave) *world {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	suite.SetDisableRegistrationAliasing(true)
	w := &world{t: t, env: suite.NewTestWorkflowEnvironment(), outcomes: map[int]api.Outcome{}, applyTakes: time.Minute}
	w.begun = flow.Begun{Kind: api.KindDeploy, Timing: wire.DefaultTiming}
	w.plan.Tolerant = true
	first := 0
	for _, wave := range waves {
		wave.First, first = first, first+wave.Clusters
		if wave.MaxConcurrent == 0 {
			wave.MaxConcurrent = wave.Clusters
		}
		w.plan.Waves = append(w.plan.Waves, wave)
	}
	w.env.SetStartTime(epoch)
	w.env.SetTestTimeout(time.Minute)
	Register(w.env)
	return w
}

func (w *world) now() time.Duration { return w.env.Now().Sub(epoch) }

func (w *world) log(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprint(w.now(), " ", fmt.Sprintf(format, args...)))
}

// seen returns the events that contain any of the words, in order.
func (w *world) seen(words ...string) []string {
	return slices.DeleteFunc(slices.Clone(w.events), func(event string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(event, word) })
	})
}

// update sends an update after a while, and logs a refusal.
func (w *world) update(after time.Duration, name string, arg any) {
	refused := func(err error) {
		if err != nil {
			w.log("refused: %v", err)
		}
	}
	w.env.RegisterDelayedCallback(func() {
		w.env.UpdateWorkflow(name, fmt.Sprint(name, after), &testsuite.TestUpdateCallback{
			OnReject: refused, OnAccept: func() {}, OnComplete: func(_ any, err error) { refused(err) },
		}, arg)
	}, after)
}

func (w *world) run() {
	w.t.Helper()
	w.registerHub()
	w.registerAgents()
	w.registerSlow()
	w.env.ExecuteWorkflow(flow.WorkflowRollout, shop7)
	require.True(w.t, w.env.IsWorkflowCompleted())
	require.NotEmpty(w.t, w.end.State, "the end is recorded: %v", w.env.GetWorkflowError())
}

func (w *world) register(name string, fn any) {
	w.env.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
}

func (w *world) set(position int, outcome api.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcomes[position] = outcome
}

func (w *world) tally(_ context.Context, of flow.WaveOf) (flow.Tally, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t, wave := flow.Tally{Wave: of.Wave, Clusters: map[api.Outcome]int{}}, w.plan.Waves[of.Wave]
	for p := wave.First; p < wave.First+wave.Clusters; p++ {
		outcome, ok := w.outcomes[p]
		if !ok {
			outcome = api.OutcomePending
		}
		t.Clusters[outcome]++
	}
	return t, nil
}

func (w *world) overridden() bool {
	return api.OverrideWindow.In(w.note.Approvals)
}

func (w *world) record(ctx context.Context, in flow.Record) (out flow.Recorded, _ error) {
	if w.note.State == api.RolloutPaused || (w.now() < w.closedUntil && !w.overridden()) {
		return flow.Recorded{Held: in.Positions}, nil
	}
	if t, _ := w.tally(ctx, in.WaveOf); t.Clusters[api.OutcomeFailed] > w.plan.Waves[in.Wave].MaxFailed {
		return out, nil
	}
	for _, p := range in.Positions {
		if slices.Contains(w.offline, p) {
			w.set(p, api.OutcomeOffline)
			out.Offline = append(out.Offline, p)
			continue
		}
		w.set(p, api.OutcomeRunning)
		out.Tasks = append(out.Tasks, flow.Task{Position: p, Cluster: fmt.Sprint("c", p), Delivery: wire.Delivery{Generation: int64(p)}})
	}
	return out, nil
}

func (w *world) report(ctx context.Context, reports []flow.Report) (flow.Tally, error) {
	for _, in := range reports {
		w.conclude(in)
	}
	wave := slices.IndexFunc(w.plan.Waves, func(wave flow.Wave) bool { return reports[0].Position < wave.First+wave.Clusters })
	return w.tally(ctx, flow.WaveOf{Wave: wave})
}

func (w *world) conclude(in flow.Report) {
	switch {
	case in.Reason == wire.ReasonOffline:
		w.set(in.Position, api.OutcomeOffline)
	case in.Reason != "" || len(in.Result.Failed) > 0:
		w.log("failed c%d %s", in.Position, in.Reason)
		w.set(in.Position, api.OutcomeFailed)
	default:
		w.set(in.Position, api.OutcomeReady)
	}
}

func (w *world) registerHub() {
	w.register(flow.ActivityBegin, func(context.Context, flow.Rollout) (flow.Begun, error) { return w.begun, nil })
	w.register(flow.ActivityFetch, func(context.Context, flow.Rollout) (flow.Fetched, error) { return flow.Fetched{Commit: "abc"}, nil })
	w.register(flow.ActivityPlan, func(context.Context, flow.Rollout) (flow.Plan, error) { return w.plan, nil })
	w.register(flow.ActivityRecord, w.record)
	w.register(flow.ActivityReport, w.report)
	w.register(flow.ActivityTally, w.tally)
	w.register(flow.ActivityNote, func(_ context.Context, note flow.Note) error {
		if note.State != w.note.State {
			w.log("state %s", note.State)
		}
		w.note = note
		return nil
	})
	w.register(flow.ActivityOpens, func(context.Context, flow.WaveOf) (time.Time, error) {
		if w.now() < w.closedUntil {
			return epoch.Add(w.closedUntil), nil
		}
		return time.Time{}, nil
	})
	w.register(flow.ActivityAwait, func(_ context.Context, in flow.Record) ([]int, error) {
		w.offline = slices.DeleteFunc(w.offline, func(p int) bool { return slices.Contains(w.starting, p) })
		return slices.DeleteFunc(in.Positions, func(p int) bool { return slices.Contains(w.offline, p) }), nil
	})
	w.register(flow.ActivityPass, func(_ context.Context, of flow.WaveOf) error {
		w.log("pass %s", w.plan.Waves[of.Wave].Name)
		return nil
	})
	w.register(flow.ActivityComplete, func(context.Context, flow.Rollout) ([]int, error) {
		w.log("complete")
		return w.removals, nil
	})
	w.register(flow.ActivityFinish, func(_ context.Context, in flow.Finish) (flow.Finish, error) {
		w.log("finish")
		w.end = in.End
		return in, nil
	})
	w.register(flow.ActivityCheck, func(ctx context.Context, of flow.WaveOf) (flow.Tally, error) {
		w.checksMayTake = activity.GetInfo(ctx).StartToCloseTimeout
		if w.log("check"); w.checkFails {
			w.set(w.plan.Waves[of.Wave].First, api.OutcomeFailed)
		}
		return w.tally(ctx, of)
	})
	w.register(flow.ActivityNotify, func(_ context.Context, n flow.Notice) error {
		w.log("notify %s", n.Event)
		return temporal.NewApplicationError("the receiver is down", "NotifyFailed")
	})
}

// registerSlow adds the activities that take time. Mocks must come after all that is registered.
func (w *world) registerSlow() {
	w.register(wire.ActivityApply, w.apply)
	soak := func(ctx context.Context, in flow.Soak) (flow.Tally, error) {
		if w.sickensAfter > 0 && w.env.Now().Sub(in.From) >= w.sickensAfter {
			w.set(w.sickens, api.OutcomeFailed)
		}
		return w.tally(ctx, in.WaveOf)
	}
	w.register(flow.ActivitySoak, soak)
	watchEnds := 1000 * time.Hour
	if w.sickensAfter > 0 {
		watchEnds = w.sickensAfter
	}
	w.env.OnActivity(flow.ActivitySoak, mock.Anything, mock.MatchedBy(func(in flow.Soak) bool { return in.Watch })).After(watchEnds).Return(soak)
	w.env.OnActivity(flow.ActivitySoak, mock.Anything, mock.Anything).Return(soak)
	w.env.OnActivity(wire.ActivityApply, mock.Anything, mock.Anything).After(w.applyTakes).Return(w.apply)
}

func clusterOf(ctx context.Context) string {
	return strings.TrimPrefix(activity.GetInfo(ctx).TaskQueue, "cluster/default/")
}

func (w *world) registerAgents() {
	w.register(wire.ActivityStageValues, func(ctx context.Context, d wire.Delivery) error {
		if slices.Contains(w.deaf, int(d.Generation)) {
			return temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
		}
		w.log("stage %s", clusterOf(ctx))
		return nil
	})
	w.register(wire.ActivityRemove, func(ctx context.Context, _ wire.Removals) (wire.Result, error) {
		w.log("remove %s", clusterOf(ctx))
		return wire.Result{Ready: 1}, nil
	})
}

func (w *world) apply(ctx context.Context, d wire.Delivery) (wire.Result, error) {
	if w.notStaged > 0 {
		w.notStaged--
		return wire.Result{}, temporal.NewNonRetryableApplicationError("gone", string(wire.ReasonNotStaged), nil)
	}
	w.log("applied %s", clusterOf(ctx))
	if reason := w.fail[int(d.Generation)]; reason != "" && len(d.Approved) == 0 {
		result := wire.Result{Failed: []wire.Failure{{Bundle: "web", Reason: reason}}}
		return wire.Result{}, temporal.NewNonRetryableApplicationError("web failed", wire.BundlesFailed, nil, result)
	}
	return wire.Result{Ready: 1}, nil
}
