package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// listedRepeats is how many further places of one warning are named.
const listedRepeats = 3

// trialPrefix starts the message of a problem that one cluster or customization showed.
var trialPrefix = regexp.MustCompile(`^(?:on|with) ((?:cluster|customization) [^:]+): `)

// groupRepeats keeps the first of the warnings that differ only in their place, and has it name the others' places.
func groupRepeats(problems []problem.Problem) []problem.Problem {
	var shown []problem.Problem
	firstAt := map[[3]string]int{}
	repeats := map[int][]string{}
	for _, p := range problems {
		if p.Severity != problem.Warning {
			shown = append(shown, p)
			continue
		}
		key := [3]string{listIndex.ReplaceAllString(p.Field, "[]"), trialPrefix.ReplaceAllString(p.Message, ""), p.Fix}
		if at, seen := firstAt[key]; seen {
			repeats[at] = append(repeats[at], placeOf(p))
			continue
		}
		firstAt[key] = len(shown)
		shown = append(shown, p)
	}
	for at, places := range repeats {
		listed := strings.Join(places[:min(len(places), listedRepeats)], ", ")
		if more := len(places) - listedRepeats; more > 0 {
			listed += fmt.Sprintf(" and %d more, which -o json lists", more)
		}
		shown[at].Message += " (also at " + listed + ")"
	}
	return shown
}

func placeOf(p problem.Problem) string {
	place := cmp.Or(p.File, p.Bundle)
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if trial := trialPrefix.FindStringSubmatch(p.Message); trial != nil {
		place += " for " + trial[1]
	}
	return place
}
