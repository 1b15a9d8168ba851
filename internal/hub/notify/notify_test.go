package notify

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const (
	secret = "s3cr3t"
	commit = "0123456789abcdef0123456789abcdef01234567"
)

type delivery struct {
	path, body string
	header     http.Header
}

type fixture struct {
	*remotes.Server
	deliveries chan delivery
	creds      credential.Set
	event      Event
	receivers  map[string]Receiver
}

// newFixture's server echoes each request, secrets and all, after answer.
func newFixture(t *testing.T, status int, answer string) *fixture {
	f := &fixture{deliveries: make(chan delivery, 16)}
	f.Server = remotes.Serve(remotes.Options{TLS: true}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.Equal(t, "POST application/json", r.Method+" "+r.Header.Get("Content-Type"))
		f.deliveries <- delivery{r.URL.EscapedPath(), string(body), r.Header}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer+r.URL.Path+r.Header.Get("Authorization"))
	}))
	t.Cleanup(f.Close)
	f.creds = credential.Set{{Name: "c", URL: f.URL + "/team", CABundle: f.CABundle, Token: secret, SigningKey: secret, SlackURL: f.URL + "/services/" + secret}}
	f.event = Event{
		Kind: Failed, Workspace: "default", Source: "shop", Rollout: 7, Commit: commit,
		Repo: f.URL + "/team/shop.git", Summary: "2 of 3 <!channel>\n& more", Link: "https://ui.test/7?a&b",
	}
	f.receivers = map[string]Receiver{
		"webhook": {Webhook: &Webhook{URL: f.URL + "/team/hook", Credential: "c"}},
		"slack":   {Slack: &Slack{Credential: "c"}},
		"github":  {GitHub: &CommitStatus{Credential: "c"}},
		"gitlab":  {GitLab: &CommitStatus{Credential: "c", Name: "production"}},
	}
	return f
}

func (f *fixture) send(t *testing.T, receiver string) delivery {
	t.Helper()
	require.NoError(t, Send(t.Context(), f.receivers[receiver], f.event, f.creds))
	require.Len(t, f.deliveries, 1)
	return <-f.deliveries
}

func TestWebhook(t *testing.T) {
	f := newFixture(t, http.StatusNoContent, "")
	d := f.send(t, "webhook")
	assert.JSONEq(t, `{"type": "rollout.failed", "data": {"kind": "failed", "workspace": "default", "source": "shop", "rollout": 7,
		"commit": "`+commit+`", "repo": "`+f.event.Repo+`", "summary": "2 of 3 <!channel>\n& more", "link": "https://ui.test/7?a&b"}}`, d.body)
	id := d.header.Get("Webhook-Id")
	assert.Equal(t, sign([]byte(secret), id, d.header.Get("Webhook-Timestamp"), []byte(d.body)), d.header.Get("Webhook-Signature"))
	assert.Equal(t, "Bearer "+secret, d.header.Get("Authorization"))

	assert.Equal(t, id, f.send(t, "webhook").header.Get("Webhook-Id"))
	f.event.Kind = Undone
	assert.NotEqual(t, id, f.send(t, "webhook").header.Get("Webhook-Id"))
}

func TestStandardWebhooksPublishedExample(t *testing.T) {
	key, err := signingKey(credential.Credential{SigningKey: "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"})
	require.NoError(t, err)
	assert.Equal(t, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=", sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))
}

func TestSlack(t *testing.T) {
	d := newFixture(t, http.StatusOK, "ok").send(t, "slack")
	assert.Equal(t, "/services/"+secret, d.path)
	assert.Empty(t, d.header.Get("Authorization"))
	assert.JSONEq(t, `{"mrkdwn": false, "unfurl_links": false,
		"text": "Rollout 7 of default/shop (0123456) failed: 2 of 3 &lt;!channel&gt; &amp; more\n<https://ui.test/7?a&amp;b>"}`, d.body)
}

func TestCommitStatuses(t *testing.T) {
	f := newFixture(t, http.StatusCreated, "{}")
	d := f.send(t, "github")
	assert.Equal(t, "/api/v3/repos/team/shop/statuses/"+commit, d.path)
	assert.Equal(t, "Bearer "+secret, d.header.Get("Authorization"))
	assert.JSONEq(t, `{"state": "failure", "context": "slipway/default/shop", "target_url": "https://ui.test/7?a&b",
		"description": "Rollout 7 failed: 2 of 3 <!channel> & more"}`, d.body)

	f.event.Kind, f.event.Repo, f.event.Summary = Started, "git@127.0.0.1:team/sub/shop.git", strings.Repeat("é🚢", 200)
	d = f.send(t, "gitlab")
	assert.Equal(t, "/api/v4/projects/team%2Fsub%2Fshop/statuses/"+commit, d.path)
	assert.Equal(t, "Bearer "+secret, d.header.Get("Authorization"))
	var got status
	require.NoError(t, json.Unmarshal([]byte(d.body), &got))
	assert.Equal(t, "running production", got.State+" "+got.Context)
	assert.Equal(t, 140, utf8.RuneCountInString(got.Description))
	assert.NotContains(t, got.Description, "🚢")

	newFixture(t, http.StatusBadRequest, `{"message": "Cannot transition status via :run from :running"}`).send(t, "gitlab")
}

func TestGitLabGetsNoLinkThatItWouldRefuse(t *testing.T) {
	f := newFixture(t, http.StatusCreated, "{}")
	for length, sent := range map[int]bool{255: true, 256: false} {
		f.event.Link = ("https://ui.test/" + strings.Repeat("x", length))[:length]
		assert.Equal(t, sent, strings.Contains(f.send(t, "gitlab").body, "target_url"), length)
	}
}

func TestAStatusFollowsARenamedRepository(t *testing.T) {
	f, mux := newFixture(t, http.StatusOK, ""), http.NewServeMux()
	moved := "/api/v3/repositories/42/statuses/" + commit
	mux.Handle("/api/v3/repos/", http.RedirectHandler(moved, http.StatusTemporaryRedirect))
	mux.HandleFunc("POST "+moved, func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		f.deliveries <- delivery{r.URL.Path, string(body), r.Header}
	})
	gitHub := remotes.Serve(remotes.Options{}, mux)
	t.Cleanup(gitHub.Close)
	f.creds[0].URL, f.event.Repo = gitHub.URL, gitHub.URL+"/team/old"

	d := f.send(t, "github")
	assert.Contains(t, d.body, `"state":"failure"`)
	assert.Equal(t, "Bearer "+secret, d.header.Get("Authorization"))
}

