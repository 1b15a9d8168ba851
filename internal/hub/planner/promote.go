package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Promote adds the rollout that takes a version of a source's upstream through its own waves.
func Promote(ctx context.Context, tx *store.Tx, src store.Source, of rollout.Rollout, terms rollout.Terms) (rollout.Rollout, error) {
	switch {
	case src.Spec.From == nil || src.Spec.From.Source != of.ID.Name:
		return rollout.Rollout{}, rollout.Refuse("the source %s takes no versions from %s: give it `from: {source: %[2]s}`", src.Name, of.ID.Name)
	case src.Spec.Paused:
		return rollout.Rollout{}, RefusePaused(src.ID)
	}
	upstream, err := tx.Source(ctx, of.ID.SourceID)
	if err != nil {
		return rollout.Rollout{}, err
	}
	why, err := unproven(ctx, &tx.Queries, upstream, of)
	if err != nil {
		return rollout.Rollout{}, err
	}
	if why != "" {
		return rollout.Rollout{}, rollout.Refuse("%s cannot be promoted: %s", of.ID, why)
	}
	if src.Promoting.Source != of.ID.Name {
		src.NewestPromoted = 0
	}
	src.Promoting = rollout.Promotion{Source: of.ID.Name, Version: of.ID.Number}
	src.NewestPromoted = max(src.NewestPromoted, of.ID.Number)
	r := rollout.Rollout{Kind: rollout.KindPromote, By: terms.By, Terms: terms, Promotes: src.Promoting, Commit: of.Commit}
	if terms.By != rollout.Automatic {
		r.Insists, r.Asked = rollout.IfIdle, true
	}
	return request(ctx, tx, &src, r)
}

// unproven is History.Unproven, with what it needs read.
func unproven(ctx context.Context, q *store.Queries, upstream store.Source, r rollout.Rollout) (string, error) {
	underWay, err := q.RolloutsUnderWay(ctx, upstream.ID)
	if err != nil {
		return "", fmt.Errorf("read the rollouts of %s: %w", upstream.Name, err)
	}
	// Such a rollout is not in the history until it is planned.
	if i := slices.IndexFunc(underWay, func(u rollout.Rollout) bool { return u.Traits().Urgent && u.Plan == nil }); i >= 0 {
		return fmt.Sprintf("the %s %s is about to start", underWay[i].Kind, underWay[i].ID), nil
	}
	var tallies []rollout.Tally
	if r.Plan != nil {
		if tallies, err = q.Tallies(ctx, r); err != nil {
			return "", fmt.Errorf("count the clusters of %s: %w", r.ID, err)
		}
	}
	return upstream.History.Unproven(r, rollout.Total(tallies)[rollout.OutcomeReady]), nil
}

// NewestProven returns a source's newest rollout that may be promoted.
func (p *Planner) NewestProven(ctx context.Context, id rollout.SourceID) (found rollout.Rollout, ok bool, err error) {
	upstream, err := p.Store.Source(ctx, id)
	if err != nil {
		return found, false, err
	}
	return p.newestProven(ctx, upstream, 0, func(rollout.Rollout) bool { return true })
}

// newestProven is NewestProven among the rollouts after a number that are due.
func (p *Planner) newestProven(ctx context.Context, upstream store.Source, after int, due func(rollout.Rollout) bool) (found rollout.Rollout, ok bool, err error) {
	for _, v := range slices.Backward(upstream.History.Versions) {
		if v.Number <= after || v.Number < upstream.History.Floor {
			break
		}
		r, err := p.Store.Rollout(ctx, upstream.ID.Rollout(v.Number))
		if err != nil {
			return found, false, err
		}
		if r.State == rollout.Succeeded && due(r) {
			if why, err := unproven(ctx, &p.Store.Queries, upstream, r); err != nil || why == "" {
				return r, err == nil, err
			}
		}
	}
	return found, false, nil
}

