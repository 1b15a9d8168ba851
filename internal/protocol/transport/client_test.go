package transport

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// serve returns a client with the token "old", and the pins of the server's handshakes.
func serve(t *testing.T, handler http.HandlerFunc) (*Client, <-chan digest.Digest) {
	t.Helper()
	pins := make(chan digest.Digest, 16)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		pins <- PinOf(hello)
		return nil, nil
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	client, err := New(server.URL, "old", Trust{Pin: "first", ExtraCAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})})
	require.NoError(t, err)
	return client, pins
}

func refuse(w http.ResponseWriter, status int) {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, `{"error": "no"}`)
}

func TestEveryHandshakeNamesThePin(t *testing.T) {
	client, pins := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			if ws, err := websocket.Accept(w, r, nil); assert.NoError(t, err) {
				_ = ws.CloseNow()
			}
		}
	})
	for _, pin := range []digest.Digest{"first", "second"} {
		require.NoError(t, client.Call(t.Context(), http.MethodGet, "/", nil, nil))
		assert.Equal(t, pin, <-pins)
		conn, err := client.Dial(t.Context(), "/socket")
		require.NoError(t, err)
		_ = conn.Close()
		assert.Equal(t, pin, <-pins, "a WebSocket")
		client.SetPin("second")
	}
}

func TestNoCallFailsWhileATokenIsReplaced(t *testing.T) {
	var valid atomic.Value
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != valid.Load() {
			refuse(w, http.StatusUnauthorized)
		}
	})
	status := func(accepted string) int {
		valid.Store("Bearer " + accepted)
		return StatusOf(client.Call(t.Context(), http.MethodGet, "/", nil, nil))
	}
	assert.Equal(t, http.StatusUnauthorized, status("new"))
	client.ExpectToken("new")
	assert.Zero(t, status("old"))
	assert.Zero(t, status("new"))
	client.SetToken("new")
	assert.Equal(t, http.StatusUnauthorized, status("old"))
}

func TestA429IsWaitedOut(t *testing.T) {
	for name, tc := range map[string]struct {
		header   string
		deadline time.Duration
		calls    int32
		// left is the least that the caller is left to wait.
		left time.Duration
	}{
		"a short pause":         {"1", time.Minute, 2, 0},
		"one past the deadline": {"20", 15 * time.Second, 1, 20 * time.Second},
		"a long one":            {"120", time.Hour, 1, 2 * time.Minute},
		"a date far off":        {time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat), time.Hour, 1, maxRetryAfter},
		"no pause named":        {"soon", time.Minute, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			client, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				if calls.Add(1) == 1 {
					w.Header().Set("Retry-After", tc.header)
					refuse(w, http.StatusTooManyRequests)
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			start := time.Now()
			err := client.Call(ctx, http.MethodPost, "/", "body", nil)
			require.Equal(t, tc.calls, calls.Load())
			if tc.calls > 1 {
				require.NoError(t, err)
				assert.GreaterOrEqual(t, time.Since(start), time.Second)
				return
			}
			assert.Equal(t, http.StatusTooManyRequests, StatusOf(err))
			assert.GreaterOrEqual(t, RetryAfter(err), tc.left)
			assert.LessOrEqual(t, RetryAfter(err), tc.left*5/4)
		})
	}
}

func TestADownloadMayBeSlowButNotSilent(t *testing.T) {
	const silence, pieces = time.Second, 30
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		drip := time.NewTicker(silence / 20)
		defer drip.Stop()
		for range pieces {
			<-drip.C
			_, _ = io.WriteString(w, "x")
			assert.NoError(t, http.NewResponseController(w).Flush())
			if r.URL.Path == "/stalls" {
				<-r.Context().Done()
				return
			}
		}
	})
	data, err := client.Download(t.Context(), "/drips", silence)
	require.NoError(t, err)
	assert.Len(t, data, pieces)
	_, err = client.Download(t.Context(), "/stalls", silence)
	assert.ErrorContains(t, err, "nothing came for 1s")
}
