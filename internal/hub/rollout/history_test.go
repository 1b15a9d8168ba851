package rollout_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// world is a history with a library in which a revision's digest lists its bundles, such as "db=1 web=2".
// A bundle's assignment is its own number and the cluster's values. One numbered "broken" is so.
type world struct {
	rollout.History
	inputs map[digest.Digest]*rollout.Inputs
	values rollout.Values
	last   int
}

func clusterNamed(name string) rollout.Cluster {
	return rollout.Cluster{ID: name, Cluster: target.Cluster{Name: name}}
}

var canary, prod = clusterNamed("canary"), clusterNamed("prod")

func (w *world) Inputs(d digest.Digest) (*rollout.Inputs, error) {
	if w.inputs[d] == nil {
		return nil, fmt.Errorf("there are no inputs %q", d)
	}
	return w.inputs[d], nil
}

func (w *world) Assign(revision digest.Digest, c target.Cluster, _ []assignment.Copy) (bundles []rollout.Wanted, _ error) {
	for bundle := range strings.FieldsSeq(string(revision)) {
		name, number, _ := strings.Cut(bundle, "=")
		values, _, _ := strings.Cut(string(c.Values), "/")
		wanted := rollout.Wanted{Bundle: name, Assignment: assignment.Assignment{Release: assignment.Release{Name: name}, Digest: digest.Digest(number + values)}}
		if number == "broken" {
			wanted.Problem = &problem.Problem{}
		}
		bundles = append(bundles, wanted)
	}
	return bundles, nil
}

// roll adds a version that has passed so many of the two waves. With no bundles it changes only the inputs.
func (w *world) roll(bundles string, passed int) int {
	w.last++
	own := rollout.ClusterInputs{Values: w.values}
	v := rollout.Version{
		Number: w.last, Revision: rollout.Revision{Digest: digest.Digest(bundles), Content: digest.Digest(bundles)},
		Inputs: digest.Digest(fmt.Sprint(w.last)), Complete: passed == 2,
		Waves: []rollout.Clearance{
			{Selection: rollout.Selection{Criteria: target.Criteria{ClusterName: "canary"}}, Passed: passed > 0},
			{Selection: rollout.Selection{Criteria: target.All()}, Passed: passed > 1},
		},
	}
	if w.inputs == nil {
		w.inputs = map[digest.Digest]*rollout.Inputs{}
	}
	w.inputs[v.Inputs] = &rollout.Inputs{Clusters: map[string]rollout.ClusterInputs{"canary": own, "prod": own}}
	w.Add(v)
	return w.last
}

func (w *world) set(values string) {
	w.values = rollout.Values{Stamp: w.values.Stamp + 1, JSON: json.RawMessage(values)}
}

func (w *world) undo(of int, changed ...string) {
	w.last++
	pin := w.NewPin(w.last, w.Version(of), nil, nil)
	pin.Changed, pin.Later = changed, w.Next()
	w.AddPin(pin)
}

func (w *world) at(t *testing.T, c rollout.Cluster, at rollout.Position) string {
	t.Helper()
	want, err := w.Want(w, c, at)
	require.NoError(t, err)
	var runs []string
	for _, wanted := range want.Bundles {
		runs = append(runs, wanted.Bundle+"="+string(wanted.Assignment.Digest))
	}
	return strings.Join(runs, " ")
}

func (w *world) runs(t *testing.T, c rollout.Cluster) string {
	t.Helper()
	return w.at(t, c, w.Cleared(c.Cluster))
}

func TestEachWaveGoesBackToWhatItWasClearedFor(t *testing.T) {
	var w world
	w.roll("web=1", 2)
	w.roll("web=2", 1)
	w.undo(w.roll("new=3 web=3", 2), "new", "web")
	assert.Equal(t, "web=2", w.runs(t, canary))
	assert.Equal(t, "web=1", w.runs(t, prod))
}

