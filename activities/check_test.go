package activities

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/check"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

func TestAFailingCheckStopsOnceItsGateIsLost(t *testing.T) {
	for name, test := range map[string]struct{ clusters, maxFailed, least, most int }{
		"a small wave is checked whole": {concurrentChecks, 0, concurrentChecks, concurrentChecks},
		"a large one is not":            {1000, 100, 101, 101 + concurrentChecks},
		"unless it allows the failures": {1000, 1000, 1000, 1000},
	} {
		members := make([]rollout.Member, test.clusters)
		sum := checkEach(members, "health", test.maxFailed, func(rollout.Member) check.Result { return check.Result{Detail: "no answer"} })
		failed := slices.DeleteFunc(members, func(m rollout.Member) bool { return m.Outcome != rollout.OutcomeFailed })
		assert.Equal(t, rollout.CheckResult{Failed: len(failed), Detail: "no answer"}, sum, name)
		assert.GreaterOrEqual(t, len(failed), test.least, name)
		assert.LessOrEqual(t, len(failed), test.most, name)
		assert.Equal(t, "health: no answer", failed[0].Causes[0].Message, name)
	}
}

func TestACheckIsSummedUpByAClusterThatFailed(t *testing.T) {
	members := []rollout.Member{{Cluster: "a"}, {Cluster: "b"}, {Cluster: "c"}}
	sum := checkEach(members, "health", 1, func(m rollout.Member) check.Result { return check.Result{Passed: m.Cluster != "b", Detail: m.Cluster} })
	assert.Equal(t, rollout.CheckResult{Passed: 2, Failed: 1, Detail: "b"}, sum)
}
