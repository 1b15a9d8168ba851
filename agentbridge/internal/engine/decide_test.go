package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestDecide(t *testing.T) {
	t.Parallel()
	now := time.Now()
	past, soon, deadline := now.Add(-time.Second), now.Add(time.Second), now.Add(time.Minute)
	some := []wire.ObjectStatus{{Kind: "Deployment", Name: "web", Message: "wrong"}}
	healthy, starting := &monitor.Findings{}, &monitor.Findings{Health: health.Progressing, Unhealthy: some}
	drifted := &monitor.Findings{Drifted: some, RepairAt: past}
	gone := func(since time.Time) *monitor.Findings {
		return &monitor.Findings{Health: health.Progressing, Unhealthy: some, Drifted: some, RepairAt: soon, GoneSince: since}
	}
	failed := func(reason wire.Reason, permanent bool, retryAt time.Time, change ...func(*failure)) *failure {
		last := &failure{Error: &release.Error{Reason: reason, Permanent: permanent, Err: errors.New("why")}, at: past, retryAt: retryAt}
		for _, c := range change {
			c(last)
		}
		return last
	}
	amidSiblings := func(f *failure) { f.siblingsBusy = true }
	needsAPI := func(f *failure) { f.NeedsAPI = true }
	inUse := leftovers{objects: some, pending: true}
	recoverable := func(f *failure) { f.recoverable = true }
	inPlace := func(f facts) facts {
		f.deployed, f.inPlace, f.valuesRead = true, true, true
		return f
	}
	type want struct {
		action  action
		state   wire.State
		reason  wire.Reason
		settled bool
		wakeAt  time.Time
	}
	for name, tt := range map[string]struct {
		facts facts
		late  bool
		want  want
	}{
		"values come before Helm":    {want: want{action: actReadValues}},
		"and the gate before values": {facts: facts{gate: gate{state: gateSibling}}, late: true, want: want{state: wire.StateWaiting, reason: wire.ReasonDependency}},
		"all is there":               {facts: facts{valuesRead: true}, want: want{action: actApply}},
		"too new":                    {facts: facts{refused: assignment.ErrNotUnderstood, valuesRead: true}, want: want{state: wire.StateFailed, reason: wire.ReasonAgentTooOld, settled: true}},
		"corrupt":                    {facts: facts{refused: assignment.ErrCorrupt, valuesRead: true}, want: want{state: wire.StateFailed, reason: wire.ReasonNotStaged, settled: true}},
		"another source holds it":    {facts: facts{rival: "other", valuesRead: true}, want: want{state: wire.StateWaiting, reason: wire.ReasonNotOwned, wakeAt: deadline}},
		"paused, with drift":         {facts: inPlace(facts{paused: true, correctDrift: true, objects: drifted}), want: want{state: wire.StatePaused, settled: true}},
		"frozen, out of date":        {facts: facts{frozen: true, valuesRead: true}, want: want{state: wire.StatePaused, settled: true}},
		"frozen, with drift":         {facts: inPlace(facts{frozen: true, correctDrift: true, objects: drifted}), want: want{state: wire.StateModified, reason: wire.ReasonDrifted, settled: true}},
		"broken takes no new values": {facts: facts{broken: true, deployed: true, valuesRead: true, objects: healthy}, want: want{state: wire.StateReady, settled: true}},

		"waits for another source":        {facts: facts{gate: gate{state: gateOutside}}, want: want{state: wire.StateWaiting, reason: wire.ReasonDependency, wakeAt: deadline}},
		"but not for ever":                {facts: facts{gate: gate{state: gateOutside}}, late: true, want: want{state: wire.StateWaiting, reason: wire.ReasonDependency, settled: true}},
		"a dependency failed":             {facts: facts{gate: gate{state: gateFailed}}, want: want{state: wire.StateWaiting, reason: wire.ReasonDependency, settled: true}},
		"which holds only changes":        {facts: inPlace(facts{gate: gate{state: gateFailed}, objects: healthy}), want: want{state: wire.StateReady, settled: true}},
		"new values are a change":         {facts: facts{deployed: true, valuesRead: true, gate: gate{state: gateFailed}}, want: want{state: wire.StateWaiting, reason: wire.ReasonDependency, settled: true}},
		"a supplier is still at work":     {facts: inPlace(facts{suppliers: gate{state: gateSibling}}), want: want{state: wire.StateWaiting, reason: wire.ReasonDependency}},
		"suppliers are unknown":           {facts: facts{valuesRead: true, previewFailure: failed(wire.ReasonHubError, true, soon)}, want: want{state: wire.StateWaiting, reason: wire.ReasonHubError, wakeAt: soon}},
		"which does not stop a repair":    {facts: inPlace(facts{previewFailure: failed(wire.ReasonHubError, true, soon), correctDrift: true, objects: drifted}), want: want{action: actRepair}},
		"a cycle":                         {facts: facts{gate: gate{state: gateCycle}}, want: want{state: wire.StateWaiting, reason: wire.ReasonDependencyCycle, settled: true}},
		"values are missing":              {facts: facts{valuesRead: true, valuesFailure: failed(wire.ReasonValuesMissing, true, soon)}, want: want{state: wire.StateWaiting, reason: wire.ReasonValuesMissing, wakeAt: soon}},
		"and are asked for past deadline": {facts: facts{valuesRead: true, valuesFailure: failed(wire.ReasonValuesMissing, true, past)}, late: true, want: want{action: actReadValues}},

		"a passing error backs off": {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonAPIError, false, soon)}, want: want{state: wire.StateApplying, reason: wire.ReasonAPIError, wakeAt: soon}},
		"fails when late":           {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonAPIError, false, soon)}, late: true, want: want{state: wire.StateFailed, reason: wire.ReasonAPIError, settled: true, wakeAt: soon}},
		"and is still retried":      {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonAPIError, false, past)}, late: true, want: want{action: actApply}},
		"a permanent error is not":  {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonRenderFailed, true, past)}, want: want{state: wire.StateFailed, reason: wire.ReasonRenderFailed, settled: true}},
		"helm runs":                 {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonHelmRunning, false, soon)}, want: want{state: wire.StateWaiting, reason: wire.ReasonHelmRunning, wakeAt: soon}},
		"Fleet runs":                {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonFleetRunning, true, soon)}, want: want{state: wire.StateWaiting, reason: wire.ReasonFleetRunning, settled: true, wakeAt: soon}},
		"Fleet may have stopped":    {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonFleetRunning, true, past)}, want: want{action: actApply}},
		"an adoption differs":       {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonAdoptionDiffers, true, past)}, want: want{state: wire.StateWaiting, reason: wire.ReasonAdoptionDiffers, settled: true}},
		"Helm's wait failed":        {facts: facts{valuesRead: true, objects: starting, applyFailure: failed(wire.ReasonUnhealthy, true, past, recoverable)}, want: want{state: wire.StateFailed, reason: wire.ReasonUnhealthy, settled: true}},
		"and its objects recover":   {facts: facts{valuesRead: true, objects: healthy, applyFailure: failed(wire.ReasonUnhealthy, true, past, recoverable)}, want: want{action: actApply}},

		"an unknown kind waits for siblings": {facts: facts{valuesRead: true, siblingsBusy: true, applyFailure: failed(wire.ReasonUnknownKind, true, soon, amidSiblings)}, want: want{state: wire.StateWaiting, reason: wire.ReasonUnknownKind, wakeAt: soon}},
		"has a last chance after them":       {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonUnknownKind, true, soon, amidSiblings)}, want: want{action: actApply}},
		"then fails":                         {facts: facts{valuesRead: true, applyFailure: failed(wire.ReasonUnknownKind, true, soon)}, want: want{state: wire.StateFailed, reason: wire.ReasonUnknownKind, settled: true, wakeAt: soon}},
		"as does a chart that asks for APIs": {facts: facts{valuesRead: true, kinds: 1, applyFailure: failed(wire.ReasonRenderFailed, true, soon, needsAPI)}, want: want{action: actApply}},
		"until a CRD appears":                {facts: facts{valuesRead: true, kinds: 1, applyFailure: failed(wire.ReasonUnknownKind, true, soon)}, want: want{action: actApply}},

		"deployed is not yet ready":   {facts: inPlace(facts{}), want: want{action: actInspect}},
		"starting":                    {facts: inPlace(facts{objects: starting}), want: want{state: wire.StateNotReady, reason: wire.ReasonUnhealthy, wakeAt: deadline}},
		"for too long":                {facts: inPlace(facts{objects: starting}), late: true, want: want{state: wire.StateNotReady, reason: wire.ReasonUnhealthy, settled: true}},
		"its controller gave up":      {facts: inPlace(facts{objects: &monitor.Findings{Health: health.Failed, Unhealthy: some}}), want: want{state: wire.StateNotReady, reason: wire.ReasonUnhealthy, settled: true}},
		"drift is only shown":         {facts: inPlace(facts{objects: drifted}), want: want{state: wire.StateModified, reason: wire.ReasonDrifted, settled: true}},
		"a repair waits its turn":     {facts: inPlace(facts{correctDrift: true, objects: &monitor.Findings{Drifted: some, RepairAt: soon}}), want: want{state: wire.StateModified, reason: wire.ReasonDrifted, settled: true, wakeAt: soon}},
		"but not one that is ordered": {facts: inPlace(facts{repairOrdered: true, objects: &monitor.Findings{Drifted: some, RepairAt: soon}}), want: want{action: actRepair}},
		"a paused bundle takes none":  {facts: inPlace(facts{repairOrdered: true, paused: true, objects: drifted}), want: want{state: wire.StatePaused, settled: true}},
		"exempt drift stays":          {facts: inPlace(facts{correctDrift: true, objects: &monitor.Findings{Drifted: some}}), want: want{state: wire.StateModified, reason: wire.ReasonDrifted, settled: true}},
		"a workload has just gone":    {facts: inPlace(facts{objects: gone(now)}), want: want{state: wire.StateNotReady, reason: wire.ReasonDrifted, wakeAt: now.Add(goneGrace)}},
		"and nothing brings it back":  {facts: inPlace(facts{objects: gone(now.Add(-goneGrace))}), want: want{state: wire.StateNotReady, reason: wire.ReasonDrifted, settled: true}},
		"unless correction does":      {facts: inPlace(facts{correctDrift: true, objects: gone(now.Add(-goneGrace))}), want: want{state: wire.StateNotReady, reason: wire.ReasonUnhealthy, wakeAt: soon}},
		"leftovers are shown":         {facts: inPlace(facts{objects: healthy, leftovers: leftovers{objects: some}, tidyAt: soon}), want: want{state: wire.StateModified, reason: wire.ReasonDeleteFailed, settled: true, wakeAt: soon}},
		"one in use is waited for":    {facts: inPlace(facts{objects: healthy, leftovers: inUse, tidyAt: soon}), want: want{state: wire.StateModified, reason: wire.ReasonDeletePending, wakeAt: soon}},
		"but only briefly":            {facts: inPlace(facts{objects: healthy, leftovers: inUse, tidyAt: soon, tidyings: quickTidyings}), want: want{state: wire.StateModified, reason: wire.ReasonDeletePending, settled: true, wakeAt: soon}},
		"and tried again":             {facts: inPlace(facts{objects: healthy, leftovers: leftovers{objects: some}, tidyAt: past}), want: want{action: actApply}},
	} {
		t.Run(name, func(t *testing.T) {
			f := tt.facts
			if f.now, f.deadline = now, deadline; tt.late {
				f.deadline = past
			}
			d := decide(f)
			assert.Equal(t, tt.want, want{d.action, d.status.State, d.status.Reason, d.standing.settled, d.wakeAt})
			if d.action == actRest && d.status.State != wire.StateReady {
				assert.NotEmpty(t, d.status.Next)
			}
		})
	}
}

