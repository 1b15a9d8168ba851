// Package outbound makes HTTP requests to other people's servers. It sends a
// credential only where it belongs, honours HTTPS_PROXY, NO_PROXY and rate
// limits, and returns errors that quote no secret. An error that retrying
// cannot mend is a problem.Problem.
package outbound

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	maxRedirects = 10
	// userAgent replaces Go's own, which some firewalls refuse.
	userAgent = "slipway"
)

// Client returns a client that looks up the credential of each request anew,
// those that follow a redirect included. Where there is none it sends none,
// and trusts the CAs of home, the credential of the URL that the work began at.
// It does not repeat a request before the time that a rate limit has named.
func Client(home credential.Credential, creds credential.Lookup) *http.Client {
	return &http.Client{Transport: authorizer{home: home, creds: creds, limits: &rateLimits}, CheckRedirect: checkRedirect}
}

// RegistryClient is Client for an OCI registry, whose protocol sends the login itself. A registry
// counts all of a login's requests together, so a rate limit holds up every one to its host.
func RegistryClient(home credential.Credential) *http.Client {
	return &http.Client{Transport: authorizer{home: home, limits: &rateLimits, registry: true}, CheckRedirect: checkRedirect}
}

// Probe returns a client whose every answer is the server's own, as a check
// needs: it follows no redirect, and remembers no rate limit.
func Probe(creds credential.Lookup) *http.Client {
	return &http.Client{
		Transport:     authorizer{creds: creds, limits: &limits{}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type transportKey struct{}

// WithTransport returns a context whose requests go to transport, and not to the network.
func WithTransport(ctx context.Context, transport http.RoundTripper) context.Context {
	return context.WithValue(ctx, transportKey{}, transport)
}

type authorizer struct {
	home   credential.Credential
	creds  credential.Lookup
	limits *limits
	// registry is set by RegistryClient.
	registry bool
}

func (a authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	c := a.creds.For(req.Context(), req.URL.String())
	key := limitKey{req.URL.String(), a.home, c}
	if a.registry {
		key.url = credential.HostPort(req.URL)
	}
	if err := a.limits.admit(key, time.Now()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req = req.Clone(req.Context())
	if req.UserAgent() == "" {
		req.Header.Set("User-Agent", userAgent)
	}
	switch {
	case c.Token != "":
		req.Header.Set("Authorization", "Bearer "+c.Token)
	case c.Username != "" || c.Password != "":
		req.SetBasicAuth(c.Username, c.Password)
	}
	t := trust{c.CABundle, c.InsecureSkipVerify}
	if c == (credential.Credential{}) {
		home, err := credential.ParseURL(a.home.URL)
		sameHost := err == nil && credential.HostPort(home) == credential.HostPort(req.URL)
		t = trust{a.home.CABundle, a.home.InsecureSkipVerify && sameHost}
	}
	transport, given := req.Context().Value(transportKey{}).(http.RoundTripper)
	if !given {
		transport = t.transport()
	}
	resp, err := transport.RoundTrip(req)
	if err == nil {
		now := time.Now()
		wait := askedWait(resp, now)
		if a.registry && resp.StatusCode == http.StatusTooManyRequests && resp.Header.Get("Retry-After") == "" {
			wait = max(wait, registryWait)
		}
		a.limits.note(key, wait, now)
	}
	return resp, err
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case req.Method != via[0].Method:
		// A POST that became a GET would seem to succeed, having delivered nothing.
		return http.ErrUseLastResponse
	case len(via) > maxRedirects:
		return permanent("the server redirects without end", "")
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return permanent("the server redirects from HTTPS to plain HTTP", "")
	}
	req.Header.Del("Referer")
	// net/http would keep it for another port or a subdomain.
	if credential.HostPort(req.URL) != credential.HostPort(via[0].URL) {
		req.Header.Del("Authorization")
	}
	return nil
}

type trust struct {
	caBundle string
	insecure bool
}

// transports keeps connections open between calls, apart for each trust.
var transports sync.Map

func (t trust) transport() http.RoundTripper {
	if known, ok := transports.Load(t); ok {
		return known.(http.RoundTripper)
	}
	config := &tls.Config{InsecureSkipVerify: t.insecure, MinVersion: tls.VersionTLS12} //nolint:gosec // The credential asks for it.
	if t.caBundle != "" {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(t.caBundle))
	}
	transport, _ := transports.LoadOrStore(t, &http.Transport{
		Proxy:                 func(req *http.Request) (*url.URL, error) { return httpproxy.FromEnvironment().ProxyFunc()(req.URL) },
		DialContext:           (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   30 * time.Second,
		ResponseHeaderTimeout: 2 * time.Minute,
		IdleConnTimeout:       90 * time.Second,
		// An archive served with Content-Encoding must arrive as it is, for its checksum.
		DisableCompression: true,
	})
	return transport.(http.RoundTripper)
}

// Do sends a request and returns a 2xx response, or an error that names no URL.
func Do(client *http.Client, req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, Explain(err)
	}
	if err := Status(resp); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// Status returns the Refusal of a response that is not a 2xx. It may read from the body of one.
func Status(resp *http.Response) error {
	switch {
	case resp.StatusCode/100 == 2:
		return nil
	case resp.StatusCode == http.StatusForbidden && tooQuick(resp):
		return Refusal(http.StatusTooManyRequests)
	default:
		return Refusal(resp.StatusCode)
	}
}

// Read is Do, and then ReadBody.
func Read(client *http.Client, req *http.Request, limit int64) ([]byte, error) {
	resp, err := Do(client, req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	return ReadBody(resp, limit)
}

// Explain rewords a client's error, less the URL, whose query may be a secret.
func Explain(err error) error {
	if p, ok := errors.AsType[problem.Problem](err); ok {
		return p
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return permanent("the server's certificate is not trusted: "+bad.Err.Error(), "give its CA in a credential for this URL")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return permanent("the server speaks plain HTTP, not HTTPS", "use http://, or plainHTTP in a registry's credential")
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}

// Refusal describes an HTTP status. It leaves out the body, which may echo the request.
func Refusal(status int) error {
	text := fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return permanent("access was refused ("+text+")", "check that a credential covers this URL, and is still valid")
	case status == http.StatusNotFound, status == http.StatusGone:
		return permanent("not found ("+text+")", "check the URL and, if it is private, the credential")
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests, status >= 500:
		return errors.New("the server answered " + text)
	default:
		return permanent("the server answered "+text, "")
	}
}

// ReadBody reads a response's body, and refuses one of more than limit bytes.
func ReadBody(resp *http.Response, limit int64) ([]byte, error) {
	if resp.ContentLength <= limit {
		data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
		if err != nil || int64(len(data)) <= limit {
			return data, err
		}
	}
	return nil, permanent(fmt.Sprintf("the answer is larger than %d MiB", limit>>20), "")
}

// About says what an error is about, and keeps a problem.Problem one.
func About(subject string, err error) error {
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[problem.Problem](err); ok {
		if p.File != "" || p.Field != "" {
			p = problem.Problem{Severity: p.Severity, Message: p.Error()}
		}
		p.Message = subject + ": " + p.Message
		return p
	}
	return fmt.Errorf("%s: %w", subject, err)
}

func permanent(message, fix string) error {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}
