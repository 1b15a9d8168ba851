package background

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const checkIn = 10 * time.Second

var sourceNames = []string{"billing", "shop"}

// watched is a store whose clusters run two sources, which name the same receiver. Its workers have no Temporal.
type watched struct {
	t        testing.TB
	store    *store.Store
	clusters []store.Cluster
	// up says whether a cluster checks in.
	up func(i int) bool

	mu sync.Mutex
	// The receiver answers with status, after delay.
	status int
	delay  time.Duration
	heard  []notify.Event
}

func all(int) bool  { return true }
func none(int) bool { return false }

func newWatched(t testing.TB, clusters int) *watched {
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	w, ctx := &watched{t: t, up: all, status: http.StatusOK}, t.Context()
	w.store, err = store.Open(ctx, filepath.Join(t.TempDir(), "slipway.db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.store.Close() })
	w.update(func(tx *store.Tx) error {
		for i := range clusters {
			name := fmt.Sprintf("edge-%03d", i)
			c := store.Cluster{ID: name, Workspace: "default", Name: name, CredentialHash: wire.Hash(name), LastSeen: time.Now()}
			w.clusters = append(w.clusters, c)
			require.NoError(t, tx.PutCluster(ctx, c))
			for _, name := range sourceNames {
				a := rollout.Unassigned(c.ID, sourceID(name))
				a.Record.Entries = []rollout.Entry{{Bundle: "web", Content: "content"}}
				require.NoError(t, tx.PutAssigned(ctx, a))
			}
		}
		return store.Credentials.Put(ctx, tx, "default", "hooks", credential.Credential{Name: "hooks", SigningKey: "a key"})
	})
	w.ask(notify.Offline, notify.ReleaseFailed)
	return w
}

func sourceID(name string) rollout.SourceID {
	return rollout.SourceID{Workspace: "default", Name: name}
}

func (w *watched) update(change func(*store.Tx) error) {
	require.NoError(w.t, w.store.Update(w.t.Context(), change))
}

func (w *watched) ask(events ...notify.Kind) {
	hook := &notify.Webhook{URL: "https://hooks.invalid", Credential: "hooks"}
	policy := source.Rollout{Notify: []notify.Receiver{{Webhook: hook, Events: events, After: new(duration.Duration(time.Minute))}}}
	for _, name := range sourceNames {
		src := store.Source{ID: sourceID(name), Source: source.Source{Name: name, Spec: source.Spec{Rollout: policy}}}
		w.update(func(tx *store.Tx) error { return tx.PutSource(w.t.Context(), src) })
	}
}

func (w *watched) loops() *Loops {
	return New(&planner.Planner{Store: w.store, Timing: wire.Timing{CheckIn: duration.Duration(checkIn)}, Started: time.Now()}, nil, zap.NewNop())
}

func (w *watched) startWorker() (stop func()) {
	ctx, cancel := context.WithCancel(outbound.WithTransport(w.t.Context(), w))
	l, loops := w.loops(), new(sync.WaitGroup)
	loops.Go(func() { l.incidentLoop(ctx) })
	loops.Go(func() { l.sendLoop(ctx) })
	stop = func() { cancel(); loops.Wait() }
	w.t.Cleanup(stop)
	return stop
}

// pass lets time pass, in which the clusters that are up check in.
func (w *watched) pass(d time.Duration) {
	for range d / checkIn {
		seen := map[digest.Digest]time.Time{}
		for i, c := range w.clusters {
			if w.up(i) {
				seen[c.CredentialHash] = time.Now()
			}
		}
		require.NoError(w.t, w.store.See(w.t.Context(), seen))
		time.Sleep(checkIn)
		synctest.Wait()
	}
}

func (w *watched) answer(status int, delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status, w.delay = status, delay
}

func (w *watched) RoundTrip(req *http.Request) (*http.Response, error) {
	var message struct{ Data notify.Event }
	if err := json.NewDecoder(req.Body).Decode(&message); err != nil {
		return nil, err
	}
	w.mu.Lock()
	status, delay := w.status, w.delay
	if status == http.StatusOK {
		w.heard = append(w.heard, message.Data)
	}
	w.mu.Unlock()
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	case <-time.After(delay):
	}
	answer := httptest.NewRecorder()
	answer.WriteHeader(status)
	return answer.Result(), nil
}

// expect requires all that the receiver has taken, as kinds with their counts.
func (w *watched) expect(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, e := range w.heard {
		got = append(got, fmt.Sprint(e.Kind, " ", e.Count))
	}
	require.Equal(w.t, want, got)
}

func (w *watched) unsent() []string {
	problems, err := w.store.Unsent(w.t.Context(), sourceID("shop"))
	require.NoError(w.t, err)
	return problems
}

func TestAnOutageOf400ClustersIsOneMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t, 403)
		w.startWorker()
		w.startWorker()
		time.Sleep(checkIn / 3)
		w.startWorker()
		for gone := 100; gone <= 400; gone += 100 {
			w.up = func(i int) bool { return i >= gone }
			w.pass(checkIn)
		}
		w.pass(3 * time.Minute)
		w.expect("offline 400")
		assert.Len(t, w.heard[0].Affected, 400)
		assert.Regexp(t, `^400 clusters are offline: edge-000, .*edge-009, and 390 more$`, w.heard[0].Summary)

		for back := 100; back <= 400; back += 100 {
			w.up = func(i int) bool { return i < back || i >= 400 }
			w.pass(checkIn)
		}
		w.pass(time.Minute)
		w.expect("offline 400", "online 400")
	})
}

