package operators_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error  { return nil }
func (recorder) SetWriteDeadline(time.Time) error { return nil }

// begin returns once the hub has read the start of a body, or has answered. finish ends the body.
func (h *hub) begin(secret string, route api.Route, start []byte, path ...any) (finish func() answer) {
	body, sender := io.Pipe()
	method, url := route.With(path...)
	req := httptest.NewRequestWithContext(h.t.Context(), method, url, body)
	req.Header.Set("Authorization", "Bearer "+secret)
	w, done := recorder{httptest.NewRecorder()}, make(chan struct{})
	go func() {
		defer close(done)
		defer body.Close()
		h.mux.ServeHTTP(w, req)
	}()
	_, _ = sender.Write(start)
	_, _ = sender.Write(nil) // It is read once the hub has judged the start.
	return func() answer {
		require.NoError(h.t, sender.Close())
		<-done
		return answer{w.Code, w.Body.String()}
	}
}

func TestASlowRequestDoesNotOutliveItsSecret(t *testing.T) {
	h := newHub(t)
	leaked := h.token("ana", api.RoleAdmin)
	rotate, upload := h.begin(leaked, api.RotateToken, []byte("{}"), "ana"), h.begin(leaked, api.UploadFolder, []byte("x"), home)
	renewed := h.secretOf(decoded[api.IssuedToken](h, h.call(h.root, api.RotateToken, api.Rotation{}, "ana")).Text)
	h.expect(rotate(), http.StatusUnauthorized, "")
	h.expect(upload(), http.StatusUnauthorized, "")
	h.ok(h.call(renewed, api.ListTokens, nil))
}

func TestStatusHasTheClaimsThatWait(t *testing.T) {
	h := newHub(t)
	h.addCluster("edge")
	join := wire.Join{Secret: h.token("shops", api.RoleEnrol, home), Credential: transport.NewSecret(), ClusterUID: "uid", Name: "edge"}
	h.ok(h.call("", "POST "+wire.PathJoin, join))
	h.expect(h.call(h.root, api.GetStatus, nil, home), http.StatusOK, `"uid":"uid","enrolledWith":"shops"`)
}

func TestOnlyLargeUploadsTakeTurns(t *testing.T) {
	h := newHub(t)
	var uploads []func() answer
	for _, mib := range []int{5, 5, 5, 4, 4, 4} {
		uploads = append(uploads, h.begin(h.root, api.UploadFolder, make([]byte, mib<<20), home))
	}
	var statuses []int
	for _, finish := range uploads {
		statuses = append(statuses, finish().status)
	}
	const read = http.StatusBadRequest // Zeros are no archive.
	assert.Equal(t, []int{read, read, http.StatusTooManyRequests, read, read, read}, statuses)
}

func TestTheRolloutsOfAMisspeltSourceAreNotJustNone(t *testing.T) {
	h := newHub(t)
	h.expect(h.call(h.root, api.FindRollout, nil, home, "shpo"), http.StatusNotFound, "there is no source")
	h.expect(h.call(h.root, api.ListRollouts+"?source=shpo", nil, home), http.StatusNotFound, "there is no source")
	h.ok(h.call(h.root, api.ListRollouts, nil, home))
}
