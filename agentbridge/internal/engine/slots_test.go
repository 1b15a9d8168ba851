package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

func TestASlowRunKeepsItsSlotLongerOnAStrainedAPIServer(t *testing.T) {
	for strained, term := range map[bool]time.Duration{false: slotTerm, true: strainedTerm} {
		synctest.Test(t, func(t *testing.T) {
			only := newSlots(1, func() bool { return strained })
			began := time.Now()
			slow, err := only.take(t.Context())
			require.NoError(t, err)
			next, err := only.take(t.Context())
			require.NoError(t, err)
			assert.Equal(t, term, time.Since(began))

			slow.free()
			assert.True(t, only.inUse(), "a slot is given back once")
			next.free()
			assert.False(t, only.inUse())
		})
	}
}

func TestEveryPartOfAnInputHasWeight(t *testing.T) {
	assert.Equal(t, 11111, weightOf(release.Input{
		Content: assignment.Content{
			Chart:      tree.Tree{"a": make([]byte, 1)},
			Manifests:  make([]byte, 10),
			PostRender: &assignment.PostRender{Files: tree.Tree{"b": make([]byte, 100)}},
		},
		Spec: assignment.Spec{Values: make([]byte, 1000), Copies: []assignment.Copy{{Data: map[string][]byte{"c": make([]byte, 10000)}}}},
	}))
}
