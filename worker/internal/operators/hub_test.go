package operators_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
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
	"github.com/slipway-cd/slipway/worker/internal/gateway"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/operators"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// home is the workspace that the tests work in.
const home = "shop"

// hub is the real router, handlers and store. No workflow or loop runs, so a rollout stays pending and nothing is polled.
type hub struct {
	t      *testing.T
	store  *store.Store
	file   string
	keys   *seal.Keys
	mux    *web.Mux
	api    *operators.API
	server *httptest.Server
	// root is the secret of an admin of all workspaces.
	root string
	// onWake is called while a request that has started a rollout is under way.
	onWake func()
	// silence, if set, is why agents give no answer.
	silence wire.Reason
}

// idleTemporal takes signals, and runs nothing.
type idleTemporal struct {
	client.Client
	hub *hub
}

func (i idleTemporal) SignalWithStartWorkflow(context.Context, string, string, any, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	i.hub.onWake()
	return nil, nil
}

func newHub(t *testing.T) *hub {
	t.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	h := hubOn(t, filepath.Join(t.TempDir(), "slipway.db"), keys, transport.NewSecret())
	h.update(func(tx *store.Tx) error {
		return tx.PutToken(t.Context(), store.Token{Name: "root", Role: access.Admin, Hash: wire.Hash(h.root)})
	})
	return h
}

// anotherWorker serves the same store.
func (h *hub) anotherWorker() *hub { return hubOn(h.t, h.file, h.keys, h.root) }

// copyFor serves a copy of the store.
func (h *hub) copyFor(t *testing.T) *hub {
	t.Helper()
	file := filepath.Join(t.TempDir(), "slipway.db")
	require.NoError(t, store.Copy(t.Context(), h.file, file, h.keys))
	return hubOn(t, file, h.keys, h.root)
}

func hubOn(t *testing.T, file string, keys *seal.Keys, root string) *hub {
	t.Helper()
	ctx, dir, log := t.Context(), filepath.Dir(file), zaptest.NewLogger(t, zaptest.Level(zap.ErrorLevel))
	s, err := store.Open(ctx, file, keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	ca, err := identity.LoadCA(ctx, s)
	require.NoError(t, err)

	h := &hub{t: t, store: s, file: file, keys: keys, root: root, mux: web.NewMux(log), onWake: func() {}}
	git, temporal := git.NewCache(dir), idleTemporal{hub: h}
	t.Cleanup(func() { git.Close() })
	p := &planner.Planner{Store: s, Fetcher: fetch.New(s, git), Timing: wire.DefaultTiming, Started: time.Now()}
	loops := background.New(p, temporal, log)
	routes := &operators.API{Store: s, Planner: p, Temporal: temporal, Loops: loops, Advertise: "https://hub.invalid", CA: ca, Link: flow.RolloutWorkflowID}
	routes.Route(h.mux)
	h.api, p.Manage = routes, routes.Manage
	gate := gateway.New(gateway.Options{Store: s, Keys: keys, Timing: p.Timing})
	t.Cleanup(gate.Stop)
	agents.New(p, gate, ca, loops.Sweep, log).Route(h.mux)
	h.server = httptest.NewServer(h.mux)
	t.Cleanup(h.server.Close)
	h.server.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return h
}

func (h *hub) update(change func(*store.Tx) error) {
	h.t.Helper()
	require.NoError(h.t, h.store.Update(h.t.Context(), change))
}

type answer struct {
	status int
	body   string
}

// call sends bytes as they are, and anything else as JSON.
func (h *hub) call(secret string, route api.Route, body any, path ...any) answer {
	h.t.Helper()
	header := http.Header{}
	if secret != "" {
		header.Set("Authorization", "Bearer "+secret)
	}
	return h.send(header, route, body, path...)
}

func (h *hub) send(header http.Header, route api.Route, body any, path ...any) answer {
	h.t.Helper()
	data, raw := body.([]byte)
	if !raw && body != nil {
		var err error
		data, err = json.Marshal(body)
		require.NoError(h.t, err)
	}
	method, url := route.With(path...)
	req, err := http.NewRequestWithContext(h.t.Context(), method, h.server.URL+url, bytes.NewReader(data))
	require.NoError(h.t, err)
	req.Header = header
	resp, err := h.server.Client().Do(req)
	require.NoError(h.t, err)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return answer{status: resp.StatusCode}
	}
	text, err := io.ReadAll(resp.Body)
	require.NoError(h.t, err)
	return answer{resp.StatusCode, string(text)}
}

// expect requires a status, and some words in the answer.
func (h *hub) expect(got answer, status int, says string) {
	h.t.Helper()
	require.Equal(h.t, status, got.status, got.body)
	require.Contains(h.t, got.body, says)
}

func (h *hub) ok(got answer) {
	h.t.Helper()
	h.expect(got, http.StatusOK, "")
}