func TestSSHOnPort443HasTheUsualPage(t *testing.T) {
	for repo, want := range map[string]string{
		"ssh://git@ssh.github.com:443/team/shop.git":    "https://github.com/team/shop",
		"ssh://git@altssh.gitlab.com:443/team/shop.git": "https://gitlab.com/team/shop",
	} {
		page, err := locate(Event{Repo: repo}, credential.Credential{URL: want})
		require.NoError(t, err)
		assert.Equal(t, want, page.String())
	}
}

func TestFailingReceivers(t *testing.T) {
	const gone = 0
	for status, lasting := range map[int]bool{302: true, 400: true, 401: true, 404: true, 429: false, 503: false, gone: false} {
		f := newFixture(t, status, "")
		if status == gone {
			f.Close()
		}
		for name, r := range f.receivers {
			err := Send(t.Context(), r, f.event, f.creds)
			require.ErrorContains(t, err, name+": ")
			assert.NotContains(t, err.Error(), secret)
			_, got := errors.AsType[problem.Problem](err)
			assert.Equal(t, lasting, got, err)
		}
	}
}

func TestNothingIsSentWithoutTheRightCredential(t *testing.T) {
	f := newFixture(t, http.StatusOK, "")
	refuse := func(name string, creds credential.Set, want string) {
		err := Send(t.Context(), f.receivers[name], f.event, creds)
		require.ErrorAs(t, err, new(problem.Problem))
		assert.ErrorContains(t, err, want)
	}
	for name := range f.receivers {
		refuse(name, nil, `no credential "c"`)
		refuse(name, credential.Set{{Name: "c", URL: f.URL}}, "credential c has no")
	}
	f.creds[0].URL = f.URL + "/tea"
	refuse("webhook", f.creds, "is for another URL")
	refuse("github", f.creds, "is not for")
	f.creds[0].URL, f.event.Repo = f.URL, "git@elsewhere.test:team/shop.git"
	refuse("gitlab", f.creds, "is not for")
	assert.Empty(t, f.Requests())
}

func TestUnwantedEventsAreNotSent(t *testing.T) {
	f := newFixture(t, http.StatusOK, "")
	slack := f.receivers["slack"]
	slack.Events = []Kind{Undone}
	assert.True(t, slack.Wants(Event{Kind: Undone}))
	f.event.Commit = ""
	for _, r := range []Receiver{slack, f.receivers["github"]} {
		require.NoError(t, Send(t.Context(), r, f.event, f.creds))
	}
	assert.Empty(t, f.Requests())
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                                   "exactly one of",
		`{slack: {credential: c}, github: {}}`: "exactly one of",
		`{slack: {credential: c}, events: [failure]}`:         `events: "failure" is not a kind`,
		`{slack: {credential: c}, events: [online]}`:          `events: "online" is not a kind`,
		`{github: {credential: c}, events: [offline]}`:        "events: offline is about no commit",
		`{slack: {credential: c}, after: 1m}`:                 "after: applies to none",
		`gitlab: {}`:                                          "gitlab.credential",
		`slack: {credential: "https://a/s3cr3t"}`:             "slack.credential",
		`webhook: {credential: c, url: "a"}`:                  "webhook.url: is not",
		`webhook: {credential: c, url: "https://u:s3cr3t@a"}`: "webhook.url: holds",
	} {
		var r Receiver
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &r))
		err := r.Validate()
		require.ErrorAs(t, err, new(problem.Problem), text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret)
	}
}
