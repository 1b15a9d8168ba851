package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// delivery names the record that a change has made, with the terms on which its upgrades may delete objects.
func (c *Change) delivery(record rollout.Record) wire.Delivery {
	j := c.job
	d := wire.Delivery{
		Source: j.Source.Name, Generation: record.Generation, Set: record.Set,
		Limits: rollout.DeletionLimits(j.Source.Spec.Rollout.Removals), Undone: record.Held(),
	}
	for _, entry := range record.Entries {
		if entry.HeldBy != 0 && !slices.Contains(c.want.Anchored, entry.Bundle) && c.unprovenBundle(entry) {
			d.Unproven = append(d.Unproven, entry.Bundle)
		}
	}
	if !j.Rollout.Traits().Background {
		return d
	}
	for _, number := range slices.Compact([]int{c.to.Revision, c.to.Inputs}) {
		for _, deletions := range j.history().Version(number).ApprovedFor(c.seen.Cluster) {
			d.Approved = append(d.Approved, string(deletions))
		}
	}
	return d
}

// unprovenBundle reports whether all that undos keep from a bundle had yet to pass the cluster's gate.
func (c *Change) unprovenBundle(entry rollout.Entry) bool {
	history := c.job.history()
	passed := history.Cleared(c.seen.Cluster).Inputs
	return !slices.ContainsFunc(history.Pins, func(p rollout.Pin) bool {
		holds := p.Undo == entry.HeldBy || slices.Contains(c.want.Held[entry.Bundle], p.Undo)
		return holds && p.Of <= passed
	})
}

// endIdleCatchUps ends a catch-up that asks about upgrades which no cluster holds any more, as when
// their values were mended. The next sweep plans whatever else it had to do.
func (p *Planner) endIdleCatchUps(ctx context.Context, underWay []rollout.Rollout) (ended bool, err error) {
	for _, r := range underWay {
		if !r.Traits().Background || !r.WaitsAt.ForDeletions() {
			continue
		}
		held, err := p.holdsAny(ctx, r)
		if err != nil {
			return false, fmt.Errorf("see whether %s has anything left to ask about: %w", r.ID, err)
		}
		if held {
			continue
		}
		err = p.Store.UpdateSource(ctx, r.ID.SourceID, func(tx *store.Tx) error {
			now, err := tx.Rollout(ctx, r.ID)
			if ended = err == nil && now.WaitsAt == r.WaitsAt; ended {
				_, err = End(ctx, tx, r.ID, rollout.End{State: rollout.Superseded, Step: "no upgrade waits for this approval any more"})
			}
			return err
		})
		return ended, err
	}
	return false, nil
}

// holdsAny reports whether a cluster that a rollout is at work on still holds a release of the set that it was given.
func (p *Planner) holdsAny(ctx context.Context, r rollout.Rollout) (bool, error) {
	members, err := p.Store.Members(ctx, r.ID)
	if err != nil {
		return false, err
	}
	for _, m := range members {
		if m.Outcome != rollout.OutcomeRunning {
			continue
		}
		report, err := p.Store.Report(ctx, m.ClusterID, r.ID.Name)
		if err != nil {
			return false, err
		}
		held := slices.ContainsFunc(report.Body.Releases, func(s wire.ReleaseStatus) bool { return s.Reason.Held() })
		if held && report.Summary.Generation == m.Generation {
			return true, nil
		}
	}
	return false, nil
}