func TestAHubThatWasDownBlamesNoClusterAndRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t, 3)
		stop := w.startWorker()
		w.up = func(i int) bool { return i != 0 }
		w.pass(3 * time.Minute)
		w.expect("offline 1")

		stop()
		time.Sleep(time.Hour)
		w.startWorker()
		w.up = none
		w.pass(80 * time.Second)
		w.up = func(i int) bool { return i == 1 }
		w.pass(3 * time.Minute)
		w.expect("offline 1", "offline 1")
		assert.Equal(t, "1 cluster is offline: edge-002", w.heard[1].Summary, "only the one that never came back is news")
	})
}

func TestAWorkerThatStopsHearsTheAnswerToItsMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t, 1)
		w.answer(http.StatusOK, time.Second)
		stop := w.startWorker()
		w.up = none
		w.pass(90 * time.Second)
		w.expect("offline 1")
		stop()
		w.startWorker()
		w.pass(5 * time.Minute)
		w.expect("offline 1")
	})
}

func TestMessagesWaitInOrderForAReceiverThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t, 2)
		w.answer(http.StatusBadGateway, 0)
		stop := w.startWorker()
		w.up = none
		w.pass(3 * time.Minute)
		w.up = all
		w.pass(time.Minute)
		stop()
		time.Sleep(2 * time.Hour)
		w.startWorker()
		w.pass(time.Minute)
		w.expect()
		assert.Equal(t, []string{"webhook: the server answered HTTP 502 Bad Gateway"}, w.unsent())

		w.answer(http.StatusOK, 0)
		w.pass(maxSendPause + checkIn)
		w.expect("offline 2", "online 2")
		assert.Empty(t, w.unsent())
	})
}

func TestAReceiverThatNoSourceNamesIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t, 1)
		w.answer(http.StatusNotFound, 0)
		w.startWorker()
		w.up = none
		w.pass(3 * time.Minute)
		require.NotEmpty(t, w.unsent())

		w.ask()
		w.pass(checkIn)
		assert.Empty(t, w.unsent())
		w.answer(http.StatusOK, 0)
		w.pass(maxSendPause + checkIn)
		w.expect()
	})
}

func TestHowLongAMessageIsTried(t *testing.T) {
	assert.True(t, worthRetrying(23*time.Hour, false, 5))
	assert.False(t, worthRetrying(25*time.Hour, false, 0))
	assert.True(t, worthRetrying(23*time.Hour, true, 0), "a refusal that holds nothing up")
	assert.True(t, worthRetrying(time.Minute, true, 1))
	assert.False(t, worthRetrying(time.Hour, true, 1))
}

func BenchmarkLookingForIncidentsIn10000Clusters(b *testing.B) {
	w := newWatched(b, 10_000)
	for name, silent := range map[string]int{"at rest": 0, "400 offline": 400, "all offline": 10_000} {
		b.Run(name, func(b *testing.B) {
			w.update(func(tx *store.Tx) (err error) {
				for i, c := range w.clusters {
					if c.LastSeen = time.Now(); i < silent {
						c.LastSeen = c.LastSeen.Add(-time.Hour)
					}
					err = errors.Join(err, tx.PutCluster(b.Context(), c))
				}
				return err
			})
			l := w.loops()
			l.planner.Started = time.Time{}
			for b.Loop() {
				require.NoError(b, l.noteIncidents(b.Context(), "default"))
			}
		})
	}
}
