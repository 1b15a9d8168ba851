package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// facts is all that a decision rests on.
type facts struct {
	now time.Time
	// deadline is when a delivery stops waiting for this release. The owner does not stop.
	deadline time.Time

	// refused is why the assignment cannot be opened.
	refused error
	// rival is another source that both assigns and holds the release.
	rival string
	// paused and broken are the bundle's. Frozen is a pause at the hub, which stops the agent's own writes.
	paused, broken, frozen bool
	correctDrift           bool
	// repairOrdered means that a person waits for one repair, and nothing at the hub is paused.
	repairOrdered bool

	// deployed means that the newest revision has the assignment's digest; inPlace, the values too.
	deployed, inPlace bool
	// suppliers is the gate of the valuesFrom edges alone; gate, of all edges.
	suppliers, gate gate
	// valuesRead is false if the values were never read, or may have changed since.
	valuesRead bool
	// These are the last attempts, if they failed and still count.
	previewFailure, valuesFailure, applyFailure *failure
	siblingsBusy                                bool
	// kinds counts changes to the cluster's CRDs, and sets the sets that came into force.
	kinds, sets int

	// objects is nil until they have been inspected.
	objects   *monitor.Findings
	leftovers leftovers
	// tidyAt, if set, is when to try the leftovers again. Tidyings counts the tries since the objects became healthy.
	tidyAt   time.Time
	tidyings int
}

// failure is an attempt that did not succeed.
type failure struct {
	*release.Error

	at, retryAt time.Time
	attempts    int
	// kinds, sets and siblingsBusy are the facts when the attempt began.
	kinds, sets  int
	siblingsBusy bool
	// objects are those that Helm waited for in vain. If recoverable, they are still followed.
	objects     []wire.ObjectStatus
	recoverable bool
}

// awaitsAPI reports whether an API that the cluster has yet to serve may mend the failure.
func (f *failure) awaitsAPI() bool { return f.Reason == wire.ReasonUnknownKind || f.NeedsAPI }

type action int

const (
	// actRest reports the decision's status, and sleeps until something changes.
	actRest action = iota
	actReadValues
	actApply
	actInspect
	actRepair
)

// decision is what to do next. The rest goes only with actRest.
type decision struct {
	action   action
	status   wire.ReleaseStatus
	standing standing
	waitsFor []*node
	// wakeAt, if set, is when to decide again even if nothing changes.
	wakeAt time.Time
}

// kindPause keeps a burst of new CRDs from causing a burst of attempts.
const kindPause = 500 * time.Millisecond

// quickTidyings is how many tries at pending leftovers a delivery waits for.
const quickTidyings = 4

// goneGrace is how long a missing workload is waited for, in case it is only being replaced.
const goneGrace = 3 * time.Second

const nextRetry = "The agent keeps trying."

// decide returns the next step towards the goal. Helm runs only at the end of
// one path: past the gate, with values that were read after their suppliers were done.
func decide(f facts) decision {
	switch {
	case errors.Is(f.refused, assignment.ErrNotUnderstood):
		return f.failed(wire.ReasonAgentTooOld, f.refused.Error()+": upgrade the agent", "The running release stays as it is until you upgrade the agent.")
	case f.refused != nil:
		return f.failed(wire.ReasonNotStaged, f.refused.Error(), "The running release stays as it is. Deploy again.")
	case f.paused:
		return f.decidePaused()
	case f.rival != "":
		return f.awaitRival(f.rival, "the release belongs to the source "+f.rival+", which still assigns it")
	case f.broken && f.deployed:
		// Its siblings have moved on, so their new values would meet its old chart.
		return f.decideInPlace()
	case !f.deployed && f.gate.state != gateOpen:
		return f.held(f.gate)
	case f.suppliers.pending():
		return f.held(f.suppliers)
	case !f.valuesRead, f.valuesFailure != nil && !f.now.Before(f.valuesFailure.retryAt):
		return decision{action: actReadValues}
	case f.valuesFailure != nil:
		d := f.rest(wire.StateWaiting, f.valuesFailure.Reason, f.valuesFailure.Err.Error(), "Helm runs once the values can be read. A running release stays as it is.")
		return f.untilDeadline(d.wakingAt(f.valuesFailure.retryAt))
	case f.inPlace:
		return f.decideInPlace()
	case f.gate.state != gateOpen:
		return f.held(f.gate)
	case f.previewFailure != nil:
		d := f.rest(wire.StateWaiting, f.previewFailure.Reason, f.previewFailure.Err.Error(), nextRetry)
		return f.untilDeadline(d.wakingAt(f.previewFailure.retryAt))
	case f.frozen:
		return f.rest(wire.StatePaused, "", "the release needs Helm, but its source or cluster is paused", "Resume it.").settled()
	case f.applyFailure != nil:
		return f.decideFailed(f.applyFailure)
	}
	return decision{action: actApply}
}

