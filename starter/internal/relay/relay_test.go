package relay

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hub notes what reaches it.
type hub struct{ got chan *http.Request }

func (h hub) RoundTrip(r *http.Request) (*http.Response, error) {
	h.got <- r
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("a page"))}, nil
}

func TestOnlyTheBrowserThatHadTheLinkReachesTheHub(t *testing.T) {
	behind := hub{make(chan *http.Request, 1)}
	r, err := Listen(t.Context(), behind, Options{Start: "/w/default"})
	require.NoError(t, err)
	go func() { _ = r.Serve(t.Context()) }()
	link, err := url.Parse(r.Link())
	require.NoError(t, err)

	send := func(method, host, target string, header http.Header) (int, http.Header) {
		req := httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1:"+link.Port()+target, http.NoBody)
		req.RequestURI, req.Host, req.Header = "", host, header
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		return resp.StatusCode, resp.Header
	}
	_, entered := send(http.MethodGet, link.Host, link.RequestURI(), http.Header{})
	assert.Equal(t, "/w/default", entered.Get("Location"))
	cookie, _, _ := strings.Cut(entered.Get("Set-Cookie"), ";")
	signedIn := func(name, value string) http.Header { return http.Header{"Cookie": {cookie}, name: {value}} }
	sameOrigin := signedIn("Origin", "http://"+link.Host)

	for name, refused := range map[string]struct {
		method, host, target string
		header               http.Header
		status               int
	}{
		"another user":          {http.MethodGet, link.Host, "/w/default", http.Header{}, http.StatusUnauthorized},
		"another key":           {http.MethodGet, link.Host, "/enter?key=guess", http.Header{}, http.StatusUnauthorized},
		"a rebound name":        {http.MethodGet, "example.com:" + link.Port(), "/w/default", sameOrigin, http.StatusMisdirectedRequest},
		"the numeric host":      {http.MethodGet, "127.0.0.1:" + link.Port(), link.RequestURI(), http.Header{}, http.StatusMisdirectedRequest},
		"another site's form":   {http.MethodPost, link.Host, "/w/default/do/abort", signedIn("Sec-Fetch-Site", "cross-site"), http.StatusForbidden},
		"another port's form":   {http.MethodPost, link.Host, "/w/default/do/abort", signedIn("Origin", "http://"+link.Hostname()+":1"), http.StatusForbidden},
		"the API, with the key": {http.MethodPost, link.Host, "/api/v1/tokens", sameOrigin, http.StatusNotFound},
	} {
		status, header := send(refused.method, refused.host, refused.target, refused.header)
		assert.Equal(t, refused.status, status, name)
		assert.Empty(t, header.Get("Set-Cookie"), name)
		require.Empty(t, behind.got, name)
	}

	status, _ := send(http.MethodPost, link.Host, "/w/default/do/abort", sameOrigin)
	require.Equal(t, http.StatusOK, status)
	assert.Empty(t, (<-behind.got).Header.Get("Cookie"))
}
