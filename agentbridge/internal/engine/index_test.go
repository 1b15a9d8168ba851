package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnIndexHoldsOnlyEachOwnersLatestKeys(t *testing.T) {
	x, first, second := newIndex[string](), &owner{}, &owner{}
	x.set(first, []string{"a", "b", "b"})
	x.set(second, []string{"b"})
	x.set(first, []string{"c"})
	assert.Len(t, x.owners, 2)
	assert.True(t, len(x.owners["b"]) == 1 && x.owners["b"][0] == second)
	assert.True(t, len(x.owners["c"]) == 1 && x.owners["c"][0] == first)

	// A step that was under way may end after its owner is dismissed.
	first.dismissed = true
	x.set(first, []string{"d"})
	x.set(second, nil)
	assert.Empty(t, x.owners)
	assert.Empty(t, x.keys)
}
