package telemetry

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestAddress(t *testing.T) {
	for _, good := range []Address{"", ":9090", "127.0.0.1:0", "[::1]:9090"} {
		assert.NoError(t, good.Check())
	}
	for _, bad := range []Address{"9090", "localhost", ":", ":70000", "http://127.0.0.1:9090"} {
		assert.ErrorContains(t, bad.Check(), "--metrics-listen")
	}
}

func TestAnAddressInUseNamesTheFlag(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	_, err := Listen(t.Context(), Address(taken.Listener.Addr().String()), zap.NewNop())
	assert.ErrorContains(t, err, "choose another address with --metrics-listen")
}

func TestAServerIsAliveBeforeItIsReady(t *testing.T) {
	s, err := Listen(t.Context(), "", zap.NewNop())
	require.NoError(t, err)
	defer s.Close()
	status := func(path string) int {
		w := httptest.NewRecorder()
		s.http.Handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return w.Code
	}
	assert.Equal(t, http.StatusOK, status("/healthz"))
	assert.Equal(t, http.StatusServiceUnavailable, status("/readyz"))
	s.Ready()
	assert.Equal(t, http.StatusOK, status("/readyz"))
}
