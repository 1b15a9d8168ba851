package health

import "strings"

// byConditions returns the verdict of the worst condition.
func byConditions(s status) Verdict { return s.worstCondition(s.meaningOf) }

// byFirmConditions asks only the conditions that count against an object whatever else speaks for it.
func byFirmConditions(s status) Verdict { return s.worstCondition(s.firmMeaningOf) }

func (s status) worstCondition(meaningOf func(condition) State) Verdict {
	var worst Verdict
	for _, list := range s.lists {
		for _, c := range list.current {
			if state := meaningOf(c); state > worst.State {
				if list.part != "" {
					state = Progressing // One part that has failed may be replaced.
				}
				worst = verdict(state, ByConditions, "%s", join(list.part, c.String()))
			}
		}
	}
	return worst
}

// meaningOf returns what one condition says of its object.
func (s status) meaningOf(c condition) State {
	state := s.firmMeaningOf(c)
	if state == Healthy && !s.saysReady() && holdsUnlessReady(c) {
		return Progressing
	}
	return state
}

// firmMeaningOf is Failed only if the controller says that it has given up: most retry, and a failure would end a wait at once.
func (s status) firmMeaningOf(c condition) State {
	switch {
	case endings.has(c.name) && c.is("True"):
		return Failed
	case c.reason == "Error", s.holdsAlways(c):
		return Progressing
	}
	return Healthy
}

// holdsAlways reports whether a condition counts against its object even beside Ready=True.
func (s status) holdsAlways(c condition) bool {
	ofRancher := strings.HasSuffix(s.object.GroupVersionKind().Group, "cattle.io")
	switch {
	case summaries.has(c.name), milestones.has(c.name), rancherSteps.has(c.name) && ofRancher:
		return !c.is("True")
	case !c.is("True"):
		return c.is("Unknown") && (rancherSteps.has(c.name) || c.name == "Reconciling")
	case c.name == "Degraded", c.name == "Reconciling":
		return true
	}
	// A fault from before the object became ready is history.
	ready, _ := s.find("Ready")
	overtaken := ready.is("True") && !c.changed.IsZero() && ready.changed.After(c.changed)
	return phraseOf(c.name).faulty() && !overtaken
}

// holdsUnlessReady reads a condition of an unknown type by its words.
func holdsUnlessReady(c condition) bool {
	name, reason := phraseOf(c.name), phraseOf(c.reason)
	switch {
	case name.faulty():
		return c.status == "" // Some controllers list a fault only while it lasts.
	case rancherSteps.has(c.name) && !c.is("True"):
		return false
	case reason.has(faultWords) && reason.faulty(), c.severity == "Error" && c.is("False"):
		return true
	case name.endsIn(goalWords), name.has(negations) && name.has(faultWords), strings.HasSuffix(c.name, "UpToDate"):
		return !c.is("True") && c.severity != "Info" && !optsOut(reason)
	case name.endsIn(changeWords), strings.HasSuffix(c.name, "InProgress"):
		// A Deployment, and what imitates one, stays Progressing once it is done.
		return c.is("True") && !reason.reaches(goalWords) && !reason.reaches(doneWords)
	}
	return false
}

var optOuts = newVocabulary(`disabled skipped unmanaged unused`)

// optsOut reports whether a reason says that a goal was never asked for. NotConfigured may as well be a fault.
func optsOut(reason phrase) bool {
	return reason.has(optOuts) || reason.has(negations) && reason.endsIn(needWords) && !reason.endsIn(goalWords)
}

// saysReady reports whether the controller has summed the object up as ready, which outranks hints to the contrary.
func (s status) saysReady() bool {
	if ready, found := s.find("Ready"); found {
		return ready.is("True")
	}
	return s.isTrue("Done") || readyPhases.has(text(s.fields["phase"])) || readyPhases.has(text(s.fields["state"]))
}

var readyPhases = newVocabulary(`healthy ready`)