// decideFailed chooses between trying again, waiting and giving up.
func (f facts) decideFailed(last *failure) decision {
	message, due := last.Err.Error(), !f.now.Before(last.retryAt)
	retry := decision{action: actApply}
	switch {
	case last.awaitsAPI():
		return f.decideMissingAPI(last)
	case (last.Reason == wire.ReasonNotOwned || last.Reason == wire.ReasonDeletionHeld) && f.sets != last.sets:
		// Another source may have given the objects up, or may now want them.
		return retry
	case last.Rival != "" && !due:
		return f.awaitRival(last.Rival, message).wakingAt(last.retryAt)
	case last.Reason == wire.ReasonHelmRunning && !due:
		return f.untilDeadline(f.rest(wire.StateWaiting, last.Reason, message, "The agent deploys the assignment again once helm has finished.").wakingAt(last.retryAt))
	case last.Reason == wire.ReasonFleetRunning && !due:
		return f.rest(wire.StateWaiting, last.Reason, message, "Stop Fleet's agent in this cluster. The adoption then goes on by itself.").settled().wakingAt(last.retryAt)
	case last.Reason == wire.ReasonFleetRunning:
		return retry
	case last.Reason.Held():
		d := f.rest(wire.StateWaiting, last.Reason, message, "Review what it would do, and approve the rollout that waits. If none does, `slipway source sync` starts one.")
		d.status.Diff, d.standing.deletions = last.Diff, last.Deletions
		return d.settled()
	case last.Reason == wire.ReasonAgentTooOld:
		return f.failed(last.Reason, message+": upgrade the agent", "The running release stays as it is until you upgrade the agent.")
	case last.recoverable && f.objects == nil:
		return decision{action: actInspect}
	case last.recoverable && f.objects.Health == health.Healthy && due:
		return retry
	case last.recoverable:
		d := f.failed(last.Reason, message, "Helm runs again when these objects are healthy, or with a fix.")
		if d.status.Objects = f.objects.Unhealthy; !due {
			d = d.wakingAt(last.retryAt)
		}
		return d.wakingAt(f.objects.AgainAt)
	case last.Permanent:
		d := f.failed(last.Reason, message, "Fix the cause, then deploy again or run `slipway rollout retry`.")
		d.status.Objects = last.objects
		return d
	case due:
		return retry
	}
	state := wire.StateApplying
	if f.late() {
		state = wire.StateFailed
	}
	return f.untilDeadline(f.rest(state, last.Reason, message, nextRetry).wakingAt(last.retryAt))
}

// awaitRival waits for another source to give up the release, or an object of it.
func (f facts) awaitRival(rival, message string) decision {
	next := fmt.Sprintf("It takes over by itself once %[1]s drops that, or after `slipway source remove %[1]s`. "+
		"If both are meant to run, give one of them other names.", rival)
	return f.untilDeadline(f.rest(wire.StateWaiting, wire.ReasonNotOwned, message, next))
}

