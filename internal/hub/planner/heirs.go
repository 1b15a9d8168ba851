package planner

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// heirFetch bounds the fetch of another source, in which a plan looks for heirs.
	heirFetch = time.Minute
	// heirRollouts bounds the search for that source's last fetch.
	heirRollouts = 10
)

// dropped is a release that a plan removes.
type dropped struct {
	entry    rollout.Entry
	clusters []store.Cluster
}

// findHeirs notes, in the job's source, the bundles of other sources that look like the plan's dropped releases moved.
// One commit can move a folder between two sources, and nothing says which of them is rolled out first.
func (d *Draft) findHeirs(ctx context.Context, f *Fleet) error {
	j := d.job
	whole := j.Rollout.Traits().Gated && !j.Rollout.Traits().OnlyChanged && j.version().HasRevision()
	j.Source.Heirs = slices.DeleteFunc(slices.Clone(j.Source.Heirs), func(h rollout.Heir) bool { return whole || d.dropped[h.Of] != nil })
	// Going back must not wait for any remote. What it removes is given back to whoever had it.
	if len(d.dropped) == 0 || j.Rollout.Kind == rollout.KindUndo || j.Rollout.Kind.Anchors() {
		return nil
	}
	sources, err := j.planner.Store.Sources(ctx, j.Workspace.Name)
	if err != nil {
		return fmt.Errorf("read the other sources: %w", err)
	}
	for _, other := range sources {
		if other.Removed || other.ID == j.Source.ID {
			continue
		}
		coming, unread, err := j.coming(ctx, other)
		if err != nil {
			return err
		}
		if unread {
			d.doubtHeirs(other, "cannot be read")
		}
		if coming.Digest == "" {
			continue
		}
		heirs, err := d.heirsIn(ctx, f, other, coming)
		if err != nil {
			return fmt.Errorf("look for moved bundles in the source %s: %w", other.Name, err)
		}
		j.Source.Heirs = append(j.Source.Heirs, heirs...)
		fault, err := d.faultOf(ctx, f, other, coming, heirs)
		if err != nil {
			return fmt.Errorf("read the targets of the source %s: %w", other.Name, err)
		}
		if fault != "" && !unread {
			d.doubtHeirs(other, fault)
		}
	}
	for _, h := range j.Source.Heirs {
		if moved := d.dropped[h.Of]; moved != nil && h.Bundle != "" {
			d.warn(problem.Problem{
				Severity: problem.Warning, Bundle: moved.entry.Bundle,
				Message: fmt.Sprintf("it has moved to the source %s, and stays on each cluster until that source has brought %s there", h.Source, h.Bundle),
			})
		}
	}
	return nil
}

// doubtHeirs has a person approve a commit's removals, since any of them may be a move to a source that is at fault.
// They are approved and not held, so that one team's broken source cannot keep another's releases running.
func (d *Draft) doubtHeirs(other store.Source, fault string) {
	if !d.job.history().BringsRevision(d.job.Rollout.Version) {
		return
	}
	for release := range d.dropped {
		d.job.Source.Heirs = append(d.job.Source.Heirs, rollout.Heir{Of: release, Source: other.Name})
	}
	d.guard.Doubt(other.Name, fault)
}

// faultOf says what is wrong, if anything, with a source that releases seem to be moving to. Heirs are those that it has on their way.
func (d *Draft) faultOf(ctx context.Context, f *Fleet, other store.Source, coming rollout.Revision, heirs []rollout.Heir) (string, error) {
	rev, err := d.job.library.revision(ctx, coming.Digest)
	if err != nil {
		return "", err
	}
	slipped := sync.OnceValue(func() bool { return rev.Misses(f.targets()) })
	var faults []string
	for release, moved := range d.dropped {
		like := func(bundle, dir string) bool {
			heir := slices.ContainsFunc(heirs, func(h rollout.Heir) bool { return h.Of == release && h.Bundle == bundle })
			// Many folders of one repository may be named alike, so a name alone counts only beside a sign of a slip.
			sameFolder := dir == moved.entry.Dir || (path.Base(dir) == path.Base(moved.entry.Dir) && slipped())
			return heir || bundle == moved.entry.Bundle || (d.job.sharesRepo(other) && sameFolder)
		}
		if !rev.Has(like) {
			continue
		}
		without := slices.DeleteFunc(slices.Clone(moved.clusters), func(c store.Cluster) bool { return rev.Brings(like, f.Target(c)) })
		switch {
		case len(without) == len(moved.clusters) && !slipped():
			// It is another environment.
		case len(without) > 0:
			faults = append(faults, "does not reach the cluster "+without[0].Name)
		case moved.entry.HeldBy != 0:
			faults = append(faults, fmt.Sprintf("would deploy what %s holds back", d.job.Source.ID.Rollout(moved.entry.HeldBy)))
		}
	}
	if len(faults) == 0 {
		return "", nil
	}
	return slices.Min(faults), nil
}

