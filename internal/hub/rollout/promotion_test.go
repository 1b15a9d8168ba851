package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

func TestWhatMayBePromoted(t *testing.T) {
	var w world
	why := func(number int) string {
		r := rollout.Rollout{ID: rollout.ID{Number: number}, Kind: rollout.KindFollow, Version: number, State: rollout.Succeeded}
		return w.Unproven(r, 1)
	}
	good, halted := w.roll("db=1 web=1", 2), w.roll("db=1 web=2", 1)
	inputs := w.roll("", 2)
	assert.Empty(t, why(good))
	assert.Contains(t, why(halted), "not every wave")
	assert.Contains(t, why(inputs), "not every wave", "its commit is the halted one")

	bad := w.roll("db=1 web=3", 2)
	w.undo(bad, "web")
	carrying := w.roll("db=2 web=3", 2)
	w.LiftChanged([]string{"web"})
	mended := w.roll("db=2 web=4", 2)
	assert.Contains(t, why(bad), "undone")
	assert.Contains(t, why(carrying), "undone", "the undone bundle never ran in it")
	assert.Empty(t, why(mended))

	w.RollBackTo(good)
	assert.Contains(t, why(mended), "rolled back")
	assert.Empty(t, why(good))
}

func TestOnlyARevisionReplacesAVersion(t *testing.T) {
	var w world
	first := w.roll("web=1", 2)
	w.roll("", 2)
	assert.False(t, w.Replaced(first))
	second := w.roll("web=2", 0)
	assert.True(t, w.Replaced(first))
	assert.False(t, w.Replaced(second))
}

func TestAnUnpinThatWasUndoneIsNotPromoted(t *testing.T) {
	var w world
	w.AddAnchor(rollout.Anchor{Version: w.roll("db=1 web=1", 2), Area: rollout.Area{Bundles: []string{"web"}}})
	w.roll("db=2 web=2", 2)
	w.LiftAnchors(func(rollout.Anchor) bool { return true }, rollout.Area{}, "admin")
	unpin, labels := w.roll("", 2), w.roll("", 2)
	w.undo(labels, "db")
	assert.Empty(t, w.TakenBack(labels), "undone inputs say nothing of the commit")
	w.undo(unpin, "web")
	assert.Contains(t, w.TakenBack(unpin), "undone")
}
