package verdict

import (
	"slices"
	"strings"
)

// evidence is a difference, with all that was seen up to its step.
type evidence struct {
	Difference
	life    Life
	earlier []Difference
}

func (e evidence) now() Round { return e.life.Rounds[len(e.life.Rounds)-1] }

// before returns the round before this one, which is empty at the start.
func (e evidence) before() Round {
	if len(e.life.Rounds) < 2 {
		return Round{}
	}
	return e.life.Rounds[len(e.life.Rounds)-2]
}

func (e evidence) round(step Step) Round {
	for _, round := range e.life.Rounds {
		if round.Step == step {
			return round
		}
	}
	return Round{}
}

// manifest returns the object as Helm rendered it for this step, or nil.
func (e evidence) manifest() Fields { return e.now().Helm3.Manifest[e.Object] }

func (e evidence) edited() bool { return e.round(Edit).Step == Edit }

// keptBySlipway reports whether Slipway left the field as it was before the step.
func (e evidence) keptBySlipway() bool {
	before := e.before().Slipway.Objects[e.Object]
	return before != nil && before[e.Field] == e.Slipway
}

// sameInGit reports whether this step's manifest says of the field what the last one said.
func (e evidence) sameInGit() bool {
	return e.manifest()[e.Field] == e.before().Helm3.Manifest[e.Object][e.Field]
}

func (e evidence) onlyHelmFailed(saying string) bool {
	return e.Field == FieldOutcome && e.Helm3 == failed && strings.Contains(e.now().Helm3.Output, saying)
}

func (e evidence) deletedByHelmAlone() bool {
	return e.Field == FieldExists && e.Slipway != "" && e.before().Helm3.Objects[e.Object] != nil && e.manifest() == nil
}

// cameBack reports whether the difference is only that Helm has made an object anew which the rule had Slipway keep.
func (e evidence) cameBack(id string) bool {
	kept := slices.ContainsFunc(e.earlier, func(d Difference) bool { return d.Object == e.Object && d.Intended == id })
	anew := e.before().Helm3.Objects[e.Object] == nil
	_, set := e.manifest()[e.Field]
	return kept && anew && e.Field != FieldExists && e.keptBySlipway() && (!set || strings.HasPrefix(e.Helm3, randomPrefix))
}

// has reports whether there is a field at or under path.
func (f Fields) has(path string) bool {
	for field := range f {
		if under(field, path) {
			return true
		}
	}
	return false
}
