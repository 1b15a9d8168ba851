package rig

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// installTakes is how long a simulated agent needs for a set that changes something.
const installTakes = 300 * time.Millisecond

// content is what an assignment says that it was made from.
type content map[input]string

// release is a Helm release on a simulated cluster.
type release struct {
	name     assignment.Release
	digest   digest.Digest
	content  content
	revision int
	// assigned means that the current set has it.
	assigned bool
	// written is the last generation that assigned it, and created the one that
	// installed it. A release that Slipway adopted has no created.
	written, created int64
}

// quirks make an agent misbehave. The rules allow for none of them.
type quirks struct {
	// Deaf means that it checks in, but takes no activity.
	Deaf bool
	// Forgets is how many times it loses a set that it has staged.
	Forgets int
	// Refuses, if set, is why it stages nothing.
	Refuses wire.Reason
	// Adopts is a bundle whose adoption from Fleet needs approval.
	Adopts string
	// Recovering means that its releases are not ready, and within their grace.
	Recovering bool
	// Stateful is a bundle that has a StatefulSet.
	Stateful string
	// Slow is added to the time that a set takes.
	Slow time.Duration
	// Says, if set, replaces the result of Apply.
	Says *wire.Result
}

// agent is a simulated cluster with its agent. It keeps to the agent's protocol, and tells the history all that it does.
type agent struct {
	rig        *rig
	name       string
	credential string

	mu sync.Mutex
	// back is nil while the agent is online. Otherwise it is closed when the agent returns.
	back chan struct{}
	// sick makes every release unhealthy.
	sick       bool
	quirks     quirks
	staged     map[digest.Digest]assignment.Set
	generation int64
	set        digest.Digest
	// releases is by bundle. foreign names the bundles that someone else has installed.
	releases     map[string]*release
	foreign      []string
	acknowledged digest.Digest
}

func (a *agent) online() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.back == nil
}

func (a *agent) setOnline(online bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case online && a.back != nil:
		close(a.back)
		a.back = nil
	case !online && a.back == nil:
		a.back = make(chan struct{})
	}
}

func (a *agent) awaitOnline(ctx context.Context, limit time.Duration) bool {
	a.mu.Lock()
	back := a.back
	if a.quirks.Deaf {
		back = make(chan struct{})
	}
	a.mu.Unlock()
	if back == nil {
		return true
	}
	select {
	case <-back:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

func (a *agent) keepCheckingIn(ctx context.Context) {
	for sleep(ctx, checkIn) {
		a.checkIn()
	}
}

// checkIn reports whether the hub now holds the agent's report.
func (a *agent) checkIn() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.back != nil {
		return false
	}
	report := a.report()
	encoded, _ := json.Marshal(report)
	in := wire.CheckIn{ClusterUID: a.name, Instance: a.name, ReportDigest: digest.Of(encoded)}
	for welcome := (wire.Welcome{Resend: in.ReportDigest != a.acknowledged}); ; {
		if welcome.Resend {
			in.Report = &report
		}
		welcome = wire.Welcome{}
		if a.rig.request(a.credential, http.MethodPost, wire.PathCheckIn, in, &welcome) != nil {
			return false
		}
		if !welcome.Resend {
			a.acknowledged = in.ReportDigest
			return true
		}
	}
}

func (a *agent) healthy(r *release) bool { return !a.sick && !breaks(r.content[inVersion], a.name) }

func (a *agent) report() wire.Report {
	if a.generation == 0 {
		return wire.Report{}
	}
	report := wire.SourceReport{Source: sourceName, Generation: a.generation, Set: a.set}
	for _, bundle := range slices.Sorted(maps.Keys(a.releases)) {
		r := a.releases[bundle]
		status := wire.ReleaseStatus{Bundle: bundle, Release: r.name, Digest: r.digest, Revision: r.revision, State: wire.StateReady}
		switch {
		case !r.assigned:
			status.State = wire.StateUnassigned
		case !a.healthy(r), a.quirks.Recovering:
			status.State, status.Reason, status.Recovering = wire.StateNotReady, wire.ReasonUnhealthy, a.healthy(r)
		}
		if bundle == a.quirks.Stateful {
			status.Software = &wire.Software{Stateful: 1}
		}
		report.Releases = append(report.Releases, status)
	}
	return wire.Report{Sources: []wire.SourceReport{report}}
}

func (a *agent) activity(name string) any {
	return map[string]any{wire.ActivityStageValues: a.stage, wire.ActivityApply: a.apply, wire.ActivityRemove: a.remove}[name]
}

func refusal(reason wire.Reason) error {
	return temporal.NewNonRetryableApplicationError("the agent could not finish", string(reason), nil)
}

// answer ends an activity as an agent does: after a check-in. One that has gone offline times out.
func (a *agent) answer(ctx context.Context, err error) error {
	if a.checkIn() {
		return err
	}
	sleep(ctx, taskOf(ctx).options.HeartbeatTimeout)
	return temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_HEARTBEAT, nil)
}