func decoded[T any](h *hub, got answer) (out T) {
	h.t.Helper()
	h.ok(got)
	require.NoError(h.t, json.Unmarshal([]byte(got.body), &out))
	return out
}

// secretOf unwraps a token or a join token.
func (h *hub) secretOf(text string) string {
	h.t.Helper()
	if join, err := wire.ParseJoinToken(text); err == nil {
		return join.Secret
	}
	config, err := api.DecodeConfig(text)
	require.NoError(h.t, err)
	return config.Token
}

func (h *hub) mint(by string, token api.NewToken) string {
	h.t.Helper()
	return h.secretOf(decoded[api.IssuedToken](h, h.call(by, api.CreateToken, token)).Text)
}

// token returns the secret of a new token that never expires.
func (h *hub) token(name string, role api.Role, workspaces ...string) string {
	h.t.Helper()
	return h.mint(h.root, api.NewToken{Name: name, Role: role, Workspaces: workspaces, AllWorkspaces: len(workspaces) == 0, Forever: true})
}

// expire moves a token's end into the past.
func (h *hub) expire(name string) {
	h.t.Helper()
	token, err := h.store.Token(h.t.Context(), name)
	require.NoError(h.t, err)
	token.Expires = time.Now().Add(-time.Second)
	h.update(func(tx *store.Tx) error { return tx.PutToken(h.t.Context(), token) })
}

// addCluster returns the secret of its join token.
func (h *hub) addCluster(name string) string {
	h.t.Helper()
	return h.secretOf(decoded[api.JoinToken](h, h.call(h.root, api.AddCluster, api.NewCluster{Name: name}, home)).Token)
}

func (h *hub) apply(by string, objects ...api.Object) answer {
	h.t.Helper()
	return h.call(by, api.ApplyObjects, api.Apply{Objects: objects})
}

// audit returns the hub's log, newest first.
func (h *hub) audit() []store.AuditEntry {
	h.t.Helper()
	entries, err := h.store.AuditLog(h.t.Context(), "", "", 1000)
	require.NoError(h.t, err)
	return entries
}

// gitSpec is of a repository that is never fetched.
func gitSpec() source.Spec {
	return source.Spec{Repo: "https://git.invalid/acme/web", Targets: []target.Target{{Criteria: target.Criteria{ClusterName: "edge"}}}}
}

func sourceObject(workspace, name string, spec source.Spec) api.Object {
	return api.Object{Workspace: workspace, Source: &source.Source{Name: name, Spec: spec}}
}

// fail ends a source's first rollout, as its workflow would.
func (h *hub) fail(source string) {
	h.t.Helper()
	ctx, id := h.t.Context(), rollout.SourceID{Workspace: home, Name: source}
	require.NoError(h.t, h.store.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(
			tx.ChangeSource(ctx, id, func(src *store.Source) error {
				src.History.Add(rollout.Version{Number: 1, Waves: []rollout.Clearance{{Name: "all"}}})
				src.History.AddAnchor(rollout.Anchor{Rollout: 1})
				return nil
			}),
			tx.ChangeRollout(ctx, id.Rollout(1), func(r *rollout.Rollout) error {
				r.Version, r.Plan = 1, &rollout.Plan{}
				r.Finish(rollout.Failure("it failed"), time.Now())
				return nil
			}),
		)
	}))
}

// prove adds a source whose first rollout has succeeded, and one that takes its versions.
func (h *hub) prove(upstream, downstream string) {
	h.t.Helper()
	named := func(name string, spec source.Spec) store.Source {
		return store.Source{ID: rollout.SourceID{Workspace: home, Name: name}, Source: source.Source{Name: name, Spec: spec}}
	}
	ctx, first := h.t.Context(), named(upstream, gitSpec())
	if _, err := h.store.Source(ctx, first.ID); err == nil {
		return
	}
	first.History.Add(rollout.Version{Number: 1, Revision: rollout.Revision{Digest: "made-up"}, Waves: []rollout.Clearance{{Passed: true}}, Complete: true})
	h.update(func(tx *store.Tx) error {
		r, err := tx.AddRollout(ctx, &first, rollout.Rollout{Kind: rollout.KindDeploy, Version: 1, Plan: &rollout.Plan{Waves: []rollout.Wave{{Size: 1}}}})
		return errors.Join(err,
			tx.PutMembers(ctx, r.ID, []rollout.Member{{Outcome: rollout.OutcomeReady}}),
			tx.ChangeRollout(ctx, r.ID, func(r *rollout.Rollout) error {
				r.Finish(rollout.End{State: rollout.Succeeded}, time.Now())
				return nil
			}),
			tx.PutSource(ctx, named(downstream, source.Spec{From: &source.Upstream{Source: upstream}})),
		)
	})
}
