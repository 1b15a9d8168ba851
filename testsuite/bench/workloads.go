package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// workloads are in the order that they run in: the last leaves its CRDs behind.
var workloads = []struct {
	name string
	run  func(context.Context, *lab, *report) error
}{
	{"fleet", fleet},
	{"crowded", crowded},
	{"graph", graph},
	{"crash", crash},
	{publicName, publicCharts},
	{"realistic", realisticCharts},
}

// publicName is the workload that needs a folder of charts.
const publicName = "public"

// idleAfter is how long an agent has had nothing to do when it counts as idle.
const idleAfter = 8 * time.Second

// changeClusters is the size of fleet for which one change has a target in seconds.
const changeClusters = 10

// entry is one contender's part in a workload, and what was measured of it.
type entry struct {
	contender

	bundles                   int
	install, upgrade, removal series
	// then, if set, runs while the upgraded releases are in place.
	then func(job) error
}

// turn installs the bundles, upgrades them all, and removes them.
func (e *entry) turn(ctx context.Context, l *lab, c chart, members []*member) error {
	j := l.newJob(c, members, e.bundles)
	install, err := l.measure(ctx, e, j, "install")
	if err != nil {
		return err
	}
	j = j.changing(j.bundles...)
	upgrade, err := l.measure(ctx, e, j, "upgrade")
	if err != nil {
		return err
	}
	e.install, e.upgrade = append(e.install, install), append(e.upgrade, upgrade)
	if e.then != nil {
		if err := e.then(j); err != nil {
			return err
		}
	}
	removal, err := l.clear(ctx, e, j)
	e.removal = append(e.removal, removal)
	return err
}

// step picks what was measured of the install, or of the upgrade.
type step struct {
	name string
	of   func(*entry) series
}

var steps = []step{
	{"install", func(e *entry) series { return e.install }},
	{"upgrade", func(e *entry) series { return e.upgrade }},
}

// race runs the entries that have bundles, and prints what they took.
func (l *lab) race(ctx context.Context, r *report, title string, c chart, members []*member, entries ...*entry) error {
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.bundles == 0 })
	var turns []func() error
	for _, e := range entries {
		turns = append(turns, func() error { return e.turn(ctx, l, c, members) })
	}
	if err := l.interleave(title, turns...); err != nil {
		return err
	}
	var rows []row
	for _, s := range steps {
		for _, e := range entries {
			rows = append(rows, row{s.name, e.name(), s.of(e)})
		}
	}
	for _, e := range entries {
		// The others only empty their namespace.
		if e.name() == slipwayName {
			rows = append(rows, row{"removal", e.name(), e.removal})
		}
	}
	r.printRows(title, rows)
	return nil
}

// fleet is one-ConfigMap charts on every cluster. With them in place, it weighs the agents, and changes one.
func fleet(ctx context.Context, l *lab, r *report) error {
	empty, err := l.weighAgents(ctx)
	if err != nil {
		return err
	}
	var change series
	var holding []memory
	ours := &entry{contender: slipway{l}, bundles: l.bundles}
	ours.then = func(j job) error {
		size, err := l.weighAgents(ctx)
		if err != nil {
			return err
		}
		s, err := l.measure(ctx, ours, j.changing(j.bundles[0]), "one change")
		s.strays = strays(s.requests, j.bundles[0])
		change, holding = append(change, s), append(holding, size)
		return err
	}
	least, cli := &entry{contender: newFloor(), bundles: l.bundles}, &entry{contender: helm{l}, bundles: l.helmBundles}
	size := fmt.Sprintf("%d × %d", l.clusters, l.bundles)
	if err := l.race(ctx, r, size+" one-ConfigMap charts", minimal, l.members, ours, least, cli); err != nil {
		return err
	}
	r.printRows("One bundle changes", []row{{"change", slipwayName, change}})

	for _, s := range steps {
		r.atMost(size+", "+s.name+": time against the floor", s.of(ours).times(s.of(least)), 2, "×")
		if cli.bundles > 0 {
			r.atLeast(size+", "+s.name+": speed against the helm CLI", s.of(cli).times(s.of(ours)), 10, "×")
		}
	}
	r.atMost(size+", removal: time against the install", ours.removal.times(ours.install), 1, "×")
	r.atMost(size+": API requests per install", ours.install.median(sample.requestsEach), 6, "")
	// Had a check failed, the benchmark would have ended there.
	r.atLeast(fmt.Sprintf("%s: runs in a row where all %d held their own values, and removal left nothing", size, l.clusters*l.bundles),
		float64(len(ours.upgrade)), 3, "")
	if l.clusters <= changeClusters {
		r.atMost("One bundle changes: from the command, fetch included, to ready", change.median(sample.seconds), 1, " s")
	}
	r.atMost("One bundle changes: requests for other releases, in the worst run",
		slices.Max(change.values(func(s sample) float64 { return float64(s.strays) })), 0, "")

	slices.SortFunc(holding, compareMemory)
	r.idle("with no releases", empty)
	r.idle(fmt.Sprintf("with %d releases", l.bundles), holding[len(holding)/2])
	if _, err := l.meter.end(); err != nil {
		return err
	}
	r.atMost("Agent memory: the highest peak of any, since its start", l.meter.agentPeak, 80, " MiB")
	return nil
}

// weighAgents lets the agents rest, and returns the largest.
func (l *lab) weighAgents(ctx context.Context) (memory, error) {
	if err := pause(ctx, idleAfter); err != nil {
		return memory{}, err
	}
	sizes := make([]memory, len(l.members))
	for i, m := range l.members {
		var err error
		if sizes[i], err = memoryOf(m.agent.Process().PID()); err != nil {
			return memory{}, err
		}
	}
	return slices.MaxFunc(sizes, compareMemory), nil
}

func compareMemory(a, b memory) int { return cmp.Compare(a.resident, b.resident) }

// crowded compares many releases on one cluster with few.
func crowded(ctx context.Context, l *lab, r *report) error {
	few, many := &entry{contender: slipway{l}, bundles: l.bundles}, &entry{contender: slipway{l}, bundles: l.crowded}
	title := fmt.Sprintf("%d releases on one cluster", l.crowded)
	if err := l.race(ctx, r, title, minimal, l.members[:1], few, many, &entry{contender: newFloor(), bundles: l.crowded}); err != nil {
		return err
	}
	for _, s := range steps {
		r.atMost(fmt.Sprintf("%s, %s: time per release against that at %d", title, s.name, l.bundles), s.of(many).times(s.of(few)), 1.5, "×")
	}
	return nil
}

// realisticCharts is charts of ten objects, with subcharts, on one cluster that has many CRDs.
func realisticCharts(ctx context.Context, l *lab, r *report) error {
	if err := defineKinds(ctx, l.members[0], l.crds); err != nil {
		return err
	}
	ours, cli := &entry{contender: slipway{l}, bundles: l.bundles}, &entry{contender: helm{l}, bundles: l.helmBundles}
	title := fmt.Sprintf("%d realistic charts beside %d CRDs", l.bundles, l.crds)
	if err := l.race(ctx, r, title, realistic, l.members[:1], ours, cli); err != nil || cli.bundles == 0 {
		return err
	}
	for _, s := range steps {
		r.atLeast(title+", "+s.name+": speed against the helm CLI", s.of(cli).times(s.of(ours)), 5, "×")
	}
	return nil
}
