// Package rig tests rollouts on a whole hub in one process: the real workflows,
// activities, store, background loops and HTTP handlers. Temporal, Git and the
// agents are simulated, and the clock is testing/synctest's.
//
// A test is a scenario of verbs (verbs_test.go, faults_test.go), written by hand
// (scenario_*_test.go) or drawn from a seed (random_test.go).
//
// Whenever time has passed, the rules of rollouts (rules*_test.go) are checked
// against what the agents were sent and what the API shows (history_test.go).
// They use none of the hub's code. From outside, some things are only "maybe"
// so, and the rules work out the set of values that a cluster may have
// (allowed_test.go, undone_test.go, passes_test.go).
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slipway-cd/slipway/activities"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	model "github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/worker/internal/agents"
	"github.com/slipway-cd/slipway/worker/internal/background"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/operators"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	workspace  = "default"
	sourceName = "shop"
	// sourceWorkflow is the ID of the source's workflow. That of a rollout is rolloutWorkflow and its number.
	sourceWorkflow  = "source/" + workspace + "/" + sourceName
	rolloutWorkflow = "rollout/" + workspace + "/" + sourceName + "/"
	// checkIn is the hub's check-in interval.
	checkIn = 5 * time.Second

	// The Secret that the bundle db reads. Each of its values starts with secretPrefix.
	secretName, secretKey, secretPrefix = "database", "password", "secret-"
	// operator names the token of every request but the agents'.
	operator = "operator"
	// checkHost answers checks, and hookHost takes notifications. No request reaches the network.
	checkHost, hookHost = "checks.invalid", "hooks.invalid"
)

// rig is a hub with one source, and all that it talks to.
type rig struct {
	t    *testing.T
	seed uint64
	// loseResults has some activities run twice, as they do when a worker dies.
	loseResults bool
	// ctx ends with the scenario, which then waits for goroutines.
	ctx        context.Context
	goroutines sync.WaitGroup

	store    *store.Store
	mux      *web.Mux
	temporal *server
	git      *repository
	history  *history
	// spec is the source as Deploy and Apply send it.
	spec source.Spec

	mu     sync.Mutex
	agents map[string]*agent
	// failing holds the clusters whose checks fail.
	failing map[string]bool
	// silent holds the hosts that never answer.
	silent map[string]bool
	// notices are the bodies that receivers of notifications got.
	notices []string
	// lines tell what happened, for a scenario that fails.
	lines []string
}

// scenario runs a script on a new hub, whose source has the policy p.
func scenario(t *testing.T, p policy, script func(*rig)) {
	t.Helper()
	seeded(t, 0, p, script)
}

// seeded is scenario with a seed, which decides how long each message takes.
func seeded(t *testing.T, seed uint64, p policy, script func(*rig)) {
	t.Helper()
	base, err := activityContext()
	require.NoError(t, err)
	empty, err := emptyStore()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "slipway.db")
	require.NoError(t, os.WriteFile(path, empty.file, 0o600))

	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, seed: seed, git: &repository{strategy: p.strategy()}, agents: map[string]*agent{}, failing: map[string]bool{}, silent: map[string]bool{}}
		r.history = newHistory(r, p)
		r.temporal = &server{rig: r, activities: activityRegistry{byName: map[string]any{}}, running: map[string]*run{}, failures: map[string]error{}}
		r.spec = source.Spec{
			Repo: "https://git.invalid/acme/shop", Paths: []string{"apps/*"}, Targets: []target.Target{{Criteria: target.All()}},
			Follow: true, PollingInterval: duration.Duration(checkIn), Rollout: p.block(),
		}
		ctx, cancel := context.WithCancel(outbound.WithTransport(base, r))
		defer cancel()
		r.ctx = ctx
		s, err := store.Open(ctx, path, empty.keys)
		require.NoError(t, err)
		defer s.Close()
		defer r.stop(cancel)

		r.store = s
		r.startHub(s)
		r.SetSecret("1")
		script(r)
		r.Advance(0)
	})
}