// coming returns the newest revision of another source, or zero if it has none. Unread
// means that the source cannot be fetched, and is one that a bundle may be moving to.
func (j *Job) coming(ctx context.Context, other store.Source) (revision rollout.Revision, unread bool, err error) {
	recent, err := j.planner.Store.LatestRollouts(ctx, other.ID, heirRollouts)
	if err != nil {
		return revision, false, fmt.Errorf("read the rollouts of %s: %w", other.Name, err)
	}
	var last rollout.Rollout
	if i := slices.IndexFunc(recent, func(r rollout.Rollout) bool { return r.Traits().Fetches }); i >= 0 {
		last = recent[i]
	}
	latest := other.History.Latest
	// A source that is promoted to has nothing until its upstream has, and that is no failure.
	likely := j.sharesRepo(other) || (latest.Digest == "" && other.Spec.From == nil)
	failed := last.State == rollout.Failed && last.Version == 0
	outdated := failed || latest.Commit != j.history().Latest.Commit
	if !last.AwaitsVersion() && (!likely || !outdated) {
		return latest, false, nil
	}
	bounded, cancel := context.WithTimeout(ctx, heirFetch)
	defer cancel()
	got, err := j.planner.Fetch(bounded, other, other.Source)
	if err != nil {
		return latest, likely, ctx.Err()
	}
	return got.Revision, false, nil
}

func (j *Job) sharesRepo(other store.Source) bool {
	return other.Spec.Repo != "" && other.Spec.Repo == j.Source.Spec.Repo
}

func (d *Draft) heirsIn(ctx context.Context, f *Fleet, other store.Source, coming rollout.Revision) ([]rollout.Heir, error) {
	standings, err := d.job.planner.Store.Standings(ctx, other.ID)
	if err != nil {
		return nil, err
	}
	reported, err := d.job.planner.Store.Reported(ctx, other.ID)
	if err != nil {
		return nil, err
	}
	library, resources := d.job.library.within(ctx), f.copies()
	var heirs []rollout.Heir
	for release, moved := range d.dropped {
		for _, c := range moved.clusters {
			standing := standings[c.ID]
			if other.History.Version(standing.At.Revision).Revision.Content == coming.Content && reported[c.ID].Holds(standing) {
				continue // Nothing of that source is still on its way here.
			}
			bundles, err := library.Assign(coming.Digest, f.Target(c), resources)
			if err != nil {
				return nil, err
			}
			for _, wanted := range bundles {
				heir := rollout.Heir{Of: release, Source: other.Name, Bundle: wanted.Bundle, Revision: coming}
				if !wanted.Succeeds(moved.entry, d.job.sharesRepo(other)) || slices.Contains(heirs, heir) {
					continue
				}
				there, err := d.job.arrived(ctx, c, heir.Source, heir.Bundle)
				if err != nil {
					return nil, err
				}
				if !there {
					heirs = append(heirs, heir)
				}
			}
		}
	}
	return heirs, nil
}

// arrived reports whether a cluster's agent has the assignment of a source's bundle.
func (j *Job) arrived(ctx context.Context, c store.Cluster, source, bundle string) (bool, error) {
	report, err := j.planner.Store.Report(ctx, c.ID, source)
	return slices.ContainsFunc(report.Body.Releases, func(s wire.ReleaseStatus) bool { return s.Bundle == bundle && s.Digest != "" }), err
}

// awaitedHeir returns the source whose bundle must come to a cluster before a release may be removed there, if any must.
func (j *Job) awaitedHeir(ctx context.Context, c store.Cluster, release assignment.Release) (string, error) {
	for _, heir := range j.Source.Heirs {
		if heir.Of != release || c.Leaving {
			continue
		}
		awaited, err := j.awaits(ctx, c, heir)
		if err != nil {
			return "", fmt.Errorf("see whether the source %s has reached the cluster %s: %w", heir.Source, c.Name, err)
		}
		if awaited {
			return heir.Source, nil
		}
	}
	return "", nil
}

func (j *Job) awaits(ctx context.Context, c store.Cluster, heir rollout.Heir) (bool, error) {
	id := rollout.SourceID{Workspace: j.Workspace.Name, Name: heir.Source}
	if heir.Bundle == "" {
		// The source may have been mended. This is read first, so that a fetch which ends meanwhile is not missed.
		underWay, err := j.planner.Store.RolloutsUnderWay(ctx, id)
		if err != nil || slices.ContainsFunc(underWay, unfetched) {
			return err == nil, err
		}
	} else if there, err := j.arrived(ctx, c, heir.Source, heir.Bundle); err != nil || there {
		return false, err
	}
	other, err := j.planner.Store.Source(ctx, id)
	if err != nil || other.Removed {
		return false, err
	}
	coming := heir.Revision
	if latest := other.History.Latest; latest.Fetched > coming.Fetched {
		coming = latest
	}
	if coming.Digest == "" {
		return false, nil
	}
	bundles, err := j.library.within(ctx).Assign(coming.Digest, j.Workspace.Target(c), nil)
	if err != nil {
		return false, err
	}
	if heir.Bundle != "" {
		return slices.ContainsFunc(bundles, func(w rollout.Wanted) bool { return w.Bundle == heir.Bundle }), nil
	}
	own, err := j.planner.Store.Assigned(ctx, c.ID, j.Source.ID)
	if err != nil {
		return false, err
	}
	for _, wanted := range bundles {
		if !wanted.Succeeds(own.Record.Entry(heir.Of), j.sharesRepo(other)) {
			continue
		}
		if there, err := j.arrived(ctx, c, heir.Source, wanted.Bundle); err != nil || !there {
			return err == nil, err
		}
	}
	return false, nil
}

// withoutAwaited returns the releases whose removal from a cluster waits for no heir.
func (j *Job) withoutAwaited(ctx context.Context, c store.Cluster, releases []assignment.Release) ([]assignment.Release, error) {
	var free []assignment.Release
	for _, release := range releases {
		heir, err := j.awaitedHeir(ctx, c, release)
		if err != nil {
			return nil, err
		}
		if heir == "" {
			free = append(free, release)
		}
	}
	return free, nil
}