func TestAnUndoTakesBackOneInputAndLeavesTheOther(t *testing.T) {
	story := func() (w *world, commit, values int) {
		w = &world{}
		w.set("a")
		w.roll("web=1", 2)
		commit = w.roll("web=2", 2)
		w.set("b")
		return w, commit, w.roll("", 2)
	}
	w, commit, _ := story()
	w.undo(commit, "web")
	assert.Equal(t, "web=1b", w.runs(t, prod))

	w, _, values := story()
	w.undo(values, "web")
	assert.Equal(t, "web=2a", w.runs(t, prod))
	w.roll("db=1 web=2", 2)
	assert.Equal(t, "db=1b web=2a", w.runs(t, prod), "only the bundles that the undo changed stay undone")
	// The library's bundles read values up to a slash.
	for values, want := range map[string][]string{"b/unread": nil, "c": {"db", "web"}} {
		w.set(values)
		w.roll("", 2)
		changed, err := w.InputsChanged(w, w.Pins[0], prod, w.Head())
		require.NoError(t, err)
		assert.Equal(t, want, changed, values)
	}
	w.set("d")
	w.Pins[0].LiftInputs(prod.ID, []string{"web"}, w.roll("", 2))
	assert.Equal(t, "db=1d web=2d", w.runs(t, prod))
	assert.Equal(t, "db=1d web=2a", w.runs(t, canary))
}

func TestABundleStaysUndoneUntilItReallyChanges(t *testing.T) {
	var w world
	w.roll("api=1 db=1 web=1", 2)
	w.undo(w.roll("api=2 db=1 web=2", 2), "api", "web")
	w.roll("api=2 db=2 web=2", 2)
	assert.Equal(t, "api=1 db=2 web=1", w.runs(t, prod))

	w.LiftChanged([]string{"web"})
	w.roll("api=2 db=2 web=3", 1)
	assert.Equal(t, "api=1 db=2 web=3", w.runs(t, canary))
	assert.Equal(t, "api=1 db=2 web=1", w.runs(t, prod), "the lift goes through the waves")
}

func TestAnUndoGoesBackToWhatABrokenBundleHadKept(t *testing.T) {
	var w world
	w.roll("web=1", 2)
	w.roll("new=broken web=broken", 2)
	w.undo(w.roll("new=3 web=3", 2), "new", "web")
	assert.Equal(t, "web=1", w.runs(t, prod))
}

func TestWhereAClusterShouldBe(t *testing.T) {
	var w world
	w.roll("web=1", 2)
	passed, halted := w.roll("web=2", 1), w.roll("web=3", 0)
	given := func(version int) rollout.Standing {
		return rollout.Standing{At: rollout.Position{Revision: version, Inputs: version}, Given: 10}
	}
	received, never := rollout.Reported{Generation: 10}, rollout.Reported{Generation: 9}
	assert.Equal(t, halted, w.Should(canary.Cluster, given(halted), received).Revision, "it stays on what a halted rollout gave it")
	assert.Equal(t, passed, w.Should(canary.Cluster, given(halted), never).Revision, "unless that never arrived")
	missed := given(w.roll("web=4", 0))
	missed.Before = given(halted).At
	assert.Equal(t, halted, w.Should(canary.Cluster, missed, never).Revision, "it then stays on what did arrive")
	assert.Equal(t, 1, w.Should(prod.Cluster, given(passed), received).Revision, "it follows the wave that it has moved to")
}

func TestTrimmingChangesNothingThatAnyClusterShouldRun(t *testing.T) {
	bundles := []string{"api", "db", "web"}
	dropped := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var w world
		numbers := map[string]int{}
		w.roll("api=0 db=0 web=0", 2)
		for step := range 30 {
			switch bundle := bundles[random.IntN(len(bundles))]; random.IntN(4) {
			case 0:
				w.set(fmt.Sprint("v", step))
				w.roll("", random.IntN(3))
			case 1:
				w.undo(w.Head().Inputs, bundles...)
			default:
				numbers[bundle] = step + 1
				w.LiftChanged([]string{bundle})
				w.roll(fmt.Sprintf("api=%d db=%d web=%d", numbers["api"], numbers["db"], numbers["web"]), random.IntN(3))
			}
		}
		trimmed := w
		trimmed.History = w.Clone()
		trimmed.Trim(w.Versions[random.IntN(len(w.Versions))].Number)
		dropped += len(w.Versions) - len(trimmed.Versions)

		if oldest := trimmed.Version(trimmed.Floor).Number; oldest != 0 && seed%2 == 0 {
			w.undo(oldest, bundles...)
			trimmed.undo(oldest, bundles...)
		}
		for _, c := range []rollout.Cluster{canary, prod} {
			require.Equal(t, w.runs(t, c), trimmed.runs(t, c), "seed %d", seed)
			require.Equal(t, w.at(t, c, w.Head()), trimmed.at(t, c, trimmed.Head()), "seed %d", seed)
		}
	}
	assert.Greater(t, dropped, 300)
}
