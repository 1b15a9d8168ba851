package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Unqualified is a request from someone whom a wave's approvers leave out. Its text is for that person.
type Unqualified struct{ error }

// Quorum is how far a gate that names its approvers is from opening.
type Quorum struct {
	// Takes says whose approvals it needs. It is empty for a gate that anyone may open.
	Takes      string
	ApprovedBy []string
	// Missing is the fewest further approvals that can open it.
	Missing int
}

// Quorum returns that of the gate which the rollout waits at.
func (r Rollout) Quorum() Quorum {
	var (
		q       Quorum
		phrases []string
		given   = r.approvalsOf(r.WaitsAt)
	)
	for _, approvers := range r.approversOf(r.WaitsAt) {
		q.Missing = max(q.Missing, missing(approvers, given))
		if !slices.Contains(phrases, approvers.String()) {
			phrases = append(phrases, approvers.String())
		}
	}
	for _, a := range given {
		q.ApprovedBy = append(q.ApprovedBy, a.By)
	}
	q.Takes = strings.Join(phrases, ", and of ")
	return q
}

func (r Rollout) approvalsOf(gate Gate) []Approval {
	return slices.DeleteFunc(slices.Clone(r.Approvals), func(a Approval) bool { return gate.ID == "" || a.GateID != gate.ID })
}

// approversOf returns all that a gate asks for. It asks for several waves if there is no work between them.
func (r Rollout) approversOf(gate Gate) []source.Approvers {
	var all []source.Approvers
	if gate.ID == "" {
		return nil
	}
	for _, wave := range r.wavesBehind(gate) {
		if !wave.Approvers.IsZero() {
			all = append(all, wave.Approvers)
		}
	}
	return all
}

// wavesBehind returns the waves on whose clusters the gate that a rollout waits at lets it go on.
func (r Rollout) wavesBehind(gate Gate) []source.Wave {
	if !r.Traits().Gated || r.Plan == nil || len(r.Verdicts) >= len(r.Plan.Waves) {
		// An undo, a rollback or a catch-up asks once, for the clusters of any wave.
		return r.Source.Spec.Rollout.Waves
	}
	first := slices.IndexFunc(r.Plan.Waves, func(w Wave) bool { return w.Gate.ID == gate.ID })
	if first < 0 {
		// Agents hold releases in the wave that is at work.
		return []source.Wave{r.DeclaredWave(len(r.Verdicts))}
	}
	var waves []source.Wave
	for i := first; i < len(r.Plan.Waves) && (i == first || r.Plan.Waves[i].Gate.ID == ""); i++ {
		if r.Plan.Waves[i].Approval {
			waves = append(waves, r.DeclaredWave(i))
		}
	}
	return waves
}

// missing returns how many more people must approve, beyond those who count among the given.
func missing(approvers source.Approvers, given []Approval) int {
	people := map[string]bool{}
	for _, a := range given {
		if approvers.Excludes(a.Approver) == "" {
			people[a.Person] = true
		}
	}
	return max(0, max(1, approvers.Count)-len(people))
}

// checkCounts refuses an approval that would bring the gate which the rollout waits at no closer to opening.
func (r Rollout) checkCounts(a Approval) error {
	given := r.approvalsOf(r.WaitsAt)
	var refusal error
	for _, approvers := range r.approversOf(r.WaitsAt) {
		before := missing(approvers, given)
		switch why := approvers.Excludes(a.Approver); {
		case before == 0:
		case why != "":
			refusal = Unqualified{fmt.Errorf("%s takes the approval of %s, and %s %s", r.WaitsAt.What, approvers, a.By, why)}
		case missing(approvers, append(slices.Clip(given), a)) < before:
			return nil
		default:
			refusal = r.refuseRepeat(a, given, before)
		}
	}
	return refusal
}

func (r Rollout) refuseRepeat(a Approval, given []Approval, missing int) error {
	earlier := given[slices.IndexFunc(given, func(earlier Approval) bool { return earlier.Person == a.Person })]
	if earlier.By == a.By {
		return Refuse("%s has approved %s already: %d more must", a.By, r.WaitsAt.What, missing)
	}
	return Refuse("%s has approved %s already, and %s counts as the same person: %d more must", earlier.By, r.WaitsAt.What, a.By, missing)
}

// checkSkipsSoaks refuses to skip soaks for someone who could not approve a wave that has yet to pass.
func (r Rollout) checkSkipsSoaks(a Approval) error {
	for _, wave := range r.Source.Spec.Rollout.Waves {
		judged := r.Plan != nil && slices.ContainsFunc(r.Plan.Waves[:len(r.Verdicts)], func(w Wave) bool { return w.Name == wave.Name })
		if why := wave.Approvers.Excludes(a.Approver); why != "" && !judged {
			return Unqualified{fmt.Errorf("only those who may approve wave %s may skip soaks up to its end, and %s %s", wave.Name, a.By, why)}
		}
	}
	return nil
}

// namedGroups returns those of some groups that any of the rollout's waves asks for.
func (r Rollout) namedGroups(groups []string) []string {
	var named []string
	for _, group := range groups {
		if slices.ContainsFunc(r.Source.Spec.Rollout.Waves, func(w source.Wave) bool { return slices.Contains(w.Approvers.Groups, group) }) {
			named = append(named, group)
		}
	}
	return named
}

// Carries returns the rollout, and the earlier ones whose changes it brings: those since the last revision
// that passed every wave, or the last deploy, which replaced all before it. Recent is the source's, newest first.
func (r Rollout) Carries(recent []Rollout, history History) []Rollout {
	carried := []Rollout{r}
	if !r.Traits().Gated {
		return carried
	}
	for _, earlier := range recent {
		last, version := carried[len(carried)-1], history.Version(earlier.Version)
		changedNothing := earlier.SameAs != 0 || (earlier.State == Succeeded && earlier.Version == 0)
		switch {
		case earlier.ID.Number >= r.ID.Number:
		case earlier.Kind == KindRemove, last.Kind == KindDeploy && last.Of == 0:
			return carried
		case !earlier.Traits().Gated, changedNothing:
		case version.Complete && version.HasRevision():
			return carried
		case earlier.State != Succeeded:
			carried = append(carried, earlier)
		}
	}
	return carried
}