// followUpstream stops a promotion whose version has been taken back, and starts the one that is due by itself.
func (p *Planner) followUpstream(ctx context.Context, src store.Source) (*rollout.Rollout, error) {
	from := src.Spec.From
	if from == nil || src.Removed {
		return nil, nil
	}
	id := rollout.SourceID{Workspace: src.ID.Workspace, Name: from.Source}
	upstream, err := p.Store.Source(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := p.stopTakenBack(ctx, src, upstream); err != nil || !from.Auto || src.Spec.Paused {
		return nil, err
	}
	after := src.NewestPromoted
	if src.Promoting.Source != from.Source {
		after = 0
	}
	of, due, err := p.newestProven(ctx, upstream, after, func(r rollout.Rollout) bool {
		return time.Since(r.Ended) >= from.Soak.Std() && !upstream.History.Replaced(r.Version)
	})
	if err != nil || !due {
		return nil, err
	}
	if healthy, err := p.healthyOn(ctx, upstream, of.Version); err != nil || !healthy {
		return nil, err
	}
	var started *rollout.Rollout
	err = p.Store.Update(ctx, func(tx *store.Tx) error {
		now, err := tx.Source(ctx, src.ID)
		if started = nil; err != nil || now.LastRollout != src.LastRollout || !alike(now.Spec, src.Spec) {
			return err // Another worker or a person was first.
		}
		r, err := Promote(ctx, tx, now, of, rollout.Terms{By: rollout.Automatic})
		started = &r
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("promote %s: %w", of.ID, err)
	}
	return started, nil
}

// healthyOn reports whether a cluster that is online runs a version's revision, and none that runs it is unready.
func (p *Planner) healthyOn(ctx context.Context, src store.Source, version int) (bool, error) {
	clusters, err := p.Store.Presences(ctx, src.ID.Workspace)
	if err != nil {
		return false, err
	}
	standings, err := p.Store.Standings(ctx, src.ID)
	if err != nil {
		return false, err
	}
	reported, err := p.Store.Reported(ctx, src.ID)
	if err != nil {
		return false, err
	}
	revision, seen := src.History.HeadAt(version).Revision, false
	for _, c := range clusters {
		s, said := standings[c.ID], reported[c.ID]
		if s.At.Revision != revision || s.Empty || !said.Holds(s) {
			continue
		}
		if !said.Ready {
			return false, nil
		}
		seen = seen || p.Online(c, time.Now())
	}
	return seen, nil
}

// stopTakenBack aborts the rollouts that bring a version which its upstream has since undone or rolled back.
func (p *Planner) stopTakenBack(ctx context.Context, src, upstream store.Source) error {
	underWay, err := p.Store.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return err
	}
	for _, r := range underWay {
		why := takenBack(src, upstream, r)
		if why == "" {
			continue
		}
		err := p.Store.Update(ctx, func(tx *store.Tx) error {
			_, err := End(ctx, tx, r.ID, rollout.End{State: rollout.Aborted, Step: why})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// takenBack says why a rollout must not go on with what it brings from an upstream, or nothing if it may.
func takenBack(src, upstream store.Source, r rollout.Rollout) string {
	promoted := src.History.Promoting(r.Version)
	if !r.Traits().Gated || promoted.Source != upstream.Name {
		return ""
	}
	if why := upstream.History.TakenBack(promoted.Version); why != "" {
		return fmt.Sprintf("%s is no longer proven: %s", promoted, why)
	}
	return ""
}

// refuseTakenBack keeps a retry, a sync, new settings and an unpin from bringing what a promotion no longer could.
func (d *Draft) refuseTakenBack(ctx context.Context) error {
	j := d.job
	if j.Source.Spec.From == nil {
		return nil
	}
	upstream, err := j.planner.Store.Source(ctx, rollout.SourceID{Workspace: j.Source.ID.Workspace, Name: j.Source.Spec.From.Source})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if why := takenBack(j.Source, upstream, j.Rollout); why != "" {
		d.Problems = append(d.Problems, problem.Problem{Severity: problem.Error, Field: "from", Message: why, Fix: "promote another version"})
	}
	return nil
}

// promotedRevision returns the revision that a source with an upstream is to run, with its subject.
// That is the last one that was asked for, so new settings alone promote nothing.
func (p *Planner) promotedRevision(ctx context.Context, src store.Source) (revision rollout.Revision, subject string, err error) {
	latest, wanted := src.History.Latest, src.Promoting
	if wanted == latest.Promoted || wanted.Version == 0 {
		if latest.Digest == "" {
			err = problem.Problem{Severity: problem.Error, Field: "from", Message: "nothing has been promoted to this source yet", Fix: "run `slipway promote`"}
		}
		return latest, "", err
	}
	id := rollout.SourceID{Workspace: src.ID.Workspace, Name: wanted.Source}
	upstream, err := p.Store.Source(ctx, id)
	if err != nil {
		return revision, "", err
	}
	revision = upstream.History.Version(upstream.History.HeadAt(wanted.Version).Revision).Revision
	why := upstream.History.TakenBack(wanted.Version)
	if upstream.History.Version(wanted.Version).Number == 0 {
		why = "the hub no longer keeps it"
	}
	if why != "" {
		return revision, "", problem.Problem{Severity: problem.Error, Field: "from", Message: fmt.Sprintf("%s cannot be promoted: %s", wanted, why), Fix: "promote another version"}
	}
	of, err := p.Store.Rollout(ctx, id.Rollout(wanted.Version))
	revision.Promoted = wanted
	return revision, of.Subject, err
}
