// Package transport is how the CLI and agents reach a hub: HTTPS to one address,
// through whatever proxy the environment names.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

const (
	connectTimeout = 5 * time.Second
	// idleTimeout is under the minute after which many balancers drop a connection.
	// An agent with a longer check-in interval pays for a handshake each time.
	idleTimeout   = 55 * time.Second
	maxErrorBytes = 1 << 20
)

// NewSecret returns a random token of at least 128 bits.
func NewSecret() string { return rand.Text() }

// Error is the hub's refusal of a request, worded for a person.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// StatusOf returns the HTTP status behind err, or zero if the hub itself did not answer.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}

// SessionHeader carries a secret that a Client makes for itself and never saves.
// By it the hub knows which open WebSockets are those of an agent that renews its credential.
const SessionHeader = "Slipway-Session"

// Client calls one hub. Every call's deadline is its context's. Its token and
// its pin may be changed while calls are under way.
type Client struct {
	address, host string
	session       string
	tokens        atomic.Pointer[tokens]
	route         atomic.Pointer[route]
}

// tokens are tried in order. They differ only while one replaces the other.
type tokens struct{ current, next string }

// route is the way to the hub under one Trust.
type route struct {
	trust     Trust
	transport *http.Transport
}

// New returns a client of the hub at address, an https URL.
func New(address, token string, trust Trust) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("the hub's address %q is not an https URL: write it like https://hub.example.com:8443", address)
	}
	if len(trust.ExtraCAs) > 0 && !x509.NewCertPool().AppendCertsFromPEM(trust.ExtraCAs) {
		return nil, errors.New("the extra CAs hold no PEM certificate")
	}
	c := &Client{address: strings.TrimSuffix(address, "/"), host: u.Hostname(), session: NewSecret()}
	c.SetToken(token)
	c.route.Store(&route{trust, c.transport(trust)})
	return c, nil
}

// transport speaks HTTP/1.1 only: a request that times out then closes its own
// connection, where HTTP/2 would send the next one down the same dead path.
func (c *Client) transport(trust Trust) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     trust.config(c.host),
		TLSHandshakeTimeout: 2 * connectTimeout,
		MaxIdleConnsPerHost: 4,
		IdleConnTimeout:     idleTimeout,
	}
}

// SetToken makes token the only one that is sent.
func (c *Client) SetToken(token string) { c.tokens.Store(&tokens{token, token}) }

// ExpectToken names the token that is about to replace the present one. Calls
// fall back on it, so none fails whenever the hub makes the change.
func (c *Client) ExpectToken(next string) { c.tokens.Store(&tokens{c.tokens.Load().current, next}) }

// SetPin trusts another CA in place of the pinned one, from the next call on.
func (c *Client) SetPin(pin digest.Digest) {
	trust := c.route.Load().trust
	trust.Pin = pin
	c.route.Swap(&route{trust, c.transport(trust)}).transport.CloseIdleConnections()
}

func httpClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Call sends in as JSON and decodes the answer into out. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return fmt.Errorf("encode the request: %w", err)
		}
	}
	answer, err := c.Do(ctx, method, path, body)
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return fmt.Errorf("%s did not answer as a Slipway hub: %w", c.address, err)
	}
	return nil
}

// Do sends body and returns the whole answer.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return retrying(ctx, c, func(token string) ([]byte, error) { return c.do(ctx, token, method, path, body, io.Discard) })
}

// RoundTrip sends a request to the hub, whatever host it names, with the client's token. It is for a proxy, and tries only once.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(r.Context(), r.Method, c.address+r.URL.RequestURI(), r.Body)
	if err != nil {
		return nil, fmt.Errorf("build the request: %w", err)
	}
	out.Header, out.ContentLength = r.Header.Clone(), r.ContentLength
	out.Header.Set("Authorization", "Bearer "+c.tokens.Load().current)
	resp, err := c.route.Load().transport.RoundTrip(out)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return resp, nil
}

// Download gets what may be large over a link that may be slow: it gives up when nothing has come for as long as silence.
func (c *Client) Download(ctx context.Context, path string, silence time.Duration) ([]byte, error) {
	return retrying(ctx, c, func(token string) ([]byte, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(silence, func() { cancel(fmt.Errorf("nothing came for %s", silence)) })
		defer timer.Stop()
		return c.do(ctx, token, http.MethodGet, path, nil, watchdog{timer, silence})
	})
}

// watchdog puts off its timer whenever it is written to.
type watchdog struct {
	timer   *time.Timer
	silence time.Duration
}

func (w watchdog) Write(p []byte) (int, error) {
	w.timer.Reset(w.silence)
	return len(p), nil
}

// do also copies the answer to progress as it comes.
func (c *Client) do(ctx context.Context, token, method, path string, body []byte, progress io.Writer) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.address+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("build the request: %w", err)
	}
	req.Header = c.header(token)
	resp, err := httpClient(c.route.Load().transport).Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return nil, c.refusal(resp)
	}
	answer, err := io.ReadAll(io.TeeReader(resp.Body, progress))
	// A server that sees the request cancelled may end its answer early, and cleanly.
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, c.unreachable(err)
	}
	return answer, nil
}

func (c *Client) header(token string) http.Header {
	header := http.Header{SessionHeader: {c.session}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

// unreachable also drops the idle connections, which went the same way.
func (c *Client) unreachable(err error) error {
	c.route.Load().transport.CloseIdleConnections()
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return fmt.Errorf("cannot reach the hub at %s: %w", c.address, err)
}

// refusal tells the hub's own answer from a proxy's, which says nothing about the request.
func (c *Client) refusal(resp *http.Response) error {
	refusal := &Error{Status: resp.StatusCode}
	if json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(refusal) != nil || refusal.Message == "" {
		return withRetryAfter(fmt.Errorf("cannot reach the hub at %s: something on the way answered %s", c.address, resp.Status), resp)
	}
	return withRetryAfter(refusal, resp)
}