func (r *rig) startHub(s *store.Store) {
	ca, err := identity.LoadCA(r.ctx, s)
	require.NoError(r.t, err)
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}), zapcore.AddSync(errorLog{r}), zap.ErrorLevel))
	p := &planner.Planner{Store: s, Fetcher: fetch.New(s, r.git), Timing: wire.Timing{CheckIn: duration.Duration(checkIn)}, Started: time.Now()}
	// The simulated agents render nothing, so they cannot say what would change.
	noChanges := func(context.Context, model.Rollout) ([]string, error) { return nil, nil }
	activities.Register(r.temporal.activities, r.temporal, p, flow.RolloutWorkflowID, noChanges)
	loops := background.New(p, r.temporal, log)
	r.mux = web.NewMux(log)
	routes := &operators.API{Store: s, Planner: p, Temporal: r.temporal, Loops: loops, Advertise: "https://hub.invalid", CA: ca, Link: flow.RolloutWorkflowID}
	routes.Route(r.mux)
	checkIns := agents.New(p, nil, ca, loops.Sweep, log)
	checkIns.Route(r.mux)
	r.goroutines.Go(func() { loops.Run(r.ctx) })
	time.Sleep(time.Microsecond) // Tickers that fire together would run in no fixed order.
	r.goroutines.Go(func() { checkIns.Run(r.ctx) })
}

func (r *rig) stop(cancel context.CancelFunc) {
	r.temporal.setDown(true)
	synctest.Wait()
	for _, w := range r.temporal.all() {
		r.temporal.terminate(w)
	}
	if r.t.Failed() || *replay != 0 {
		r.t.Logf("what happened:\n%s", strings.Join(r.lines, "\n"))
	}
	cancel()
	r.goroutines.Wait()
}

// template is a store with an admin's token. Copying it is quicker than migrating a new one.
type template struct {
	file []byte
	keys *seal.Keys
}

var emptyStore = sync.OnceValues(func() (empty template, err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "rig")
	if err != nil {
		return empty, err
	}
	defer os.RemoveAll(dir)
	if empty.keys, err = seal.Parse(seal.NewKey()); err != nil {
		return empty, err
	}
	path := filepath.Join(dir, "slipway.db")
	s, err := store.Open(ctx, path, empty.keys)
	if err != nil {
		return empty, err
	}
	defer s.Close()
	token := store.Token{Name: operator, Role: access.Admin, Hash: wire.Hash(operator)}
	if err := s.Update(ctx, func(tx *store.Tx) error { return tx.PutToken(ctx, token) }); err != nil {
		return empty, err
	}
	if err := s.Close(); err != nil {
		return empty, err
	}
	empty.file, err = os.ReadFile(path)
	return empty, err
})

// errorLog fails the scenario if the hub logs an error that the scenario did not cause.
type errorLog struct{ rig *rig }

func (l errorLog) Write(line []byte) (int, error) {
	if l.rig.ctx.Err() == nil && !bytes.Contains(line, []byte(errUnreachable.Error())) {
		l.rig.t.Errorf("the hub logged an error: %s", line)
	}
	return len(line), nil
}

// trace adds a line to what a failed scenario prints.
func (r *rig) trace(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, stamp(time.Now())+"      "+fmt.Sprintf(format, args...))
}

func stamp(t time.Time) string { return t.UTC().Format("04:05.000") }

// agentOn returns the agent that takes a queue's activities, if it is a cluster's.
func (r *rig) agentOn(queue string) *agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, _ := strings.CutPrefix(queue, flow.ClusterQueue(workspace, ""))
	return r.agents[name]
}

// recorder is a response with the deadlines that the hub's handlers set.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error  { return nil }
func (recorder) SetWriteDeadline(time.Time) error { return nil }

// request calls one of the hub's handlers. A refusal is a *transport.Error.
func (r *rig) request(token, method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(r.ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	answer := recorder{httptest.NewRecorder()}
	r.mux.ServeHTTP(answer, req)
	if answer.Code != http.StatusOK {
		refusal := &transport.Error{Status: answer.Code}
		_ = json.Unmarshal(answer.Body.Bytes(), refusal) // The status alone will do.
		return refusal
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer.Body.Bytes(), out)
}

// call calls a route as the operator. The args fill its path, after the workspace.
func (r *rig) call(route api.Route, query string, in, out any, args ...any) error {
	if route != api.ApplyObjects {
		args = append([]any{workspace}, args...)
	}
	method, path := route.With(args...)
	return r.request(operator, method, path+query, in, out)
}

// RoundTrip answers the hub's checks and notifications.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	woke()
	if r.silent[req.URL.Host] {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	answer := httptest.NewRecorder()
	if req.URL.Host != checkHost {
		var body bytes.Buffer
		_, err := body.ReadFrom(req.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notices = append(r.notices, body.String())
		return answer.Result(), err
	}
	cluster := strings.TrimPrefix(req.URL.Path, "/")
	r.mu.Lock()
	fails := r.failing[cluster]
	r.mu.Unlock()
	if fails {
		answer.WriteHeader(http.StatusInternalServerError)
	}
	r.history.noteCheck(taskOf(req.Context()), cluster, !fails)
	return answer.Result(), nil
}