func (a *agent) stage(ctx context.Context, d wire.Delivery) error {
	a.rig.history.noteStart(taskOf(ctx), a.name, d)
	var data json.RawMessage
	if a.rig.request(a.credential, http.MethodGet, wire.PathBlobs+string(d.Set), nil, &data) != nil {
		return temporal.NewApplicationError("the agent could not finish", string(wire.ReasonHubError))
	}
	set, err := assignment.DecodeSet(data, d.Set)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if d.Generation < a.generation {
		return refusal(wire.ReasonSuperseded)
	}
	if a.quirks.Refuses != "" {
		return refusal(a.quirks.Refuses)
	}
	a.staged[d.Set] = set
	if a.quirks.Forgets > 0 {
		a.quirks.Forgets--
		clear(a.staged)
	}
	return nil
}

func (a *agent) apply(ctx context.Context, d wire.Delivery) (wire.Result, error) {
	applied, err := a.activate(taskOf(ctx), d)
	if err != nil {
		return wire.Result{}, a.answer(ctx, err)
	}
	applied.reported = a.checkIn()
	sleep(ctx, installTakes+a.quirks.Slow)
	result, err := a.result(d)
	if a.online() && ctx.Err() == nil && (err == nil || len(result.Failed) > 0) {
		a.rig.history.noteResult(applied, result)
	}
	return result, a.answer(ctx, err)
}

// activate makes a staged set current.
func (a *agent) activate(t *task, d wire.Delivery) (*delivery, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	set, staged := a.staged[d.Set]
	switch {
	case d.Generation < a.generation:
		return nil, refusal(wire.ReasonSuperseded)
	case !staged:
		return nil, refusal(wire.ReasonNotStaged)
	}
	before := a.assigned()
	a.generation, a.set = d.Generation, d.Set
	for _, r := range a.releases {
		r.assigned = false
	}
	for _, given := range set.Assignments {
		r := a.releases[given.Bundle]
		if r == nil {
			r = &release{name: given.Release}
			if !slices.Contains(a.foreign, given.Bundle) {
				r.created = d.Generation
			}
			a.releases[given.Bundle] = r
		}
		if r.digest != given.Digest {
			content, err := contentOf(given)
			if err != nil {
				return nil, err
			}
			r.digest, r.content = given.Digest, content
			r.revision++
		}
		r.assigned, r.written = true, d.Generation
	}
	return a.rig.history.noteDelivery(t, a.name, d, before, a.assigned()), nil
}

func contentOf(given assignment.Assignment) (content, error) {
	spec, err := given.Open()
	if err != nil {
		return nil, err
	}
	var c content
	if err := json.Unmarshal(spec.Values, &c); err != nil {
		return nil, err
	}
	for _, secret := range spec.Copies {
		c[inSecret] = string(secret.Data[secretKey])
	}
	return c, nil
}

// assigned returns what the current set has, by bundle.
func (a *agent) assigned() map[string]content {
	set := map[string]content{}
	for bundle, r := range a.releases {
		if r.assigned {
			set[bundle] = r.content
		}
	}
	return set
}

func (a *agent) result(d wire.Delivery) (wire.Result, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var result wire.Result
	if a.generation != d.Generation {
		return result, refusal(wire.ReasonSuperseded)
	}
	for _, bundle := range slices.Sorted(maps.Keys(a.assigned())) {
		switch {
		case slices.Contains(a.staged[d.Set].Broken, bundle):
		case bundle == a.quirks.Adopts && !slices.Contains(d.Approved, bundle):
			result.Failed = append(result.Failed, wire.Failure{Bundle: bundle, Reason: wire.ReasonAdoptionDiffers})
		case !a.healthy(a.releases[bundle]):
			result.Failed = append(result.Failed, wire.Failure{Bundle: bundle, Reason: wire.ReasonUnhealthy})
		default:
			result.Ready++
		}
	}
	for _, bundle := range a.staged[d.Set].Broken {
		result.Failed = append(result.Failed, wire.Failure{Bundle: bundle, Reason: wire.ReasonBadBundle})
	}
	if a.quirks.Says != nil {
		result = *a.quirks.Says
	}
	if len(result.Failed) > 0 {
		return result, temporal.NewNonRetryableApplicationError("a bundle failed", wire.BundlesFailed, nil, result)
	}
	return result, nil
}

func (a *agent) remove(ctx context.Context, order wire.Removals) (wire.Result, error) {
	return wire.Result{Ready: len(order.Removals)}, a.answer(ctx, a.uninstall(taskOf(ctx), order))
}

func (a *agent) uninstall(t *task, order wire.Removals) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if order.Generation < a.generation {
		return refusal(wire.ReasonSuperseded)
	}
	done := &removal{cluster: a.name, of: len(a.releases)}
	for _, item := range order.Removals {
		r := a.releases[item.Bundle]
		if r == nil || r.assigned || r.written > item.Generation || r.created < item.CreatedSince {
			continue
		}
		done.bundles = append(done.bundles, item.Bundle)
		if r.created == 0 {
			done.adopted = append(done.adopted, item.Bundle)
		}
		delete(a.releases, item.Bundle)
		a.foreign = slices.DeleteFunc(a.foreign, func(bundle string) bool { return bundle == item.Bundle })
	}
	a.rig.history.noteRemoval(t, done)
	return nil
}
