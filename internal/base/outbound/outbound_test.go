package outbound

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// echo redirects to the query's "to", or else answers with the credential that it was sent.
func echo(t *testing.T, options remotes.Options) *remotes.Server {
	s := remotes.Serve(options, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+r.Referer())
	}))
	t.Cleanup(s.Close)
	return s
}

func get(t *testing.T, set credential.Set, url string) (string, error) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	home, _ := set.For(url)
	body, err := Read(Client(home, set.Lookup), req, 1<<20)
	return string(body), err
}

func TestEachRedirectGetsItsOwnCredential(t *testing.T) {
	a, b := echo(t, remotes.Options{TLS: true}), echo(t, remotes.Options{TLS: true})
	set := credential.Set{
		{URL: a.URL + "/team", Token: "a", CABundle: a.CABundle + b.CABundle},
		{URL: b.URL + "/own", Token: "b", CABundle: b.CABundle},
	}
	for to, want := range map[string]string{"/team/x": "Bearer a", "/other": "", b.URL + "/team": "", b.URL + "/own": "Bearer b"} {
		got, err := get(t, set, a.URL+"/team?to="+to)
		require.NoError(t, err)
		assert.Equal(t, want, got, to)
	}
}

func TestUnsafeRedirects(t *testing.T) {
	a, b, plain := echo(t, remotes.Options{TLS: true}), echo(t, remotes.Options{TLS: true}), echo(t, remotes.Options{})
	set := credential.Set{{URL: a.URL, InsecureSkipVerify: true}}
	for to, want := range map[string]string{plain.URL: "to plain HTTP", b.URL: "not trusted"} {
		_, err := get(t, set, a.URL+"?to="+to)
		require.ErrorAs(t, err, new(problem.Problem))
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, plain.Requests())
}

func TestErrorsQuoteNoURL(t *testing.T) {
	gone := remotes.Serve(remotes.Options{}, http.NotFoundHandler())
	gone.Close()
	_, err := get(t, nil, gone.URL+"/s3cr3t?s3cr3t")
	require.Error(t, err)
	assert.NotErrorAs(t, err, new(problem.Problem))
	assert.NotContains(t, err.Error(), "s3cr3t")
}

func TestStatus(t *testing.T) {
	for status, lasting := range map[int]bool{400: true, 401: true, 403: true, 404: true, 302: true, 408: false, 409: false, 429: false, 500: false, 503: false} {
		err := Status(&http.Response{StatusCode: status, Body: http.NoBody})
		require.Error(t, err)
		_, got := errors.AsType[problem.Problem](err)
		assert.Equal(t, lasting, got, status)
	}
	assert.NotErrorAs(t, Status(&http.Response{StatusCode: 403, Header: http.Header{"Retry-After": {"60"}}}), new(problem.Problem))
	secondary := io.NopCloser(strings.NewReader(`{"message": "You have exceeded a secondary rate limit."}`))
	assert.NotErrorAs(t, Status(&http.Response{StatusCode: 403, Body: secondary}), new(problem.Problem))
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	reset := strconv.FormatInt(now.Add(5*time.Minute).Unix(), 10)
	for name, tc := range map[string]struct {
		status int
		header http.Header
		want   time.Duration
	}{
		"seconds":           {429, http.Header{"Retry-After": {"30"}}, 30 * time.Second},
		"a date":            {429, http.Header{"Retry-After": {"Fri, 01 Jan 2027 12:01:00 GMT"}}, time.Minute},
		"too long":          {429, http.Header{"Retry-After": {"86400"}}, maxWait},
		"no time":           {429, nil, 0},
		"a spent quota":     {403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {reset}}, 5 * time.Minute},
		"a plain refusal":   {403, http.Header{"X-Ratelimit-Remaining": {"7"}, "X-Ratelimit-Reset": {reset}}, 0},
		"the quota's close": {200, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {reset}}, 0},
	} {
		var l limits
		l.note(limitKey{}, askedWait(&http.Response{StatusCode: tc.status, Header: tc.header}, now), now)
		assert.Equal(t, tc.want > 0, l.admit(limitKey{}, now.Add(tc.want-time.Second)) != nil, name)
		assert.NoError(t, l.admit(limitKey{}, now.Add(tc.want)), name)
	}
}

func TestARateLimitHoldsOnlyTheCallerThatMetIt(t *testing.T) {
	s := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "slipway", r.UserAgent())
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(s.Close)
	url := s.URL + "/" + rand.Text()
	for _, token := range []string{"a", "a", "b", "b"} {
		_, err := get(t, credential.Set{{URL: s.URL, Token: token}}, url)
		require.Error(t, err)
		assert.NotErrorAs(t, err, new(problem.Problem))
	}
	assert.Len(t, s.Requests(), 2)

	for range 2 {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		_, err = Read(Probe(nil), req, 1<<20)
		require.ErrorContains(t, err, "429")
	}
	assert.Len(t, s.Requests(), 4, "a probe always asks")
}

func TestReadBodyStopsAtItsLimit(t *testing.T) {
	_, err := ReadBody(&http.Response{ContentLength: -1, Body: io.NopCloser(strings.NewReader("12345"))}, 4)
	require.ErrorAs(t, err, new(problem.Problem))
}

func TestProxy(t *testing.T) {
	origin := echo(t, remotes.Options{TLS: true})
	proxy := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", strings.TrimPrefix(origin.URL, "https://"))
		if !assert.NoError(t, err) {
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client) }()
		_, _ = io.Copy(client, upstream)
		_ = client.Close()
	}))
	t.Cleanup(proxy.Close)
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "NO_PROXY": "direct.test"} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}

	url := "https://" + remotes.Hostname
	got, err := get(t, credential.Set{{URL: url, Token: "t", CABundle: origin.CABundle}}, url)
	require.NoError(t, err)
	assert.Equal(t, "Bearer t", got)
	assert.Equal(t, []remotes.Request{{Method: http.MethodConnect}}, proxy.Requests())

	direct, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://direct.test", nil)
	require.NoError(t, err)
	via, err := trust{}.transport().(*http.Transport).Proxy(direct)
	require.NoError(t, err)
	assert.Nil(t, via)
}
