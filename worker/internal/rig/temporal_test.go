package rig

import (
	"context"
	"errors"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

// server stands in for Temporal, and is the hub's client of it. It starts,
// signals and terminates workflows, and keeps no history.
type server struct {
	// Client is nil, so a call that the server lacks panics.
	client.Client
	rig *rig
	// activities holds the hub's, by name.
	activities activityRegistry
	// longHistories has every workflow told to continue as new, and continued counts those that did.
	longHistories bool
	continued     atomic.Int64

	mu      sync.Mutex
	running map[string]*run
	// failures holds how the last run of each workflow ended.
	failures map[string]error
	down     bool
}

var errUnreachable = serviceerror.NewUnavailable("Temporal is down")

func (s *server) SignalWithStartWorkflow(_ context.Context, id, signal string, arg any, _ client.StartWorkflowOptions, workflow any, args ...any) (client.WorkflowRun, error) {
	if s.isDown() {
		return nil, errUnreachable
	}
	w, _ := s.start(&run{id: id}, workflow, args)
	w.signal(signal, arg)
	return nil, nil
}

func (s *server) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, workflow any, args ...any) (client.WorkflowRun, error) {
	if s.isDown() {
		return nil, errUnreachable
	}
	s.start(&run{id: options.ID}, workflow, args)
	return nil, nil
}

func (s *server) SignalWorkflow(_ context.Context, id, _, signal string, arg any) error {
	if s.isDown() {
		return errUnreachable
	}
	return s.signal(id, signal, arg)
}

// awaited is the newest run of a workflow.
type awaited struct {
	client.WorkflowRun
	server *server
	id     string
}

func (s *server) GetWorkflow(_ context.Context, id, _ string) client.WorkflowRun {
	return awaited{server: s, id: id}
}

func (a awaited) Get(ctx context.Context, _ any) error {
	if w := a.server.find(a.id); w != nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.open.Done():
		}
	}
	if err := a.server.failure(a.id); temporal.IsTerminatedError(err) {
		return errors.Join(&temporal.WorkflowExecutionError{}, err)
	}
	return nil
}

func (s *server) signal(id, signal string, arg any) error {
	w := s.find(id)
	if w == nil {
		return serviceerror.NewNotFound("workflow not found")
	}
	w.signal(signal, arg)
	return nil
}

func (s *server) isDown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down
}

func (s *server) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *server) find(id string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[id]
}

func (s *server) failure(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[id]
}

func (s *server) all() []*run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.running))
}

// start runs w, unless a workflow of its ID is running. It returns the one that runs.
func (s *server) start(w *run, workflow any, args []any) (_ *run, started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running := s.running[w.id]; running != nil {
		return running, false
	}
	name := fnv.New64()
	name.Write([]byte(w.id))
	w.server, w.random = s, rand.New(rand.NewPCG(s.rig.seed, name.Sum64()+uint64(time.Now().UnixNano())))
	w.open, w.close = context.WithCancel(s.rig.ctx)
	s.running[w.id] = w
	s.rig.goroutines.Go(func() { w.execute(workflow, args) })
	return w, true
}

// end closes a workflow, terminates the children that go with it, and tells its parent.
func (s *server) end(w *run, result any, err error) {
	s.mu.Lock()
	running := s.running[w.id] == w
	if running {
		delete(s.running, w.id)
		s.failures[w.id] = err
	}
	s.mu.Unlock()
	if !running {
		return
	}
	w.close()
	for _, child := range s.all() {
		if child.parent == w && child.onParentClose != enumspb.PARENT_CLOSE_POLICY_ABANDON {
			s.terminate(child)
		}
	}
	if w.onEnd != nil {
		w.onEnd(result, err)
	}
}

func (s *server) terminate(w *run) {
	w.post(func() { w.terminated = true })
	s.end(w, nil, &temporal.TerminatedError{})
}

// latency draws how long a message takes. No two are the same, so the
// controlled clock puts all that happens in an order that the seed decides.
func latency(random *rand.Rand) time.Duration {
	return time.Millisecond + time.Duration(random.Int64N(int64(20*time.Millisecond)))
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	defer woke()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