func TestGateOf(t *testing.T) {
	t.Parallel()
	self := &node{source: "shop", bundle: "app", labels: map[string]string{"tier": "web"}}
	at := func(source, bundle, tier, state string, settled bool) *node {
		delivered := state != fleetWaitApplied && state != fleetErrApplied
		return &node{source: source, bundle: bundle, labels: map[string]string{"tier": tier}, standing: standing{current: true, settled: settled, delivered: delivered, state: state}}
	}
	var (
		ready    = at("shop", "ready", "data", fleetReady, true)
		modified = at("shop", "modified", "web", fleetModified, true)
		starting = at("shop", "starting", "data", fleetNotReady, false)
		applying = at("shop", "applying", "", fleetWaitApplied, false)
		failed   = at("shop", "failed", "", fleetErrApplied, true)
		foreign  = at("platform", "foreign", "", fleetWaitApplied, false)
		broken   = at("shop", "broken", "", fleetReady, true)
		loop     = at("shop", "loop", "", fleetErrApplied, true)
		unseen   = &node{source: "shop", bundle: "unseen", standing: standing{state: fleetReady}}
	)
	broken.broken, loop.waitsFor = true, []*node{loop, self}
	nodes := []*node{self, ready, modified, starting, applying, failed, foreign, broken, loop, unseen}
	tier := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"tier": name}}
	}
	type deps = []assignment.Dependency
	for _, tt := range []struct {
		name     string
		deps     deps
		supplier *node
		want     gateState
		message  string
	}{
		{name: "modified counts as ready", deps: deps{{Name: "ready"}, {Name: "modified"}}},
		{name: "a selector skips the bundle itself", deps: deps{{Selector: tier("web")}}},
		{name: "all matches must be ready", deps: deps{{Selector: tier("data")}}, want: gateSibling, message: "waiting for starting"},
		{name: "accepted states", deps: deps{{Selector: tier("data"), AcceptedStates: []string{"Ready", "NotReady"}}}},
		{name: "name and selector", deps: deps{{Name: "ready", Selector: tier("web")}}, want: gateOutside, message: "ready with the labels tier=web: no such bundle"},
		{name: "another source", deps: deps{{Name: "applying"}, {Name: "foreign"}}, want: gateOutside, message: "foreign, of source platform"},
		{name: "a failure outranks a wait", deps: deps{{Name: "applying"}, {Name: "failed"}}, want: gateFailed, message: "failed, which is not ready"},
		{name: "broken, though it runs", deps: deps{{Name: "broken"}}, want: gateFailed, message: "could not be planned"},
		{name: "ready before this delivery", deps: deps{{Name: "unseen"}}, want: gateSibling},
		{name: "itself", deps: deps{{Name: "app"}}, want: gateCycle, message: "app -> app"},
		{name: "a supplier need not be healthy", supplier: starting},
		{name: "but must be deployed", supplier: applying, want: gateSibling, message: "applying (it delivers Secret ns/v)"},
		{name: "a cycle through values", supplier: loop, want: gateCycle, message: "app -> loop -> app"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var suppliers []supplier
			if tt.supplier != nil {
				suppliers = []supplier{{node: tt.supplier, object: kube.Ref{Kind: "Secret", Namespace: "ns", Name: "v"}}}
			}
			g := gateOf(self, tt.deps, suppliers, newGraph(nodes))
			assert.Equal(t, tt.want, g.state, g.message)
			assert.Contains(t, g.message, tt.message)
		})
	}
}

func TestAStatusIsMaskedBeforeItIsCut(t *testing.T) {
	t.Parallel()
	text := func(limit int) string {
		return strings.Repeat(".", limit-5) + "hunter2hunter2" + strings.Repeat("é", limit)
	}
	status := wire.ReleaseStatus{Message: text(maxMessage), Diff: strings.Repeat("é", maxDiff)}
	for range 100 {
		status.Objects = append(status.Objects, wire.ObjectStatus{Message: text(maxLine), Details: strings.Fields(strings.Repeat(text(maxLine)+" ", 100))})
	}
	shown := presentable(status, []string{"hunter2hunter2"})
	assert.NotContains(t, fmt.Sprint(shown), "hunt")
	assert.Less(t, textSize(shown), 64<<10)
	assert.Contains(t, status.Objects[0].Details[0], "hunter2", "the original is not written to")
}
