package rollout_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// guardedRollout has a wave for each of the approvers. Only the named ones have a cluster.
func guardedRollout(kind rollout.Kind, populated []string, approvers ...source.Approvers) rollout.Rollout {
	r := rollout.Rollout{Kind: kind}
	for i, a := range approvers {
		name := fmt.Sprint("w", i)
		r.Source.Spec.Rollout.Waves = append(r.Source.Spec.Rollout.Waves, source.Wave{Name: name, Criteria: target.Criteria{ClusterName: name}, Approvers: a})
	}
	var clusters []target.Cluster
	for _, name := range populated {
		clusters = append(clusters, target.Cluster{Name: name})
	}
	plan, _ := rollout.Arrange(r.Source.Spec.Rollout, nil, clusters, true)
	plan.Objection = "removing much"
	plan.PlaceGates(r.Traits())
	r.Plan = &plan
	return r
}

// Removals, an empty wave and the next are asked as one gate. It must open exactly when both waves have their people.
func TestAGateOpensExactlyWhenEachOfItsWavesHasItsPeople(t *testing.T) {
	opened := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		flip := func() bool { return random.IntN(2) == 0 }
		groups := func() []string { return slices.DeleteFunc([]string{"a", "b"}, func(string) bool { return flip() }) }
		some := func() source.Approvers {
			return source.Approvers{Count: 1 + random.IntN(3), Groups: groups(), ExcludeRequester: flip(), SignedIn: flip()}
		}
		asked := []source.Approvers{some(), some()}
		r := guardedRollout(rollout.KindDeploy, []string{"w1", "w2"}, asked[0], asked[1], source.Approvers{Count: 20})
		gate := r.Plan.Waves[0].Gate
		r.Note("waiting", gate, rollout.Closed{})
		people := [2]map[int]bool{{}, {}}
		for n := 0; n < 20 && !r.Approved(gate); n++ {
			person := random.IntN(5)
			who := source.Approver{Person: fmt.Sprint(person), Requester: person == 0, SignedIn: flip()}
			if who.SignedIn {
				who.Groups = groups()
			}
			_ = r.Approve(rollout.Approval{By: fmt.Sprint("name-", n), Approver: who}) // The model says what it should come to.
			stored, err := json.Marshal(r.Approvals)
			require.NoError(t, err)
			r.Approvals = nil
			require.NoError(t, json.Unmarshal(stored, &r.Approvals))

			missing := 0
			for i, a := range asked {
				member := len(a.Groups) == 0 || slices.ContainsFunc(a.Groups, func(g string) bool { return slices.Contains(who.Groups, g) })
				if member && (who.SignedIn || !a.SignedIn) && (person != 0 || !a.ExcludeRequester) {
					people[i][person] = true
				}
				missing = max(missing, a.Count-len(people[i]))
			}
			require.Equal(t, missing == 0, r.Approved(gate), "seed %d", seed)
			require.Equal(t, missing, r.Quorum().Missing, "seed %d", seed)
		}
		if r.Approved(gate) {
			opened++
		}
	}
	assert.InDelta(t, 250, opened, 200, "both ends are tried")
}

func TestOtherGatesTakeTheApproversOfTheirClusters(t *testing.T) {
	two, held := source.Approvers{Count: 2}, []wire.Reason{wire.ReasonDeletionHeld}
	missingAt := func(r rollout.Rollout, gate rollout.Gate) int {
		r.Note("waiting", gate, rollout.Closed{})
		return r.Quorum().Missing
	}
	r := guardedRollout(rollout.KindDeploy, []string{"w0", "w1"}, source.Approvers{}, two)
	assert.Zero(t, missingAt(r, r.Plan.Waves[0].Gate), "the guarded wave asks again")
	assert.Zero(t, missingAt(r, rollout.HoldGate("w0", held, nil)))
	r.Verdicts = []rollout.Verdict{{}}
	assert.Equal(t, 2, missingAt(r, r.Plan.Waves[1].Gate))
	assert.Equal(t, 2, missingAt(r, rollout.HoldGate("w1", held, nil)))
	for _, kind := range []rollout.Kind{rollout.KindUndo, rollout.KindRollback, rollout.KindCatchUp} {
		r := guardedRollout(kind, []string{"w0", "w1"}, source.Approvers{}, two)
		assert.Equal(t, 2, missingAt(r, r.Plan.LastGate), kind)
	}
}

func TestARolloutCarriesThoseSinceTheLastThatPassed(t *testing.T) {
	numbered := func(number int, r rollout.Rollout) rollout.Rollout {
		r.ID.Number = number
		return r
	}
	history := rollout.History{Versions: []rollout.Version{{Number: 2, Revision: rollout.Revision{Digest: "d"}, Complete: true}, {Number: 3}, {Number: 4, Complete: true}}}
	recent := []rollout.Rollout{
		numbered(8, rollout.Rollout{Kind: rollout.KindDeploy}),
		numbered(7, rollout.Rollout{Kind: rollout.KindRetry, Of: 3}),
		numbered(6, rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Superseded, SameAs: 3}),
		numbered(5, rollout.Rollout{Kind: rollout.KindPin, State: rollout.Succeeded}),
		numbered(4, rollout.Rollout{Kind: rollout.KindInputs, State: rollout.Succeeded, Version: 4}),
		numbered(3, rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Aborted, Version: 3}),
		numbered(2, rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Succeeded, Version: 2}),
		numbered(1, rollout.Rollout{Kind: rollout.KindDeploy, State: rollout.Failed}),
	}
	assert.Equal(t, recent[:1], recent[0].Carries(recent, history))
	assert.Equal(t, []rollout.Rollout{recent[1], recent[5]}, recent[1].Carries(recent, history))
}
