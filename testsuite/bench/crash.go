package main

import (
	"context"
	"fmt"
	"time"
)

// crash kills an agent that holds releases, and times from its next start until a change is deployed.
func crash(ctx context.Context, l *lab, r *report) error {
	var restarts series
	ours := &entry{contender: slipway{l}, bundles: l.bundles}
	ours.then = func(j job) error {
		j = j.changing(j.bundles[0])
		deploy, err := ours.prepare(ctx, j)
		if err != nil {
			return err
		}
		agent := j.members[0].agent
		agent.Kill()
		began := time.Now()
		if err := agent.Start(); err != nil {
			return fmt.Errorf("start the agent again: %w", err)
		}
		if err := deploy(ctx); err != nil {
			return err
		}
		restarts = append(restarts, sample{releases: 1, elapsed: time.Since(began)})
		return ours.check(ctx, j)
	}
	title := fmt.Sprintf("An agent with %d releases is killed", l.bundles)
	if err := l.race(ctx, r, title, minimal, l.members[:1], ours); err != nil {
		return err
	}
	r.atMost(title+": from its next start until a change is ready", restarts.median(sample.seconds), 5, " s")
	return nil
}
