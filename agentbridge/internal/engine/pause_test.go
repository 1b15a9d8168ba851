package engine

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

func (w *world) awaitPause() {
	w.until("the engine has asked, and heard of the pause", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.pauses.all
	})
}

func (w *world) resume() {
	w.pausedAtHub.Store(nil)
	require.NoError(w, w.Pause(w.Context(), false, nil))
}

func TestTheHubIsAskedBeforeDriftIsCorrected(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").correcting())
	w.pausedAtHub.Store(w.Engine)
	w.edit("a", "edited")
	w.reaches("app", wire.StateModified, wire.ReasonDrifted)
	assert.Equal(t, "edited,default", w.shown("app"))
	w.resume()
	w.shows("app", "default,default")
}

func TestTheHubIsAskedBeforeAnUpgradeForNewValues(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.putSecret("outside", "values.yaml", "a: one")
	w.deploy(settings("app", "").reading(assignment.Secret, "outside"))
	w.pausedAtHub.Store(w.Engine)
	w.putSecret("outside", "values.yaml", "a: two")
	w.reaches("app", wire.StatePaused, "")
	assert.Equal(t, "one,default", w.shown("app"))
	w.resume()
	w.shows("app", "two,default")
}

func TestTheHubIsAskedBeforeAFailedRemovalIsTriedAgain(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy))
	w.deploy(settings("app", ""))
	w.deploy()
	fault := proxy.Fail(func(r cluster.Request) bool { return r.Verb == "delete" && r.Name == "app" }, http.StatusForbidden)
	assert.NotEmpty(t, w.remove(w.removal("app")).Failed)
	w.pausedAtHub.Store(w.Engine)
	fault.Lift()
	w.awaitPause()
	assert.NotNil(t, w.configMap("app"))
	w.resume()
	w.shows("app", "absent")
}
