package git

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Some hosts serve Git only to a user agent that begins with "git/".
const userAgent = "git/slipway"

// openHTTP sends home, the repository's credential, with each request for it.
// It asks creds only about where a redirect leads.
func (c *Cache) openHTTP(ctx context.Context, u *url.URL, home credential.Credential, creds credential.Lookup) (_ *session, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	user := cmp.Or(u.User.Username(), tokenUser(u))
	u.User = nil
	login, repo := home, credential.Credential{URL: u.String()}
	if home.GitHubApp != (credential.GitHubApp{}) {
		if login.Token, err = c.tokens.Get(ctx, u, home); err != nil {
			return nil, err
		}
	}
	client := outbound.Client(home, func(ctx context.Context, url string) (credential.Credential, bool) {
		if !repo.Serves(url) {
			if other := creds.For(ctx, url); other != home {
				return basicAuth(other, user), true
			}
		}
		return basicAuth(login, user), true
	})
	send := func(method, url string, body []byte) (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("User-Agent", userAgent)
		if body != nil {
			req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
			req.Header.Set("Accept", "application/x-git-upload-pack-result")
		}
		return outbound.Do(client, req)
	}

	resp, err := send(http.MethodGet, strings.TrimSuffix(u.String(), "/")+"/info/refs?service=git-upload-pack", nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/x-git-upload-pack-advertisement") {
		return nil, permanent("the server did not answer as a Git server", "check the URL and, if this is a sign-in page, the credential")
	}
	// The download goes where the listing was redirected to.
	uploadPack := resp.Request.URL.ResolveReference(&url.URL{Path: "../git-upload-pack"}).String()
	s := &session{close: cancel, secret: cmp.Or(login.Token, login.Password)}
	s.exchange = func(request []byte) (io.Reader, error) {
		answer, err := send(http.MethodPost, uploadPack, request)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = answer.Body.Close() })
		return answer.Body, nil
	}
	if err := s.readRefs(resp.Body); err != nil {
		return nil, err
	}
	// Reading to the end lets the next poll use the same connection.
	_, _ = io.CopyN(io.Discard, resp.Body, 1)
	return s, nil
}

// basicAuth turns a token into a password, which is how Git hosts take it.
func basicAuth(c credential.Credential, defaultUser string) credential.Credential {
	if c.Password, c.Token = cmp.Or(c.Token, c.Password), ""; c.Password != "" {
		c.Username = cmp.Or(c.Username, defaultUser)
	}
	return c
}

// tokenUser is the name to give with a token. Most hosts take any.
func tokenUser(u *url.URL) string {
	if credential.WebHostname(u) == "bitbucket.org" {
		return "x-token-auth"
	}
	return "x-access-token"
}