// decideMissingAPI gives up only after an attempt that began with the siblings done.
func (f facts) decideMissingAPI(last *failure) decision {
	lastChance := last.siblingsBusy && !f.siblingsBusy
	retryAt := last.retryAt
	if lastChance || f.kinds != last.kinds {
		retryAt = last.at.Add(kindPause)
	}
	switch {
	case !f.now.Before(retryAt):
		return decision{action: actApply}
	case !last.siblingsBusy:
		next := "Install the CRD, or fix the kind. The agent tries again when a CRD appears."
		if last.NeedsAPI {
			next = "Fix the cause, then deploy again. The chart asks which APIs there are, so the agent also tries again when they change."
		}
		return f.failed(last.Reason, last.Err.Error(), next).wakingAt(retryAt)
	}
	d := f.rest(wire.StateWaiting, last.Reason, last.Err.Error(), "Another bundle may bring the CRD: the agent tries again when one appears.")
	d.standing.awaitsKind = true
	return d.wakingAt(retryAt)
}

// decideInPlace judges a release that Helm has nothing more to do for.
func (f facts) decideInPlace() decision {
	if f.objects == nil {
		return decision{action: actInspect}
	}
	found := f.objects
	var repairAt, tidyAt time.Time
	if f.correctDrift && !f.frozen {
		repairAt = found.RepairAt
	}
	if f.inPlace && !f.frozen {
		tidyAt = f.tidyAt
	}
	switch {
	case f.repairOrdered, !repairAt.IsZero() && !f.now.Before(repairAt):
		return decision{action: actRepair}
	case !tidyAt.IsZero() && !f.now.Before(tidyAt):
		return decision{action: actApply}
	}

	d := f.judge(found)
	d.status.Objects, d.status.Recovering = slices.Clone(found.Unhealthy), found.Recovering
	d.status.Drifted, d.status.Warnings = len(found.Drifted) > 0, found.Exemptions
	for _, object := range slices.Concat(found.Drifted, f.leftovers.objects) {
		// A missing workload is in both lists.
		d.status.Objects = slices.DeleteFunc(d.status.Objects, func(other wire.ObjectStatus) bool {
			return other.Message == monitor.Missing && nameOf(other) == nameOf(object)
		})
		d.status.Objects = append(d.status.Objects, object)
	}
	d.standing.delivered = true
	return d.wakingAt(repairAt).wakingAt(tidyAt).wakingAt(found.AgainAt)
}

func (f facts) judge(found *monitor.Findings) decision {
	switch {
	case found.Health == health.Failed:
		return f.rest(wire.StateNotReady, wire.ReasonUnhealthy, summary(found.Unhealthy), "Fix the cause and deploy again. The agent keeps watching.").settled()
	case !found.GoneSince.IsZero() && (!f.correctDrift || f.frozen):
		return f.judgeGone(found)
	case found.Recovering && f.late():
		return f.rest(wire.StateNotReady, wire.ReasonUnhealthy, summary(found.Unhealthy), "The agent keeps watching. It fails a soak only if this lasts.").settled()
	case found.Health != health.Healthy && f.late():
		return f.rest(wire.StateNotReady, wire.ReasonUnhealthy, summary(found.Unhealthy), "Its time is up. The agent keeps watching, and reports it ready if it recovers.").settled()
	case found.Health != health.Healthy:
		next := "The agent waits for it until " + f.deadline.UTC().Format(time.RFC3339) + "."
		return f.untilDeadline(f.rest(wire.StateNotReady, wire.ReasonUnhealthy, summary(found.Unhealthy), next))
	case len(found.Drifted) > 0:
		return f.rest(wire.StateModified, wire.ReasonDrifted, summary(found.Drifted), f.nextForDrift(found)).settled()
	case f.leftovers.pending:
		d := f.rest(wire.StateModified, wire.ReasonDeletePending, summary(f.leftovers.objects), "The agent deletes it when that wait ends.")
		// Most such waits end within moments, and a rollout that ends after them leaves nothing behind.
		d.standing.settled = f.tidyings >= quickTidyings || !f.inPlace || f.frozen || f.tidyAt.IsZero()
		return d
	case len(f.leftovers.objects) > 0:
		return f.rest(wire.StateModified, wire.ReasonDeleteFailed, summary(f.leftovers.objects), nextRetry).settled()
	}
	return f.rest(wire.StateReady, "", "", "").settled()
}

