package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// publicCharts installs each chart of a folder alone, by each contender, in a cluster that holds nothing else.
func publicCharts(ctx context.Context, l *lab, r *report) error {
	// Here awaitRest takes the place of the fixed pause.
	defer func(usual time.Duration) { l.afterwards = usual }(l.afterwards)
	l.afterwards = 0

	var rows []row
	// The totals have one sample for each run, whose releases are all the charts.
	totals := map[string]series{}
	for _, chart := range l.public {
		p, err := l.renderPublic(ctx, chart)
		if err != nil {
			return fmt.Errorf("render %s: %w", chart.Name, err)
		}
		contenders := []contender{publicSlipway{p}, publicFloor{p}, publicHelm{p}}
		installs := make([]series, len(contenders))
		var turns []func() error
		for i, c := range contenders {
			turns = append(turns, func() error {
				s, err := l.installAlone(ctx, c)
				installs[i] = append(installs[i], s)
				return err
			})
		}
		if err := l.interleave(chart.Name, turns...); err != nil {
			return fmt.Errorf("%s: %w", chart.Name, err)
		}
		for i, c := range contenders {
			rows = append(rows, row{chart.Name, c.name(), installs[i]})
			totals[c.name()] = totals[c.name()].plus(installs[i])
		}
	}
	for _, name := range []string{slipwayName, floorName, helmName} {
		rows = append(rows, row{"all", name, totals[name]})
	}
	title := fmt.Sprintf("%d charts, one at a time", len(l.public))
	r.printRows(title, rows)

	ours := totals[slipwayName]
	r.atLeast(title+": speed against helm install, which does not wait for readiness", totals[helmName].times(ours), 1.5, "×")
	r.atMost(title+": time against creating the same objects", ours.times(totals[floorName]), 1.3, "×")
	r.atMost(title+": the agent's highest peak", slices.Max(ours.values(func(s sample) float64 { return s.used[agentProcess].peak })), 200, " MiB")
	return nil
}

// installAlone measures one install, and leaves the cluster as it was.
func (l *lab) installAlone(ctx context.Context, c contender) (sample, error) {
	if err := l.awaitRest(ctx); err != nil {
		return sample{}, err
	}
	j := l.newJob(chart{}, l.members[:1], 1)
	s, err := l.measure(ctx, c, j, "install")
	if err != nil {
		return s, err
	}
	if err := c.remove(ctx, j); err != nil {
		return s, fmt.Errorf("removal by %s: %w", c.name(), err)
	}
	return s, nil
}

// awaitRest waits for the machine's servers to finish what the last contender left them.
// An API server goes on publishing CRDs for seconds after they have come or gone.
func (l *lab) awaitRest(ctx context.Context) error {
	const window, restful, attempts = 200 * time.Millisecond, 0.03, 100
	for range attempts {
		if err := l.meter.begin(l.daemons()); err != nil {
			return err
		}
		if err := pause(ctx, window); err != nil {
			return err
		}
		used, err := l.meter.end()
		if err != nil || cpuOfAll(agentProcess, hubProcess, serverProcess, etcdProcess)(sample{used: used}) <= restful {
			return err
		}
	}
	return nil // Every contender then pays for the noise.
}
