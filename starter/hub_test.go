package starter

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// fakeHub gives scripted answers over TLS, and records what it was asked.
type fakeHub struct {
	t      *testing.T
	server *httptest.Server
	mux    *http.ServeMux
	config string

	mu       sync.Mutex
	requests map[api.Route][]received
}

type received struct {
	url  string
	body []byte
}

// dropped is the answer of a hub that dies.
type dropped struct{}

func newFakeHub(t *testing.T) *fakeHub {
	t.Helper()
	h := &fakeHub{t: t, mux: http.NewServeMux(), requests: map[api.Route][]received{}}
	h.server = httptest.NewTLSServer(h.mux)
	t.Cleanup(h.server.Close)
	// A hub sends its CA after its certificate. This one is its own CA.
	chain := &h.server.TLS.Certificates[0].Certificate
	*chain = append(*chain, (*chain)[0])
	config, err := json.Marshal(api.Config{Address: h.server.URL, CA: h.ca(), Token: "admin"})
	require.NoError(t, err)
	h.config = writeFile(t, api.ConfigFile, string(config))
	t.Setenv("SLIPWAY_CONFIG", h.config)
	return h
}

func (h *fakeHub) ca() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.server.Certificate().Raw}))
}

func (h *fakeHub) write(w http.ResponseWriter, answer any) {
	assert.NoError(h.t, json.NewEncoder(w).Encode(answer))
}

// on gives the answers in turn, and the last one from then on.
func (h *fakeHub) on(route api.Route, answers ...any) {
	h.mux.HandleFunc(string(route), func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(h.t, "Bearer admin", r.Header.Get("Authorization"))
		h.mu.Lock()
		answer := answers[min(len(h.requests[route]), len(answers)-1)]
		h.requests[route] = append(h.requests[route], received{r.URL.String(), body})
		h.mu.Unlock()
		switch answer := answer.(type) {
		case dropped:
			w.Header().Set("Content-Length", "100")
			return
		case func():
			answer()
			<-r.Context().Done()
			return
		case *transport.Error:
			w.WriteHeader(answer.Status)
		}
		h.write(w, answer)
	})
}

func (h *fakeHub) asked(route api.Route) []received {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.requests[route]
}

// sent returns the body of the last request on a route.
func sent[T any](h *fakeHub, route api.Route) T {
	h.t.Helper()
	requests := h.asked(route)
	require.NotEmpty(h.t, requests)
	var body T
	require.NoError(h.t, json.Unmarshal(requests[len(requests)-1].body, &body))
	return body
}

type ending struct {
	code           int
	stdout, stderr string
}

// invocation is one run of the command line.
type invocation struct {
	stdin       string
	interactive bool
}

func (i invocation) run(ctx context.Context, args ...string) ending {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	a := newApp(strings.NewReader(i.stdin), &stdout, &stderr)
	a.interactive = i.interactive
	code := a.run(ctx, append([]string{}, args...))
	return ending{code, stdout.String(), stderr.String()}
}

// runLine splits a command line at spaces, and adds more arguments as they are.
func runLine(t *testing.T, line string, more ...string) ending {
	t.Helper()
	return invocation{}.run(t.Context(), append(strings.Fields(line), more...)...)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func refusal(status int, message string) *transport.Error {
	return &transport.Error{Status: status, Message: message}
}
