// Package remotes runs on loopback the servers that Slipway fetches from: Git
// over HTTP, HTTPS and SSH, a Helm chart repository and an OCI registry. They
// need no other program and no *testing.T, keep everything in memory, and
// record the credentials that they are sent.
//
// Like net/http/httptest, the package panics when it cannot listen or is
// misused, as by naming a branch that does not exist.
package remotes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Hostname is a name, beside 127.0.0.1, that each certificate is valid for. It
// resolves nowhere, so only a test's own proxy can reach it.
const Hostname = "remote.test"

// Options configure a server. The zero value is plain HTTP that anyone may read.
type Options struct {
	// TLS serves HTTPS, with a private CA that is this server's alone.
	TLS bool
	// Username and Password are required of every request, if Password is set.
	Username, Password string
}

// Request is one request that a server received.
type Request struct {
	Method, Path string
	// Username and Password are from basic authentication.
	Username, Password string
	// Authorization is the whole header.
	Authorization string
}

// Server is what all the remotes share.
type Server struct {
	// URL is like https://127.0.0.1:41234.
	URL string
	// CABundle is in PEM, and empty without TLS.
	CABundle string

	http     *httptest.Server
	mu       sync.Mutex
	options  Options
	down     bool
	requests []Request
	// stalled is locked while requests must wait.
	stalled sync.RWMutex
}

// Serve runs any handler behind the options.
func Serve(options Options, handler http.Handler) *Server {
	s := &Server{options: options}
	s.start(s.requireLogin(handler))
	return s
}

func (s *Server) start(handler http.Handler) {
	// A handler reads the URL, which is known only once the server runs.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		if !s.record(Request{r.Method, r.URL.Path, username, password, r.Header.Get("Authorization")}) {
			http.Error(w, "the server is down", http.StatusServiceUnavailable)
			return
		}
		s.stalled.RLock()
		s.stalled.RUnlock() //nolint:staticcheck // Only the wait matters.
		handler.ServeHTTP(w, r)
	}))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.options.TLS {
		certificate := selfSigned()
		s.CABundle = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
		s.http.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
		s.http.StartTLS()
	} else {
		s.http.Start()
	}
	s.URL = s.http.URL
}

// record reports whether the server is up.
func (s *Server) record(r Request) bool {
	const most = 10_000
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests[max(0, len(s.requests)-most):], r)
	return !s.down
}

func (s *Server) requireLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		want := s.Credential()
		if username, password, _ := r.BasicAuth(); want.Password != "" && (username != want.Username || password != want.Password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="remotes"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Credential returns all that a client needs for the whole server.
func (s *Server) Credential() credential.Credential {
	s.mu.Lock()
	defer s.mu.Unlock()
	return credential.Credential{Name: "remote", URL: s.URL, Username: s.options.Username, Password: s.options.Password, CABundle: s.CABundle}
}

// SetPassword makes the server refuse the password that it took until now.
func (s *Server) SetPassword(password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Password = password
}

// SetDown begins or ends an outage, in which HTTP answers 503 and SSH hangs up.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// Stall keeps HTTP requests waiting until resume is first called.
func (s *Server) Stall() (resume func()) {
	s.stalled.Lock()
	return sync.OnceFunc(s.stalled.Unlock)
}

// Requests returns the latest requests, refused ones included, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Close stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

func selfSigned() tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Slipway test remote " + rand.Text()},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		DNSNames:              []string{Hostname},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic("remotes: " + err.Error()) //nolint:forbidigo // See the package comment.
	}
}
