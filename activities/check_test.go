package activities

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/check"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestAFailingCheckStopsOnceItsGateIsLost(t *testing.T) {
	for name, test := range map[string]struct{ clusters, maxFailed, least, most int }{
		"a small wave is checked whole": {concurrentChecks, 0, concurrentChecks, concurrentChecks},
		"a large one is not":            {1000, 100, 101, 101 + concurrentChecks},
		"unless it allows the failures": {1000, 1000, 1000, 1000},
	} {
		members := make([]store.Member, test.clusters)
		checkEach(members, "health", test.maxFailed, func(store.Member) check.Result { return check.Result{Detail: "no answer"} })
		failed := slices.DeleteFunc(members, func(m store.Member) bool { return m.Outcome != api.OutcomeFailed })
		assert.GreaterOrEqual(t, len(failed), test.least, name)
		assert.LessOrEqual(t, len(failed), test.most, name)
		assert.Equal(t, "health: no answer", failed[0].Causes[0].Message, name)
	}
}
