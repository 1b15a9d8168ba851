package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
)

const (
	// mostShown bounds the differences that a report lists for one step, unless it is verbose.
	mostShown = 15
	// widest bounds a value in a report.
	widest = 300
)

// result is how the comparison of one input ended.
type result struct {
	name     string
	versions [2]string
	life     verdict.Life
	verdict  verdict.Verdict
	took     time.Duration
	// err says why the comparison could not be finished.
	err error
}

func (r result) passed() bool { return r.err == nil && len(r.verdict.Unexplained()) == 0 }

func (r result) headline() string {
	switch unexplained := len(r.verdict.Unexplained()); {
	case r.err != nil:
		return "NOT COMPARED"
	case unexplained > 0:
		return fmt.Sprintf("%d UNEXPLAINED", unexplained)
	case r.verdict.Parted != "":
		return "agrees up to the " + string(r.verdict.Parted)
	default:
		return "agrees"
	}
}

// intended returns the IDs of the intended differences that were met.
func (r result) intended() []string {
	met := map[string]bool{}
	for _, d := range r.verdict.Differences {
		met[d.Intended] = true
	}
	delete(met, "")
	return slices.Sorted(maps.Keys(met))
}

// details tells of each step, with its unexplained differences, or with all if verbose.
func (r result) details(verbose bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s to %s: %s (%s)\n", r.name, r.versions[0], r.versions[1], r.headline(), r.took.Round(time.Second))
	listed := r.verdict.Unexplained()
	if verbose {
		listed = r.verdict.Differences
	}
	for _, round := range r.life.Rounds {
		fmt.Fprintf(&out, "  %-15s Slipway %s, Helm 3 %s, Helm 4 %s\n", round.Step, ending(round.Slipway), ending(round.Helm3), ending(round.Helm4))
		writeFailures(&out, round, verbose)

		// The differences are in the order of the rounds.
		count := slices.IndexFunc(listed, func(d verdict.Difference) bool { return d.Step != round.Step })
		if count < 0 {
			count = len(listed)
		}
		for i, d := range listed[:count] {
			if i == mostShown && !verbose {
				fmt.Fprintf(&out, "    and %d more\n", count-i)
				break
			}
			writeDifference(&out, d)
		}
		listed = listed[count:]
	}
	if r.err != nil {
		fmt.Fprintf(&out, "  %s\n", indent(r.err.Error()))
	}
	return out.String()
}

func ending(state verdict.State) string {
	if state.Failed {
		return "failed"
	}
	return "ok"
}

// writeFailures quotes the tools that failed, unless that is the plan and all did.
func writeFailures(out *strings.Builder, round verdict.Round, verbose bool) {
	states := []verdict.State{round.Slipway, round.Helm3, round.Helm4}
	if round.Step == verdict.FailedUpgrade && round.Slipway.Failed && round.Helm3.Failed && round.Helm4.Failed && !verbose {
		return
	}
	for i, tool := range []string{"Slipway", "Helm 3", "Helm 4"} {
		if states[i].Failed {
			fmt.Fprintf(out, "    %s said: %s\n", tool, indent(withoutProgress(states[i].Output)))
		}
	}
}

// withoutProgress cuts what Slipway's CLI prints before it names a failure.
func withoutProgress(output string) string {
	return output[max(0, strings.LastIndex(output, "✗ ")):]
}

func writeDifference(out *strings.Builder, d verdict.Difference) {
	fmt.Fprintf(out, "    [%s] %s: %s\n", cmp.Or(d.Intended, "UNEXPLAINED"), d.Object, d.Field)
	// Of long values, show the part where Slipway's and Helm 3's begin to differ.
	from := 0
	if max(len(d.Slipway), len(d.Helm3)) > widest && d.Slipway != d.Helm3 {
		for from < min(len(d.Slipway), len(d.Helm3)) && d.Slipway[from] == d.Helm3[from] {
			from++
		}
		from = max(0, from-widest/3)
	}
	fmt.Fprintf(out, "        Slipway  %s\n        Helm 3   %s\n", excerpt(d.Slipway, from), excerpt(d.Helm3, from))
	if d.Helm4 != d.Helm3 {
		fmt.Fprintf(out, "        Helm 4   %s\n", excerpt(d.Helm4, from))
	}
}

func excerpt(value string, from int) string {
	if from > 0 && from < len(value) {
		value = "..." + value[from:]
	}
	if len(value) > widest {
		value = value[:widest] + "..."
	}
	return cmp.Or(strings.ToValidUTF8(value, ""), "(none)")
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n        ") }

// summary is a table with a line for each input.
func summary(results []result) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHART\tFROM\tTO\tOBJECTS\tHOOKS\tRANDOM\tRESULT\tINTENDED DIFFERENCES")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%s\t%s\n", r.name, r.versions[0], r.versions[1],
			r.verdict.Objects, r.verdict.Hooks, r.verdict.Random, r.headline(), strings.Join(r.intended(), " "))
	}
	_ = table.Flush() // It writes to memory.
	return out.String()
}