// judgeGone lets no delivery wait out its timeout for a workload that nothing will bring back.
func (f facts) judgeGone(found *monitor.Findings) decision {
	gone := slices.DeleteFunc(slices.Clone(found.Unhealthy), func(o wire.ObjectStatus) bool { return o.Message != monitor.Missing })
	if len(gone) == 0 {
		gone = found.Unhealthy
	}
	d := f.rest(wire.StateNotReady, wire.ReasonDrifted, summary(gone), f.nextForDrift(found))
	if settleAt := found.GoneSince.Add(goneGrace); f.now.Before(settleAt) {
		return d.wakingAt(settleAt)
	}
	return d.settled()
}

func (f facts) nextForDrift(found *monitor.Findings) string {
	switch {
	case found.RepairAt.IsZero():
		return "It stays until its annotation " + drift.ExemptAnnotation + " is removed, or the next upgrade overwrites it."
	case !f.correctDrift:
		return "`slipway repair` puts it back, and so does the next upgrade. With correctDrift the agent does."
	case f.frozen:
		return "The agent repairs it when the pause ends."
	default:
		return "The agent repairs it, and waits longer each time that does not last."
	}
}

// decidePaused writes nothing. Dependents go by what runs.
func (f facts) decidePaused() decision {
	d := f.rest(wire.StatePaused, "", "the bundle is paused", "Nothing is written or corrected until it is resumed.").settled()
	d.standing.delivered = true
	if f.deployed {
		if f.objects == nil {
			return decision{action: actInspect}
		}
		d.standing.state = f.judge(f.objects).standing.state
		d = d.wakingAt(f.objects.AgainAt)
	}
	return d
}

func (f facts) held(g gate) decision {
	d := f.rest(wire.StateWaiting, wire.ReasonDependency, g.message, "It goes on by itself once that is ready.")
	d.waitsFor = g.waitsFor
	switch g.state {
	case gateCycle:
		d.status.Reason, d.status.Next = wire.ReasonDependencyCycle, "Take one of these edges out of dependsOn or valuesFrom."
		return d.settled()
	case gateFailed:
		return d.settled()
	case gateOutside:
		return f.untilDeadline(d)
	case gateOpen, gateSibling:
	}
	return d
}

func (f facts) late() bool { return !f.now.Before(f.deadline) }

func (f facts) untilDeadline(d decision) decision {
	if f.late() {
		return d.settled()
	}
	return d.wakingAt(f.deadline)
}

func (f facts) failed(reason wire.Reason, message, next string) decision {
	return f.rest(wire.StateFailed, reason, message, next).settled()
}

var fleetStates = map[wire.State]string{
	wire.StateWaiting:  fleetErrApplied,
	wire.StateApplying: fleetWaitApplied,
	wire.StateNotReady: fleetNotReady,
	wire.StateReady:    fleetReady,
	wire.StateModified: fleetModified,
	wire.StateFailed:   fleetErrApplied,
	wire.StatePaused:   fleetOutOfSync,
}

func (facts) rest(state wire.State, reason wire.Reason, message, next string) decision {
	return decision{
		status:   wire.ReleaseStatus{State: state, Reason: reason, Message: message, Next: next},
		standing: standing{current: true, state: fleetStates[state]},
	}
}

func (d decision) settled() decision {
	d.standing.settled = true
	return d
}

func (d decision) wakingAt(t time.Time) decision {
	d.wakeAt = monitor.Earliest(d.wakeAt, t)
	return d
}

// summary names the first of some objects, and counts the others.
func summary(objects []wire.ObjectStatus) string {
	text := nameOf(objects[0]) + ": " + objects[0].Message
	if len(objects[0].Details) > 0 {
		text += "; " + objects[0].Details[0]
	}
	if len(objects) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(objects)-1)
	}
	return text
}
