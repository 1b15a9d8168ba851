package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// forge is a Git host with GitHub's and GitLab's status APIs, a Slack and a webhook receiver.
type forge struct {
	*remotes.Server
	// mended is closed when the receivers that fail are to recover.
	mended chan struct{}

	mu sync.Mutex
	// heard holds a line for each message, under the name of its receiver.
	heard map[string][]string
}

const forgeSecret = "the-forges-secret"

func startForge(t *testing.T, git *remotes.Git) *forge {
	f, mux := &forge{mended: make(chan struct{}), heard: map[string][]string{}}, http.NewServeMux()
	type message struct {
		Type, Text, State string
		Data              struct {
			Rollout int
			Changes []string
		}
	}
	handle := func(receiver, pattern string, line func(*http.Request, []byte, message) string) {
		mux.HandleFunc("POST "+pattern, func(_ http.ResponseWriter, r *http.Request) {
			var m message
			body, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.NoError(t, json.Unmarshal(body, &m))
			f.mu.Lock()
			defer f.mu.Unlock()
			f.heard[receiver] = append(f.heard[receiver], line(r, body, m))
		})
	}
	handle("webhook", "/hook", func(r *http.Request, body []byte, m message) string {
		mac := hmac.New(sha256.New, []byte(forgeSecret))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), r.Header.Get("Webhook-Signature"))
		return fmt.Sprint(m.Data.Rollout, " ", m.Type)
	})
	handle("changes", "/changes", func(_ *http.Request, _ []byte, m message) string { return strings.Join(m.Data.Changes, "\n") })
	handle("slack", "/slack", func(_ *http.Request, _ []byte, m message) string { return m.Text })
	status := func(r *http.Request, _ []byte, m message) string {
		assert.Equal(t, "Bearer "+forgeSecret, r.Header.Get("Authorization"))
		return r.PathValue("commit") + " " + m.State
	}
	handle("github", "/api/v3/repos/team/shop/statuses/{commit}", status)
	handle("gitlab", "/api/v4/projects/team%2Fshop/statuses/{commit}", status)
	handle("flaky", "/mended", func(_ *http.Request, _ []byte, m message) string { return m.Type })
	mux.HandleFunc("/down", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-f.mended:
			r.URL.Path = "/mended"
			mux.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	mux.HandleFunc("/silent", func(http.ResponseWriter, *http.Request) {
		select {
		case <-f.mended:
		case <-t.Context().Done():
		}
	})
	upstream, err := url.Parse(git.URL)
	require.NoError(t, err)
	mux.Handle("/team/", httputil.NewSingleHostReverseProxy(upstream))
	f.Server = remotes.Serve(remotes.Options{}, mux)
	t.Cleanup(f.Close)
	return f
}

func (f *forge) lines(receiver string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.heard[receiver])
}

func TestStagedNotifications(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	s, host := newStaged(t, fleet, "shop"), startForge(t, fleet.Git)
	s.repo = fleet.Git.Repo("team/shop")
	s.repo.URL = host.URL + "/team/shop.git"
	s.Must("credential", "set", "forge", "--url", host.URL+"/team", "--token-file", s.file(forgeSecret))
	s.Must("credential", "set", "hook", "--signing-key-file", s.file(forgeSecret))
	s.Must("credential", "set", "chat", "--slack-url-file", s.file(host.URL+"/slack"))
	receivers := fmt.Sprintf(`notify:
  - {webhook: {url: %[1]s/down, credential: hook}, events: [started]}
  - webhook: {url: %[1]s/silent, credential: hook}
  - webhook: {url: %[1]s/hook, credential: hook}
  - {webhook: {url: %[1]s/changes, credential: hook}, events: [waitingForApproval]}
  - {slack: {credential: chat}, events: [undone]}
  - github: {credential: forge}
  - gitlab: {credential: forge}
`, host.URL)
	hears := func(receiver string, lines ...string) {
		t.Helper()
		for _, line := range lines {
			s.Await(receiver+" hears "+line, func() bool { return slices.Contains(host.lines(receiver), line) })
		}
	}

	good := s.say("one")
	rollout := s.deploy(3, approvedProduction+receivers)
	hears("webhook", "1 rollout.started", "1 rollout.waitingForApproval")
	hears("github", good+" pending")
	hears("gitlab", good+" running")
	s.Must("rollout", "approve", rollout)
	s.watch(0, rollout)
	assert.Equal(t, "one", prod.Message("shop"))
	hears("webhook", "1 rollout.succeeded")
	hears("github", good+" success")
	hears("gitlab", good+" success")
	assert.Empty(t, host.lines("flaky"))
	close(host.mended)
	hears("flaky", "rollout.started")

	bad := s.push(harness.App("shop", "helm: "+brokenImage))
	failed := s.Rollout(s.deploy(1, canaryFirst+undoOnFailure+receivers))
	hears("webhook", fmt.Sprint(failed.Number, " rollout.failed"), fmt.Sprint(failed.Number, " rollout.undone"))
	hears("github", bad+" failure")
	hears("gitlab", bad+" failed")
	s.Await("Slack hears of the undo", func() bool { return len(host.lines("slack")) > 0 })
	assert.Contains(t, host.lines("slack")[0], fmt.Sprintf("Rollout %d of %s/shop (%.7s) was undone", failed.Number, s.Workspace, bad))

	overtaken := s.say("two")
	s.deploy(3, approvedProduction+receivers)
	s.Await("the request says what production would get", func() bool {
		return slices.ContainsFunc(host.lines("changes"), func(text string) bool {
			return strings.Contains(text, overtaken[:7]) && strings.Contains(text, "upgrade shop")
		})
	})
	abandoned := s.say("three")
	rollout = s.deploy(3, approvedProduction+receivers)
	hears("github", overtaken+" error")
	hears("gitlab", overtaken+" canceled")

	// Neither a rollout that cannot take over nor one that is terminated has a workflow to speak for it.
	unusable := s.say("never")
	s.deploy(2, approvedProduction+receivers, "--path", "misspelt")
	hears("github", unusable+" failure")
	assert.Equal(t, api.RolloutAwaitingApproval, s.Rollout(rollout).State)
	_, err := s.Temporal().TerminateWorkflowExecution(t.Context(), &workflowservice.TerminateWorkflowExecutionRequest{
		Namespace: harness.TemporalNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: s.RolloutID(rollout)},
	})
	require.NoError(t, err)
	hears("github", abandoned+" failure")

	s.Must("cluster", "pause", "prod")
	s.push(serving("shop", "four", brokenOn("prod")))
	passed := s.Rollout(s.deploy(0, canaryFirst+receivers))
	assert.Equal(t, "four", canary.Message("shop"))
	s.Must("cluster", "resume", "prod")
	catchUp := fmt.Sprint(passed.Number+1, " rollout.")
	hears("webhook", catchUp+"failed")
	assert.NotContains(t, host.lines("webhook"), catchUp+"started")
	assert.NotContains(t, host.lines("github"), passed.Commit+" failure", "a catch-up is no verdict on its commit")

	assert.Len(t, host.lines("slack"), 1)
	for _, run := range s.Workflows() {
		if id := run.Execution.WorkflowId; strings.HasPrefix(id, "notify/") {
			assert.NotContains(t, fmt.Sprint(s.History(id, "")), forgeSecret)
		}
	}
}
