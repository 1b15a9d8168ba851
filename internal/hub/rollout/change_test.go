package rollout_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// want is a bundle in the folder of its name, with a release of its name unless one is given.
type want struct {
	deleteClaims         bool
	bundle, dir, release string
	version              int
	dependsOn            string
	keep                 bool
	broken, paused       bool
	empty                bool
}

func outcomes(t *testing.T, wants ...want) rollout.Want {
	t.Helper()
	var all []rollout.Wanted
	for _, w := range wants {
		o := rollout.Wanted{Bundle: w.bundle, Dir: w.bundle, Paused: w.paused, Empty: w.empty}
		if w.dir != "" {
			o.Dir = w.dir
		}
		if w.broken || w.empty {
			o.Problem = &problem.Problem{Severity: problem.Error, Message: "broken"}
			all = append(all, o)
			continue
		}
		release := assignment.Release{Namespace: "ns", Name: w.bundle}
		if w.release != "" {
			release.Name = w.release
		}
		spec := assignment.Spec{Values: json.RawMessage(fmt.Sprintf(`{"v":%d}`, w.version)), Keep: assignment.Keep{Resources: w.keep, DeleteClaims: w.deleteClaims}}
		if w.dependsOn != "" {
			spec.DependsOn = []assignment.Dependency{{Name: w.dependsOn}}
		}
		var err error
		o.Assignment, err = assignment.New(w.bundle, release, spec)
		require.NoError(t, err)
		o.Assignment.Dir = o.Dir
		all = append(all, o)
	}
	return rollout.Want{Bundles: all}
}

// cluster is a record with its set, taken from change to change.
type cluster struct {
	record rollout.Record
	set    assignment.Set
}

func (c cluster) after(t *testing.T, intent rollout.Intent) (cluster, []string) {
	t.Helper()
	change := rollout.Compare(c.record, intent)
	record, data, err := change.Record("shop", c.set)
	require.NoError(t, err)
	set, err := assignment.DecodeSet(data, record.Set)
	require.NoError(t, err)
	record.Stamp(0, time.Time{})

	steps := []string{}
	for _, step := range change.Steps {
		steps = append(steps, fmt.Sprintf("%s %s", step.Action, step.Bundle))
	}
	return cluster{record, set}, steps
}

func (c cluster) assigned() []string {
	all := []string{}
	for _, a := range c.set.Assignments {
		var spec struct{ Values struct{ V int } }
		_ = json.Unmarshal(a.Spec, &spec)
		all = append(all, fmt.Sprintf("%s@%d", a.Bundle, spec.Values.V))
	}
	return all
}

func (c cluster) retiring() []string {
	all := []string{}
	for _, r := range c.record.Retiring {
		all = append(all, r.Release.Name)
	}
	return all
}

func TestCompare(t *testing.T) {
	before := []want{{bundle: "a", version: 1}, {bundle: "b", version: 1}}
	only := func(name string) func(string) bool { return func(bundle string) bool { return bundle != name } }
	for _, tc := range []struct {
		name                      string
		want                      []want
		intent                    rollout.Intent
		steps, assigned, retiring []string
	}{
		{name: "nothing changes", want: before, steps: []string{"unchanged a", "unchanged b"}, assigned: []string{"a@1", "b@1"}},
		{
			name: "one changes and one is new", want: []want{{bundle: "a", version: 1}, {bundle: "b", version: 2}, {bundle: "c"}},
			steps: []string{"unchanged a", "upgrade b", "install c"}, assigned: []string{"a@1", "b@2", "c@0"},
		},
		{name: "one is deleted", want: before[:1], steps: []string{"unchanged a", "remove b"}, assigned: []string{"a@1"}, retiring: []string{"b"}},
		{
			name: "a broken bundle keeps what it had", want: []want{{bundle: "a", version: 2}, {bundle: "b", broken: true}},
			steps: []string{"broken b", "upgrade a"}, assigned: []string{"a@2", "b@1"},
		},
		{
			name: "so does one whose name could only be guessed", want: []want{before[0], {bundle: "guess", dir: "b", broken: true}},
			steps: []string{"broken guess", "unchanged a"}, assigned: []string{"a@1", "b@1"},
		},
		{
			name: "an empty bundle fails only where it runs", want: []want{before[0], {bundle: "b", empty: true}, {bundle: "c", empty: true}},
			steps: []string{"broken b", "unchanged a"}, assigned: []string{"a@1", "b@1"},
		},
		{
			name: "a paused bundle keeps what it had", want: []want{before[0], {bundle: "b", version: 2, paused: true}},
			steps: []string{"unchanged a"}, assigned: []string{"a@1", "b@1"},
		},
		{
			name: "a renamed bundle hands its release over", want: []want{before[0], {bundle: "c", release: "b", version: 1}},
			steps: []string{"unchanged a", "upgrade c"}, assigned: []string{"a@1", "c@1"},
		},
		{
			name: "a renamed release retires the old one", want: []want{before[0], {bundle: "b", release: "new", version: 1}},
			steps: []string{"unchanged a", "install b", "remove b"}, assigned: []string{"a@1", "b@1"}, retiring: []string{"b"},
		},
		{
			name: "spared bundles neither change, come nor go", want: []want{{bundle: "a", version: 2}, {bundle: "c"}}, intent: rollout.Intent{Spare: only("a")},
			steps: []string{"upgrade a", "unchanged b"}, assigned: []string{"a@2", "b@1"},
		},
		{name: "forgetting removes nothing", intent: rollout.Intent{Forget: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			start, _ := cluster{}.after(t, rollout.Intent{Want: outcomes(t, before...)})
			tc.intent.Want = outcomes(t, tc.want...)
			next, steps := start.after(t, tc.intent)
			assert.Equal(t, append([]string{}, tc.steps...), steps)
			assert.Equal(t, append([]string{}, tc.assigned...), next.assigned())
			assert.Equal(t, append([]string{}, tc.retiring...), next.retiring())
			assert.Len(t, next.record.Entries, len(tc.assigned))
		})
	}
}

