package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

// recorder takes deadlines, as a connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error  { return nil }
func (recorder) SetWriteDeadline(time.Time) error { return nil }

// post sends every request from the same address.
func post(m *Mux, path, token string, body io.Reader) recorder {
	w, r := recorder{httptest.NewRecorder()}, httptest.NewRequest(http.MethodPost, path, body) //nolint:noctx // It is not sent.
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	m.ServeHTTP(w, r)
	return w
}

// guarded returns a mux whose routes accept what starts with "good": /api as a token, and /join as a query.
func guarded() *Mux {
	check := func(proof string) error {
		if !strings.HasPrefix(proof, "good") {
			return Refuse(http.StatusUnauthorized, "unknown")
		}
		return nil
	}
	m := NewMux(zap.NewNop())
	m.Handle("POST /api", func(_ http.ResponseWriter, r *http.Request) error { return check(Bearer(r)) })
	m.Handle("POST /join", func(_ http.ResponseWriter, r *http.Request) error { return check(r.URL.RawQuery) })
	return m
}

// atOnce makes n calls together, and counts their statuses.
func atOnce(n int, call func(i int) recorder) map[int]int {
	var (
		calls sync.WaitGroup
		mu    sync.Mutex
	)
	statuses := map[int]int{}
	for i := range n {
		calls.Go(func() {
			status := call(i).Code
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	calls.Wait()
	return statuses
}

// The tests of rates and times run on a simulated clock.

func TestATokenOverItsRateIsRefusedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := guarded()
		statuses := atOnce(3000, func(int) recorder {
			w := post(m, "/api", "good-runaway", nil)
			if w.Code == http.StatusTooManyRequests {
				assert.Equal(t, "1", w.Header().Get("Retry-After"))
				assert.Contains(t, w.Body.String(), "200 requests a second")
				assert.Equal(t, http.StatusOK, post(m, "/api", "good-"+t.Name(), nil).Code, "another token from that address")
			}
			return w
		})
		assert.InDelta(t, 2200, statuses[http.StatusOK], 1, "the burst, and a second's worth that waited")
		assert.Equal(t, 3000, statuses[http.StatusOK]+statuses[http.StatusTooManyRequests])

		time.Sleep(time.Second)
		assert.Equal(t, http.StatusOK, post(m, "/api", "good-runaway", nil).Code, "after Retry-After")
	})
}

func TestACallerThatWaitsForEachAnswerIsOnlySlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, start := guarded(), time.Now()
		for range 4000 {
			require.Equal(t, http.StatusOK, post(m, "/api", "good", nil).Code)
		}
		assert.InDelta(t, 10, time.Since(start).Seconds(), 0.01)
	})
}

func TestAFleetGetsInFromTheAddressOfStrangers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, start := guarded(), time.Now()
		statuses := atOnce(1000, func(i int) recorder {
			if i%2 == 0 {
				return post(m, "/join?bad", "", nil)
			}
			return post(m, "/api", "bad"+strconv.Itoa(i), nil)
		})
		assert.Equal(t, map[int]int{http.StatusUnauthorized: 1000}, statuses)
		assert.Equal(t, time.Second, time.Since(start), "strangers past their rate are kept waiting")
		assert.Zero(t, m.limiter.tokens.byKey.Len(), "made-up tokens are not remembered")

		start = time.Now()
		for i := range 10_000 {
			require.Equal(t, http.StatusOK, post(m, "/join?good", "", nil).Code)
			require.Equal(t, http.StatusOK, post(m, "/api", "good"+strconv.Itoa(i), nil).Code)
		}
		assert.Zero(t, time.Since(start), "no agent waited")
	})
}

func TestRequestsWithNoTokenHaveARateToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := guarded()
		for range 20_000 {
			require.Equal(t, http.StatusOK, post(m, "/join?good", "", nil).Code)
		}
		assert.Equal(t, http.StatusTooManyRequests, post(m, "/join?good", "", nil).Code)
		assert.Equal(t, http.StatusOK, post(m, "/api", "good", nil).Code)
		time.Sleep(time.Second)
		assert.Equal(t, http.StatusOK, post(m, "/join?good", "", nil).Code)
	})
}

