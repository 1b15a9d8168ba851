package format1

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Format 1 kept a rollout's progress in its workflow. The store has only the words of its step.
const (
	stepSoaking  = "soaking wave "
	stepChecking = "running the checks of wave "
	stepRemoving = "removing releases from "

	gateAdoption = "changing objects that Fleet installed, in wave "
)

// NeedsCount reports whether Count must be told of the rollout's members.
func (r Rollout) NeedsCount() bool { return r.Plan != nil && (r.Traits().Gated || !r.State.Ended()) }

// Count adds a member.
func (r *Rollout) Count(m rollout.Member) {
	if r.tallies == nil {
		r.tallies, r.lastNames = map[int]rollout.Tally{}, map[int]string{}
	}
	r.tallies[m.Wave] = r.tallies[m.Wave].Plus(rollout.Tally{m.Outcome: 1})
	r.lastNames[m.Wave] = max(r.lastNames[m.Wave], m.Cluster)
}

// plan returns the plan without its gates.
func (r Rollout) plan() rollout.Plan {
	plan := r.Plan.Plan
	plan.Waves = slices.Clone(plan.Waves)
	plan.UndoOnFailure = plan.Tolerant && r.Source.Spec.Rollout.OnFailure == source.Undo
	current := r.Rollout
	current.Plan = &plan
	for i := range plan.Waves {
		wave := &plan.Waves[i]
		wave.Size, wave.Checks = r.Plan.Sizes[i], len(current.DeclaredWave(i).Checks)
		if !wave.Criteria.Empty() {
			continue
		}
		// It is a rollout's only wave, or an automatic partition.
		if wave.Criteria = target.All(); len(plan.Waves) > 1 {
			wave.Through = r.lastNames[i]
		}
	}
	for _, removal := range plan.Removals {
		if !slices.Contains(plan.Dropped, removal.Bundle) {
			plan.Dropped = append(plan.Dropped, removal.Bundle)
		}
	}
	return plan
}

func (r Rollout) approved(gate string) bool {
	return slices.ContainsFunc(r.Approvals, func(a rollout.Approval) bool { return a.Gate == gate })
}

// judged returns how many waves are known to have been judged: those before the last that it came to.
func (r Rollout) judged() int {
	askedLast := r.Kind == rollout.KindCatchUp && r.Plan.Objection != "" && (r.Gate == r.Plan.Objection || r.approved(r.Plan.Objection))
	if r.State == rollout.Succeeded || askedLast || strings.HasPrefix(r.Step, stepRemoving) {
		return len(r.Plan.Waves)
	}
	judged := 0
	for i, wave := range r.Plan.Waves {
		started := r.tallies[i][rollout.OutcomePending] < r.Plan.Sizes[i]
		atGate := r.Gate == "wave "+wave.Name || r.approved("wave "+wave.Name)
		if started || atGate || r.soak().Of(i) || (r.Closed.Wave == i && !r.Closed.Until.IsZero()) {
			judged = i
		}
	}
	return judged
}

// verdicts returns those of the first waves. A rollout went on after a failed one only if its plan allowed that.
func (r Rollout) verdicts(waves int) []rollout.Verdict {
	verdicts := make([]rollout.Verdict, waves)
	if r.Plan.MaxFailedWaves == 0 {
		return verdicts
	}
	plan, tallies := r.plan(), make([]rollout.Tally, len(r.Plan.Waves))
	for i := range verdicts {
		tallies[i] = r.tallies[i]
		verdicts[i] = plan.Judge(i, tallies)
	}
	return verdicts
}

// soak returns the soak that is under way, or that is over while its wave's checks run.
func (r Rollout) soak() rollout.Soak {
	for i, wave := range r.Plan.Waves {
		if r.Step == stepChecking+wave.Name {
			return rollout.Soak{Wave: i, Until: r.Started}
		}
		end, soaking := strings.CutPrefix(r.Step, stepSoaking+wave.Name+" until ")
		if until, err := time.Parse(time.RFC3339, end); soaking && err == nil {
			return rollout.Soak{Wave: i, Until: until}
		}
	}
	return rollout.Soak{}
}

// SoakBegan returns the time after which trouble fails a soak that is under way, or zero if none is.
func (r Rollout) SoakBegan() time.Time {
	if r.Plan == nil || r.State.Ended() || !strings.HasPrefix(r.Step, stepSoaking) {
		return time.Time{}
	}
	// The step gives the end in whole seconds, and the delivery's last moments must not count.
	soak := r.soak()
	return soak.Until.Add(time.Second - r.Plan.Waves[soak.Wave].Soak.Std())
}

