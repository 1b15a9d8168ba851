package uplink

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestExpectedContentComesInOneRequestIfTheHubCan(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status int
		answer string
		want   []string
	}{
		"a batch of a and b":     {http.StatusOK, `{"a": "YQ==", "b": "Yg=="}`, []string{"batch", "large", "other"}},
		"a hub that has no such": {http.StatusNotFound, `{"error": "no such route"}`, []string{"batch", "a", "b", "large", "other"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			asked := make(chan string, 10)
			hub := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				answer := path.Base(r.URL.Path)
				if asked <- answer; r.URL.Path == wire.PathBatch {
					w.WriteHeader(c.status)
					answer = c.answer
				}
				_, _ = io.WriteString(w, answer)
			}))
			defer hub.Close()
			ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hub.Certificate().Raw})
			client, err := transport.New(hub.URL, "token", transport.Trust{ExtraCAs: ca})
			require.NoError(t, err)
			l := NewLink(Agent{}, zap.NewNop())
			l.client.Store(&Client{Client: client})

			l.Expect([]digest.Digest{"a", "b", "large", "a"})
			var releases sync.WaitGroup
			for _, d := range []digest.Digest{"a", "b", "large", "other"} {
				releases.Go(func() {
					data, err := l.Blob(t.Context(), d)
					assert.NoError(t, err)
					assert.Equal(t, string(d), string(data))
				})
			}
			releases.Wait()
			var requests []string
			for len(asked) > 0 {
				requests = append(requests, <-asked)
			}
			assert.ElementsMatch(t, c.want, requests)
		})
	}
}