func TestARemovalDeletesClaimsOnlyIfTheOldAndNewSettingsBothDo(t *testing.T) {
	for _, c := range []struct{ before, now, want bool }{{true, true, true}, {true, false, false}, {false, true, false}} {
		full, _ := cluster{}.after(t, rollout.Intent{Want: outcomes(t, want{bundle: "db", deleteClaims: c.before})})
		emptied, _ := full.after(t, rollout.Intent{Keep: assignment.Keep{DeleteClaims: c.now}})
		assert.Equal(t, c.want, emptied.record.Retiring[0].Keep.DeleteClaims, "%+v", c)
	}
}

func TestARemovalStaysPendingUntilItsBundleComesBack(t *testing.T) {
	both := outcomes(t, want{bundle: "db", keep: true}, want{bundle: "web", dependsOn: "db"})
	full, _ := cluster{}.after(t, rollout.Intent{Want: both})

	emptied, _ := full.after(t, rollout.Intent{})
	require.Len(t, emptied.record.Retiring, 2)
	db, web := emptied.record.Retiring[0], emptied.record.Retiring[1]
	assert.Equal(t, []string{"web"}, db.After, "a dependent goes first")
	assert.Empty(t, web.After)
	assert.Equal(t, full.record.Generation, db.Generation, "it names the last generation that assigned it")
	assert.True(t, db.Keep.Resources)
	assert.False(t, web.Keep.Resources)

	again, steps := emptied.after(t, rollout.Intent{Keep: assignment.Keep{Resources: true}})
	assert.Equal(t, []string{"remove db", "remove web"}, steps)
	assert.Equal(t, full.record.Generation, again.record.Retiring[1].Generation)
	assert.True(t, again.record.Retiring[1].Keep.Resources, "keepResources can still be added")

	back, _ := again.after(t, rollout.Intent{Want: rollout.Want{Bundles: both.Bundles[:1]}})
	assert.Equal(t, []string{"web"}, back.retiring())
}

func TestADependentGoesFirstThoughAnEarlierRevisionDroppedIt(t *testing.T) {
	both := outcomes(t, want{bundle: "db"}, want{bundle: "web", dependsOn: "db"})
	full, _ := cluster{}.after(t, rollout.Intent{Want: both})
	half, _ := full.after(t, rollout.Intent{Want: rollout.Want{Bundles: both.Bundles[:1]}})

	emptied, _ := half.after(t, rollout.Intent{})

	require.Equal(t, []string{"web", "db"}, emptied.retiring())
	assert.Equal(t, []string{"web"}, emptied.record.Retiring[1].After)
}

func TestOnlyAnUndosRemovalSparesWhatRanBefore(t *testing.T) {
	first, _ := cluster{}.after(t, rollout.Intent{Want: outcomes(t, want{bundle: "a"})})
	second, _ := first.after(t, rollout.Intent{Want: outcomes(t, want{bundle: "a"}, want{bundle: "b"})})
	third, _ := second.after(t, rollout.Intent{Want: outcomes(t, want{bundle: "a"}, want{bundle: "b", version: 2})})

	back := outcomes(t, want{bundle: "a"})
	dropped, _ := third.after(t, rollout.Intent{Want: back})
	assert.Zero(t, dropped.record.Retiring[0].CreatedSince)

	back.Held = map[string][]int{"b": {9}}
	undone, _ := third.after(t, rollout.Intent{Want: back})
	assert.Equal(t, first.record.Set, undone.record.Set)
	assert.Equal(t, second.record.Generation, undone.record.Retiring[0].CreatedSince)
}

func TestRemovalGuard(t *testing.T) {
	type loss struct{ clusters, of, removed int }
	for _, tc := range []struct {
		name   string
		limits source.RemovalLimits
		losses []loss
		want   string
	}{
		{name: "none", losses: []loss{{3, 0, 0}}},
		{name: "half is allowed", losses: []loss{{1, 4, 2}}},
		{name: "twenty are allowed", losses: []loss{{20, 9, 1}}},
		{name: "more than twenty", losses: []loss{{21, 9, 1}}, want: "removing 21 releases (the limit is 20)"},
		{name: "the worst cluster counts", losses: []loss{{1, 20, 9}, {1, 3, 2}}, want: "removing 2 of the source's 3 releases on c1 (the limit is 50%)"},
		{name: "the only release", losses: []loss{{1, 1, 1}}, want: "removing 1 of the source's 1 releases on c0 (the limit is 50%)"},
		{name: "wider limits", limits: source.RemovalLimits{MaxReleases: new(30), MaxPercent: new(100)}, losses: []loss{{30, 1, 1}}},
		{name: "no removal unasked", limits: source.RemovalLimits{MaxReleases: new(0)}, losses: []loss{{1, 9, 1}}, want: "removing 1 releases (the limit is 0)"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			guard := rollout.RemovalGuard{Limits: tc.limits}
			for i, l := range tc.losses {
				for range l.clusters {
					guard.Add(fmt.Sprint("c", i), l.removed, l.of)
				}
			}
			assert.Equal(t, tc.want, guard.Objection())
		})
	}
}
