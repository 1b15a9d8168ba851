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

func (w *world) removal(name string, after ...string) assignment.Removal {
	return assignment.Removal{Bundle: name, Release: w.release(name), Generation: w.generation.Load(), After: after}
}

func (w *world) remove(removals ...assignment.Removal) wire.Result {
	result, err := w.Remove(w.Context(), wire.Removals{Source: "shop", Generation: w.generation.Load(), Removals: removals})
	require.NoError(w, err)
	return result
}

func TestOnlyARemovalUninstalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").after("db"), settings("db", ""), settings("kept", ""))
	w.deploy(settings("kept", ""))
	w.restart()
	w.reaches("db", wire.StateUnassigned, "")
	assert.Len(t, w.Report().Sources[0].Releases, 3, "other agents' releases of a source of this name are not shown")
	assert.NotNil(t, w.configMap("db"))

	var deleted []string
	requests := w.requestsDuring(func() {
		assert.Equal(t, wire.Result{Ready: 3}, w.remove(w.removal("db", "app"), w.removal("app"), w.removal("kept")))
	})
	assert.Len(t, mentioning("name%3Ddb", requests), 1, "a list grows with the namespace")
	for _, r := range requests {
		if r.Verb == "delete" && r.Resource == "configmaps" {
			deleted = append(deleted, r.Name)
		}
	}
	assert.Equal(t, []string{"app", "db"}, deleted)
	assert.Len(t, w.Report().Sources[0].Releases, 1)
}

func TestAFailedRemovalHoldsWhatItDependsOnAndIsRetried(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy))
	w.deploy(settings("app", ""), settings("db", ""))
	w.deploy()
	fault := proxy.Fail(func(r cluster.Request) bool { return r.Verb == "delete" && r.Name == "app" }, http.StatusForbidden)
	result := w.remove(w.removal("app"), w.removal("db", "app"))
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonDeleteFailed, "db", wire.ReasonDependency)}, result)
	assert.NotNil(t, w.configMap("db"))
	assert.Equal(t, wire.StateFailed, w.status("app").State)

	fault.Lift()
	w.until("both are gone", func() bool { return len(w.Report().Sources[0].Releases) == 0 })
	assert.Nil(t, w.configMap("db"))
}

func TestObjectsAreHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	moving := settings("moving", "")
	w.deploy(settings("first", "").and(moving), settings("second", ""))
	uid := w.configMap("moving").UID

	// The new owner goes last, and then first.
	w.deploy(settings("first", ""), settings("second", "").and(moving).after("first"))
	w.deploy(settings("first", "").and(moving), settings("second", "").after("first"))
	renamed := settings("first", "").and(moving)
	renamed.name = "renamed"
	w.deploy(renamed, settings("second", ""))
	assert.Equal(t, wire.Result{Ready: 1}, w.remove(w.removal("first")))
	assert.Equal(t, uid, w.configMap("moving").UID)
	assert.Equal(t, "renamed", w.configMap("moving").Annotations["meta.helm.sh/release-name"])

	result := w.deliver(w.set(renamed, settings("second", "").and(moving)))
	assert.Equal(t, wire.Result{Ready: 1, Failed: failures("second", wire.ReasonNotOwned)}, result, "what a sibling still renders is not taken")
}

func TestAnObjectStaysWhileASiblingMightWantIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "").and(settings("extra", "")))
	set := w.set(settings("app", ""))
	set.Broken = []string{"unplanned"}
	assert.Equal(t, wire.Result{Ready: 1, Failed: failures("unplanned", wire.ReasonBadBundle)}, w.deliver(set))
	assert.Equal(t, "extra", w.reaches("app", wire.StateModified, wire.ReasonDeleteFailed).Objects[0].Name)
	assert.NotNil(t, w.configMap("extra"))

	w.deploy(settings("app", ""))
	assert.Nil(t, w.configMap("extra"))
	assert.Equal(t, 2, w.reaches("app", wire.StateReady, "").Revision)
}

func TestADeliveryThatSaysUndoneGivesUpWhatWasAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("old", ""))
	w.deploy(settings("app", "").and(settings("old", "")).and(settings("made", "")))

	delivery := w.stage(w.set(settings("app", "")))
	delivery.Undone = []string{"app"}
	assert.Equal(t, wire.Result{Ready: 1}, w.finish(w.begin(delivery)))
	assert.Nil(t, w.configMap("made"))
	require.NotNil(t, w.configMap("old"))
	assert.Empty(t, w.configMap("old").Annotations)
}
