package verdict

import (
	"maps"
	"slices"
	"strings"
)

// Difference is one thing on which the three tools do not all agree. An empty value means absent.
type Difference struct {
	Step                  Step
	Object                Key
	Field                 string
	Slipway, Helm3, Helm4 string
	// Intended is the ID of the intended difference that this is a case of. It is empty for a fault.
	Intended string
}

// The fields of differences that are in no object.
const (
	FieldOutcome = "outcome"
	FieldExists  = "exists"
)

// Verdict is the result of a comparison.
type Verdict struct {
	// Differences holds each one once, at the step where it arose.
	Differences []Difference
	// Parted is the step at which Slipway and Helm 3 had different outcomes, if any. Nothing later can be compared.
	Parted Step
	// Helm4Referees means that Helm 3 cannot render the chart, so Helm 4 has taken its place.
	Helm4Referees bool
	// Objects, Hooks and Random count what was compared: Helm 3's objects, its hook runs, and its random values.
	Objects, Hooks, Random int
}

// Unexplained returns the differences that are not intended.
func (v Verdict) Unexplained() []Difference {
	return slices.DeleteFunc(slices.Clone(v.Differences), func(d Difference) bool { return d.Intended != "" })
}

// Judge compares the rounds of a life.
func Judge(life Life) Verdict {
	var (
		verdict  Verdict
		labeller = newLabeller()
		names    = newRenamer()
		seen     = Life{Ignored: life.Ignored}
		objects  = map[Key]bool{}
		standing map[Difference]bool
		control  = true
	)
	for _, round := range life.Rounds {
		if round.Step == Install && round.onlyHelm4Renders() {
			verdict.Helm4Referees, control = true, false
			verdict.Differences = append(verdict.Differences, Difference{
				Step: Install, Object: Release, Field: FieldOutcome, Slipway: succeeded, Helm3: failed, Helm4: succeeded, Intended: asHelm4,
			})
		}
		if verdict.Helm4Referees {
			round.Helm3 = round.Helm4
		}

		var found []Difference
		if outcome, differs := compareOutcomes(round, control); differs {
			found = append(found, outcome)
		}
		control = control && round.Helm4.Failed == round.Helm3.Failed
		round = labeller.label(names.label(withoutClock(round, life.Started)), control)
		seen.Rounds = append(seen.Rounds, round)
		if !control {
			round.Helm4 = round.Helm3
		}
		if round.Slipway.Failed == round.Helm3.Failed {
			found = slices.Concat(found, compareHooks(round), compareObjects(round))
		} else {
			verdict.Parted = round.Step
		}

		before := standing
		standing = map[Difference]bool{}
		var fresh []Difference
		for _, d := range found {
			lasting := d.Object != Release && !d.Object.AsRun
			standing[d] = lasting
			if !before[d] {
				d.Step = round.Step
				fresh = append(fresh, d)
			}
		}
		verdict.Differences = explain(seen, verdict.Differences, fresh)

		for key := range round.Helm3.Objects {
			if key.AsRun {
				verdict.Hooks++
			} else if key != Release {
				objects[key] = true
			}
		}
		if verdict.Parted != "" {
			break
		}
	}
	verdict.Objects, verdict.Random = len(objects), len(labeller.helm3)
	return verdict
}

// Helm stores no revision of a chart that it cannot render.
func (r Round) onlyHelm4Renders() bool {
	return r.Helm3.Failed && r.Helm3.Objects[Release] == nil && !r.Helm4.Failed && !r.Slipway.Failed
}

func (d Difference) differs() bool { return d.Slipway != d.Helm3 || d.Helm3 != d.Helm4 }

// across returns what each tool has in one place.
func across(round Round, object Key, field string, value func(State) string) Difference {
	return Difference{Object: object, Field: field, Slipway: value(round.Slipway), Helm3: value(round.Helm3), Helm4: value(round.Helm4)}
}

const (
	failed    = "failed"
	succeeded = "succeeded"
)

func compareOutcomes(round Round, control bool) (d Difference, differs bool) {
	if !control {
		round.Helm4 = round.Helm3
	}
	d = across(round, Release, FieldOutcome, func(s State) string {
		if s.Failed {
			return failed
		}
		return succeeded
	})
	return d, d.differs()
}

func compareHooks(round Round) []Difference {
	order := across(round, Release, fieldHooks, func(s State) string { return hookOrder(s, round.Slipway, round.Helm3, round.Helm4) })
	found := []Difference{order}
	for _, write := range round.Helm3.Writes {
		if !write.Object.isCRD() || !write.Created {
			continue
		}
		d := across(round, write.Object, fieldHooksBefore, func(s State) string { return hooksBefore(s, write.Object) })
		if d.Slipway != "" {
			found = append(found, d)
		}
	}
	return slices.DeleteFunc(found, func(d Difference) bool { return !d.differs() })
}

func compareObjects(round Round) []Difference {
	var found []Difference
	for _, key := range sortedKeys(round.Slipway.Objects, round.Helm3.Objects, round.Helm4.Objects) {
		exists := across(round, key, FieldExists, func(s State) string {
			if s.Objects[key] == nil {
				return ""
			}
			return "yes"
		})
		if exists.differs() {
			found = append(found, exists)
		}
		slipway, helm3, helm4 := round.Slipway.Objects[key], round.Helm3.Objects[key], round.Helm4.Objects[key]
		if slipway == nil || helm3 == nil {
			continue
		}
		if helm4 == nil {
			helm4 = helm3
		}
		all := maps.Clone(slipway)
		maps.Copy(all, helm3)
		maps.Copy(all, helm4)
		for _, field := range slices.Sorted(maps.Keys(all)) {
			d := Difference{Object: key, Field: field, Slipway: slipway[field], Helm3: helm3[field], Helm4: helm4[field]}
			if isOrder(field) {
				d = compareOrders(d)
			}
			if d.differs() {
				found = append(found, d)
			}
		}
	}
	return found
}

// compareOrders narrows a difference in order to the items that Slipway and Helm 3 both have.
func compareOrders(d Difference) Difference {
	slipway, helm3, helm4 := d.Slipway, d.Helm3, d.Helm4
	d.Slipway, d.Helm3 = sharedOrder(slipway, helm3), sharedOrder(helm3, slipway)
	d.Helm4 = d.Helm3
	if sharedOrder(helm4, helm3) != sharedOrder(helm3, helm4) {
		d.Helm4 = sharedOrder(helm4, helm3)
	}
	return d
}

// explain appends the newest round's differences to the earlier ones, each with the rule that covers it.
func explain(life Life, earlier, fresh []Difference) []Difference {
	all := earlier
	for _, d := range fresh {
		for _, rule := range Intended {
			if rule.covers != nil && rule.covers(evidence{Difference: d, life: life, earlier: earlier}) {
				d.Intended = rule.ID
				break
			}
		}
		all = append(all, d)
	}
	for i, d := range all {
		if d.Intended == "" && countsRollouts(d.Field) {
			all[i].Intended = reasonForRollout(d.Object, all)
		}
	}
	return all
}

// countsRollouts reports whether a field is a controller's count of a workload's pod templates.
func countsRollouts(field string) bool {
	return strings.HasSuffix(field, "deployment.kubernetes.io/revision") || strings.HasSuffix(field, "daemonset.template.generation")
}

// reasonForRollout returns the intended difference that gave a workload another pod template than Helm's, if one did.
func reasonForRollout(workload Key, all []Difference) string {
	for _, d := range all {
		if d.Object == workload && under(d.Field, "spec.template") && d.Slipway != d.Helm3 {
			return d.Intended
		}
	}
	return ""
}
