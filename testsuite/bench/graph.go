package main

import (
	"context"
	"fmt"
	"slices"
)

const (
	// fanOut is how many bundles take their values from one.
	fanOut = 9
	// changesEach is how many single changes a run takes the mean of. /proc counts too coarsely for one.
	changesEach = 5
)

// links returns the bundle whose ConfigMap a bundle takes values from, and the one that it depends on.
// Suppliers form a tree, and those who share one wait for each other in a row. The first bundle has neither.
func (j job) links(bundle string) (supplier, dependency string) {
	i, _ := slices.BinarySearch(j.bundles, bundle)
	if !j.chart.linked || i == 0 {
		return "", ""
	}
	supplier = j.bundles[(i-1)/fanOut]
	if (i-1)%fanOut == 0 {
		return supplier, supplier
	}
	return supplier, j.bundles[i-1]
}

// graph compares many bundles that have valuesFrom and dependsOn with a tenth as many, on one cluster.
func graph(ctx context.Context, l *lab, r *report) error {
	sizes := []int{max(l.linked/10, 1), l.linked}
	entries, changes := make([]*entry, len(sizes)), make([]series, len(sizes))
	for i, size := range sizes {
		entries[i] = &entry{contender: slipway{l}, bundles: size}
		entries[i].then = func(j job) error {
			s, err := l.changeLast(ctx, j)
			changes[i] = append(changes[i], s)
			return err
		}
	}
	title := fmt.Sprintf("%d bundles with valuesFrom and dependsOn", l.linked)
	if err := l.race(ctx, r, title, linked, l.members[:1], entries...); err != nil {
		return err
	}
	r.printRows("One of them changes", []row{
		{fmt.Sprint("among ", sizes[0]), slipwayName, changes[0]}, {fmt.Sprint("among ", sizes[1]), slipwayName, changes[1]},
	})

	against := fmt.Sprintf(" against that of %d", sizes[0])
	ours := cpuOfAll(agentProcess, hubProcess, commandProcess)
	for _, s := range steps {
		r.atMost(title+", "+s.name+": Slipway's CPU"+against, s.of(entries[1]).ratio(s.of(entries[0]), ours), 12, "×")
	}
	r.atMost(title+", one change: the agent's CPU"+against, changes[1].ratio(changes[0], cpuOfAll(agentProcess)), 1, "×")
	r.atMost(title+", one change: Slipway's CPU"+against, changes[1].ratio(changes[0], ours), 1, "×")
	return nil
}

// changeLast changes the bundle that no other waits for, several times, and returns the sum.
func (l *lab) changeLast(ctx context.Context, j job) (sum sample, err error) {
	for range changesEach {
		j = j.changing(j.bundles[len(j.bundles)-1])
		s, err := l.measure(ctx, slipway{l}, j, "one change")
		if err != nil {
			return sum, err
		}
		sum = sum.plus(s)
	}
	return sum, nil
}
