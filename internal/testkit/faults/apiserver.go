package faults

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
)

// APIProxy stands before a Kubernetes API server.
type APIProxy struct {
	// Config and Kubeconfig lead to the proxy, which asks for no credentials.
	Config     *rest.Config
	Kubeconfig string

	forward http.Handler
	// epoch rises when the watches that are open are to fall silent.
	epoch atomic.Int64

	mu     sync.Mutex
	faults []*Fault
}

// Match picks requests. A create has a Name only if its body is JSON.
type Match func(cluster.Request) bool

// Any matches every request.
func Any(cluster.Request) bool { return true }

// Sometimes matches the given share, from 0 to 1, of what match does. A seed always gives the same draws.
func Sometimes(seed uint64, share float64, match Match) Match {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(r cluster.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return match(r) && random.Float64() < share
	}
}

// Fault is in force until it is lifted. A request meets only the oldest one that matches it.
type Fault struct {
	match  Match
	serve  func(w http.ResponseWriter, r *http.Request, lifted <-chan struct{})
	hits   atomic.Int64
	lifted chan struct{}
	lift   func()
}

// Hits returns how many requests have met the fault.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

// Lift ends the fault.
func (f *Fault) Lift() { f.lift() }

// NewAPIProxy starts a proxy that passes requests on with upstream's credentials.
func NewAPIProxy(t testing.TB, upstream *rest.Config) *APIProxy {
	t.Helper()
	target, err := url.Parse(upstream.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(upstream)
	require.NoError(t, err)

	p := &APIProxy{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), forward: reverseProxy(target, transport)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	server.EnableHTTP2 = true
	ca := startTLS(t, server)
	p.Config = &rest.Config{Host: server.URL, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
	require.NoError(t, cluster.WriteKubeconfig(p.Kubeconfig, p.Config))
	return p
}

// Fail answers matching requests with an HTTP status. The API server never sees them.
func (p *APIProxy) Fail(match Match, code int) *Fault {
	return p.inject(match, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) { refuse(w, r, code) })
}

// LoseAnswers lets the API server carry matching requests out, and tells the
// client that they timed out. It leaves watches alone.
func (p *APIProxy) LoseAnswers(match Match) *Fault {
	notWatch := func(r cluster.Request) bool { return r.Verb != "watch" && match(r) }
	return p.inject(notWatch, func(w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		refuse(w, r, http.StatusGatewayTimeout)
	})
}

// Stall holds matching requests until the fault is lifted, and then passes on
// those whose client still waits. With Hits, it stops a client at a chosen step.
func (p *APIProxy) Stall(match Match) *Fault {
	return p.inject(match, func(w http.ResponseWriter, r *http.Request, lifted <-chan struct{}) {
		// A server notices that its client has left only once the body is read.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case <-lifted:
			p.forward.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}

// SilenceWatches makes every watch that is open deliver nothing more, and never end. New ones work.
func (p *APIProxy) SilenceWatches() { p.epoch.Add(1) }

func (p *APIProxy) inject(match Match, serve func(http.ResponseWriter, *http.Request, <-chan struct{})) *Fault {
	f := &Fault{match: match, serve: serve, lifted: make(chan struct{})}
	f.lift = sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(other *Fault) bool { return other == f })
		close(f.lifted)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

func (p *APIProxy) serve(w http.ResponseWriter, r *http.Request) {
	request := describe(r)
	p.mu.Lock()
	faults := slices.Clone(p.faults)
	p.mu.Unlock()
	for _, f := range faults {
		if f.match(request) {
			f.hits.Add(1)
			f.serve(w, r, f.lifted)
			return
		}
	}
	if request.Verb != "watch" {
		p.forward.ServeHTTP(w, r)
		return
	}
	epoch := p.epoch.Load()
	silenced := func() bool { return p.epoch.Load() != epoch }
	p.forward.ServeHTTP(watchWriter{w, silenced}, r)
	if silenced() {
		<-r.Context().Done()
	}
}

type watchWriter struct {
	http.ResponseWriter
	silenced func() bool
}

func (w watchWriter) Write(p []byte) (int, error) {
	if w.silenced() {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

func (w watchWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func refuse(w http.ResponseWriter, r *http.Request, code int) {
	status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "injected fault", 0, false).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status)
}

// describe reads a request as the API server would.
func describe(r *http.Request) cluster.Request {
	request := cluster.Request{Time: time.Now(), URI: r.RequestURI, Verb: strings.ToLower(r.Method)}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		request.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		request.Group, request.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return request
	}
	if parts[0] == "namespaces" && len(parts) > 1 {
		request.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	parts = append(parts, "", "")
	request.Resource, request.Name, request.Subresource = parts[0], parts[1], parts[2]

	watch := r.URL.Query().Get("watch")
	switch {
	case r.Method == http.MethodPost:
		request.Verb, request.Name = "create", cmp.Or(request.Name, nameInBody(r))
	case r.Method == http.MethodPut:
		request.Verb = "update"
	case r.Method == http.MethodDelete && request.Name == "":
		request.Verb = "deletecollection"
	case r.Method == http.MethodGet && (watch == "true" || watch == "1"):
		request.Verb = "watch"
	case r.Method == http.MethodGet && request.Name == "":
		request.Verb = "list"
	}
	return request
}

// nameInBody returns the name of the object that a request sends as JSON, and leaves the body to be read again.
func nameInBody(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var object struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(body, &object)
	return object.Metadata.Name
}