// Rollout converts one of the source's rollouts.
func (c *Conversion) Rollout(old Rollout, now time.Time) rollout.Rollout {
	r := old.Rollout
	r.Commit, r.Version = old.Origin.Commit, c.versionOf(old)
	if r.State == rollout.Paused {
		r.PausedBy = cmp.Or(r.PausedBy, rollout.Automatic)
	} else {
		r.PausedBy = ""
	}
	if old.Plan != nil {
		r.Plan = new(old.plan())
	}
	if by := c.stoppedBy(old); by != 0 {
		r.Finish(rollout.SupersededBy(r.ID.Rollout(by)), now)
	}
	switch {
	case r.State.Ended():
		r.Closed = rollout.Closed{}
	case r.Plan != nil:
		c.resume(&r, old)
	case r.Traits().Gated:
		restart(&r, old)
	}
	return r
}

// stoppedBy returns the undo or removal that was about to end a rollout, or zero. In format 1, the workflows saw to that.
func (c *Conversion) stoppedBy(r Rollout) int {
	if r.State.Ended() {
		return 0
	}
	by := max(r.UndoneBy, c.removal)
	for undo, versions := range c.undone {
		if slices.Contains(versions, r.ID.Number) {
			by = max(by, undo)
		}
	}
	if by <= r.ID.Number {
		return 0
	}
	return by
}

// versionOf returns the version that a rollout brings, repeats or takes back.
func (c *Conversion) versionOf(r Rollout) int {
	undone := c.undone[r.ID.Number]
	switch {
	case r.bringsVersion():
		return r.ID.Number
	case len(undone) > 0:
		return undone[0]
	case r.Kind == rollout.KindUndo, r.Scope.Narrowed():
		return r.Origin.Rollout
	default:
		return 0
	}
}

// restart has a gated rollout that was not planned begin again, from its fetch.
func restart(r *rollout.Rollout, old Rollout) {
	r.Fetches = 0
	switch {
	case r.Kind == rollout.KindRetry:
		r.Of, r.Insists = old.Origin.Rollout, rollout.Always
	case r.Kind == rollout.KindDeploy:
		r.Insists = rollout.IfIdle
	case r.By != rollout.Automatic:
		r.Insists = rollout.IfUnfinished
	}
}

// resume gives a planned rollout the progress from which its new workflow goes on.
func (c *Conversion) resume(r *rollout.Rollout, old Rollout) {
	judged := old.judged()
	for i, wave := range c.history.Version(r.ID.Number).Waves {
		if wave.Passed {
			judged = max(judged, i+1)
		}
	}
	r.Verdicts = old.verdicts(judged)
	if soak := old.soak(); soak.Of(judged) {
		r.Soak = soak
	}

	// Gates that stand side by side are now one, so an approval that was given must not be taken for it.
	// Only the questions that are still open get gates.
	open := *r.Plan
	open.Waves = slices.Clone(open.Waves)
	if old.approved(open.Objection) {
		open.Objection = ""
	}
	for i, wave := range open.Waves {
		open.Waves[i].Approval = wave.Approval && i >= judged && !old.approved("wave "+wave.Name)
	}
	open.PlaceGates(r.Traits())
	r.Plan.LastGate = open.LastGate
	for i, wave := range open.Waves {
		r.Plan.Waves[i].Gate = wave.Gate
	}

	var given []string
	r.Approvals = slices.Clone(r.Approvals)
	for i, approval := range r.Approvals {
		r.Approvals[i].GateID = old.gateID(approval.Gate, given)
		given = append(given, r.Approvals[i].GateID)
	}
	r.WaitsAt = rollout.Gate{ID: old.gateID(old.Gate, given), What: old.Gate}
	for _, wave := range r.Plan.Waves {
		if wave.Gate.ID != "" && wave.Gate.ID == r.WaitsAt.ID {
			r.WaitsAt, r.Step = wave.Gate, "waiting for approval of "+wave.Gate.What
		}
	}
}

// gateID returns the ID for a gate's text, given those of the approvals before it.
func (r Rollout) gateID(gate string, given []string) string {
	if gate == "" {
		return ""
	}
	if rest, adoption := strings.CutPrefix(gate, gateAdoption); adoption {
		wave, _, _ := strings.Cut(rest, " (part ")
		return rollout.HoldGate(wave, []wire.Reason{wire.ReasonAdoptionDiffers}, given).ID
	}
	if gate == r.Plan.Objection {
		return "removals"
	}
	return "wave-" + strings.TrimPrefix(gate, "wave ")
}
