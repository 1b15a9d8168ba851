package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// measure is one row of a table.
type measure struct {
	name string
	// format prints a value with its unit.
	format string
	// target, unless it is zero, is the most that the median may be.
	target float64
}

const (
	seconds   = "%.2f s"
	mebibytes = "%.0f MiB"
	mebibyte  = 1 << 20
)

// table collects each measure's value in every run.
type table struct {
	order   []measure
	samples map[measure][]float64
}

func newTable() *table { return &table{samples: map[measure][]float64{}} }

func (t *table) add(m measure, value float64) {
	if t.samples[m] == nil {
		t.order = append(t.order, m)
	}
	t.samples[m] = append(t.samples[m], value)
	progress("  %s: "+m.format, m.name, value)
}

func (t *table) median(m measure) float64 {
	sorted := slices.Sorted(slices.Values(t.samples[m]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (t *table) print(title string) error {
	fmt.Printf("\n%s\n\n", title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "MEASURE\tMEDIAN\tRANGE\tTARGET\t")
	for _, m := range t.order {
		show := func(value float64) string { return fmt.Sprintf(m.format, value) }
		var target, verdict string
		if m.target != 0 {
			if target, verdict = "at most "+show(m.target), "met"; t.median(m) > m.target {
				verdict = "MISSED"
			}
		}
		all := t.samples[m]
		fmt.Fprintf(w, "%s\t%s\t%s to %s\t%s\t%s\n", m.name, show(t.median(m)), show(slices.Min(all)), show(slices.Max(all)), target, verdict)
	}
	return w.Flush()
}

func (t *table) last(m measure) float64 { return t.samples[m][len(t.samples[m])-1] }