func TestBucketsAreBounded(t *testing.T) {
	b := newBuckets(1, 1)
	for i := range remembered + 10 {
		b.of(i)
	}
	assert.Equal(t, remembered, b.byKey.Len())
}

func TestAnIPv6HostIsOneCaller(t *testing.T) {
	for peer, want := range map[string]string{
		"192.0.2.7:1":            "192.0.2.7/32",
		"[::ffff:192.0.2.7]:1":   "192.0.2.7/32",
		"[2001:db8:0:1:a::b]:80": "2001:db8:0:1::/64",
	} {
		assert.Equal(t, want, network(&http.Request{RemoteAddr: peer}).String())
	}
}

func TestSizeAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMux(zap.NewNop())
		m.Handle("POST /", Within(Limits{Bytes: 1 << 20, Time: time.Minute, Large: 1}, func(_ http.ResponseWriter, r *http.Request) error {
			if _, err := Body(r); err != nil || r.URL.Path != "/stuck" {
				return err
			}
			<-r.Context().Done()
			return r.Context().Err()
		}))
		send := func(path string, size int) recorder {
			return post(m, path, "", strings.NewReader(strings.Repeat("x", size)))
		}
		assert.Equal(t, http.StatusRequestEntityTooLarge, send("/", 1<<20+1).Code)

		stuck := make(chan recorder)
		go func() { stuck <- send("/stuck", 1<<20) }()
		synctest.Wait()
		assert.Equal(t, http.StatusTooManyRequests, send("/", 1<<20).Code, "the one place is taken")
		assert.Equal(t, http.StatusOK, send("/", smallBody).Code, "a small body needs none")

		late := <-stuck
		assert.Equal(t, http.StatusGatewayTimeout, late.Code)
		assert.Contains(t, late.Body.String(), "limit of 1m0s")
		assert.Equal(t, http.StatusOK, send("/", 1<<20).Code, "the place is free again")
	})
}

func TestWhatCallersAndTheLogAreTold(t *testing.T) {
	cause := errors.New("hunter2")
	for name, c := range map[string]struct {
		err    error
		status int
		told   string
		logged bool
	}{
		"success":             {nil, http.StatusOK, "", false},
		"a refusal":           {Refuse(http.StatusConflict, "taken"), http.StatusConflict, "taken", false},
		"a probe's refusal":   {Refuse(http.StatusServiceUnavailable, "away"), http.StatusServiceUnavailable, "away", false},
		"a forbidden request": {Refuse(http.StatusForbidden, "not yours"), http.StatusForbidden, "not yours", true},
		"a refusal's cause":   {errors.Join(cause, Refuse(http.StatusServiceUnavailable, "away")), http.StatusServiceUnavailable, "away", true},
		"a fault":             {cause, http.StatusInternalServerError, "its log says why", true},
		"no database":         {errors.Join(cause, store.ErrUnreachable), http.StatusServiceUnavailable, "its database", true},
		"no Temporal":         {serviceerror.NewUnavailable("hunter2"), http.StatusServiceUnavailable, "Temporal", true},
		"a full disk":         {fmt.Errorf("%w: %w", cause, syscall.ENOSPC), http.StatusInsufficientStorage, "make room", true},
	} {
		t.Run(name, func(t *testing.T) {
			core, logs := observer.New(zap.InfoLevel)
			m := NewMux(zap.New(core))
			var observed []any
			m.Observe = func(route string, status int, _ time.Duration) { observed = append(observed, route, status) }
			m.Handle("POST /things/{name}", func(http.ResponseWriter, *http.Request) error { return c.err })

			w := post(m, "/things/one", "", nil)
			assert.Equal(t, c.status, w.Code)
			assert.Contains(t, w.Body.String(), c.told)
			assert.NotContains(t, w.Body.String(), "hunter2")
			assert.Equal(t, c.logged, logs.Len() == 1)
			assert.Equal(t, []any{"POST /things/{name}", c.status}, observed)
		})
	}
}

func TestOnlyTheBearerSchemeHoldsAToken(t *testing.T) {
	for header, want := range map[string]string{"Bearer abc": "abc", "bearer  abc": "abc", "Basic abc": "", "abc": "", "": ""} {
		assert.Equal(t, want, Bearer(&http.Request{Header: http.Header{"Authorization": {header}}}), header)
	}
}
