package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// review finds out whether a source needs a new version: whether its latest revision,
// or the present inputs, give any cluster other assignments than the newest version does.
type review struct {
	// Job's rollout is the one that asks. It has no number if nobody does.
	*Job
	fleet *Fleet
	// stored is the source as it was read.
	stored   store.Source
	underWay []rollout.Rollout
	// fetched is nil unless there is a new fetch.
	fetched *Fetched
	// unfetched is the job's history without the lifts that the fetch and the request bring.
	unfetched rollout.History
}

// Review starts a rollout if a change of the workspace's inputs alters a source's assignments, and returns it.
// It costs nothing if the source has been reviewed since the last change.
func (p *Planner) Review(ctx context.Context, f *Fleet, src store.Source) (started *rollout.Rollout, err error) {
	if started, err = p.followUpstream(ctx, src); started != nil || err != nil {
		return started, err
	}
	if src, err = p.expire(ctx, src, f.Now); err != nil {
		return nil, err
	}
	if src.Reviewed.Stamp >= f.changed.Stamp && src.Reviewed.PinChanges == src.History.PinChanges {
		return nil, nil
	}
	return p.reviewUnasked(ctx, f, src, nil)
}

// Polled takes what a poll has fetched. It starts a rollout only if that alters the source's assignments, and returns it.
func (p *Planner) Polled(ctx context.Context, src store.Source, fetched Fetched) (started *rollout.Rollout, err error) {
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return nil, err
	}
	return p.reviewUnasked(ctx, f, src, &fetched)
}

func (p *Planner) reviewUnasked(ctx context.Context, f *Fleet, src store.Source, fetched *Fetched) (*rollout.Rollout, error) {
	if src.Removed || src.Spec.Paused || len(src.History.Versions) == 0 {
		return nil, nil
	}
	v, err := p.review(ctx, f, src, rollout.Rollout{}, fetched)
	if err != nil {
		return nil, err
	}
	// Such a rollout takes the inputs as they are when its version is made.
	if slices.ContainsFunc(v.underWay, rollout.Rollout.AwaitsVersion) {
		return nil, nil
	}
	r, err := v.run(ctx)
	if err != nil || r.Version == 0 {
		return nil, err
	}
	return &r, nil
}

// MakeVersion gives a gated rollout its version, or ends it if it would change nothing. A retry has fetched nothing.
func (p *Planner) MakeVersion(ctx context.Context, r rollout.Rollout, fetched *Fetched) (rollout.Rollout, error) {
	src, err := p.Store.Source(ctx, r.ID.SourceID)
	if err != nil {
		return r, err
	}
	f, err := p.Fleet(ctx, r.ID.Workspace)
	if err != nil {
		return r, err
	}
	v, err := p.review(ctx, f, src, r, fetched)
	if err != nil {
		return r, err
	}
	return v.run(ctx)
}

func (p *Planner) review(ctx context.Context, f *Fleet, src store.Source, r rollout.Rollout, fetched *Fetched) (*review, error) {
	underWay, err := p.Store.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return nil, fmt.Errorf("read the rollouts of %s: %w", src.Name, err)
	}
	v := &review{Job: p.job(r, src, f.Workspace), fleet: f, stored: src, underWay: underWay, fetched: fetched}
	v.library.present = f.inputs()
	return v, nil
}

func (v *review) run(ctx context.Context) (r rollout.Rollout, err error) {
	found, err := v.decide(ctx)
	if err == nil {
		found.vouched = v.vouched(ctx)
		err = v.planner.Store.UpdateSource(ctx, v.Source.ID, func(tx *store.Tx) (err error) {
			r, err = v.commit(ctx, tx, found)
			return err
		})
	}
	if err != nil {
		return r, fmt.Errorf("review the source %s: %w", v.Source.Name, err)
	}
	return r, nil
}

// finding is what a review has decided.
type finding struct {
	// needed means that there is a new version. It has no revision if it changes only the inputs.
	needed   bool
	revision rollout.Revision
	// kind is that of the rollout to start, if nobody has asked for one.
	kind rollout.Kind
	// end and sameAs are for the rollout that asked, if there is no new version.
	end    rollout.End
	sameAs int
	// vouched are the versions that take the fetched revision for their own.
	vouched []int
}

func (v *review) decide(ctx context.Context) (finding, error) {
	before := v.stored.History
	lifted, err := v.take(ctx)
	if err != nil {
		return finding{}, err
	}
	latest := finding{needed: true, revision: v.history().Latest, kind: rollout.KindFollow}
	carried, busy := v.rolling()
	inputs := finding{needed: true, revision: carried, kind: rollout.KindInputs}
	switch {
	case before.Head().Revision == 0:
		return latest, nil
	case v.Rollout.Kind == rollout.KindRetry && !before.Version(v.Rollout.Of).HasRevision():
		return inputs, nil
	case v.Rollout.Insists == rollout.Always:
		return latest, nil
	}

	// The last review answers for the clusters whose inputs, revision and pins are as they were.
	stale := v.stale()
	unseen := stale
	if lifted || v.history().Latest.Content != before.Latest.Content {
		unseen = v.fleet.staying()
	}
	if changes, err := v.revisionChanges(ctx, unseen); err != nil || changes {
		return latest, err
	}
	inPlace, err := v.inPlace(ctx)
	if err != nil {
		return finding{}, err
	}
	if v.insists(busy, inPlace) {
		return latest, nil
	}
	if replaces, err := v.replacesOutrun(ctx); err != nil || replaces {
		return latest, err
	}
	if changes, err := v.inputsChange(ctx, stale, carried); err != nil || changes {
		return inputs, err
	}
	found := v.nothingNew(inPlace)
	pinned, err := v.pinnedBack(ctx)
	if pinned && found.end.State == rollout.Succeeded {
		found.end.Step += ", since pins keep this commit back"
	}
	return found, err
}

// PinnedBack reports whether a source's latest fetch has no version only because anchors hold all that it changes.
func (p *Planner) PinnedBack(ctx context.Context, src store.Source) (bool, error) {
	if !slices.ContainsFunc(src.History.Anchors, rollout.Anchor.InForce) {
		return false, nil
	}
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return false, err
	}
	v, err := p.review(ctx, f, src, rollout.Rollout{}, nil)
	if err != nil {
		return false, err
	}
	return v.pinnedBack(ctx)
}

func (v *review) pinnedBack(ctx context.Context) (bool, error) {
	history := *v.history()
	if !slices.ContainsFunc(history.Anchors, rollout.Anchor.InForce) || history.Version(history.Head().Revision).Revision.Content == history.Latest.Content {
		return false, nil
	}
	return v.revisionsDiffer(ctx, v.fleet.staying(), unanchored(history), unanchored(history))
}

// stale returns the clusters whose inputs or pins have changed since the last review.
func (v *review) stale() []store.Cluster {
	if v.stored.Reviewed.PinChanges != v.stored.History.PinChanges {
		return v.fleet.staying()
	}
	return v.fleet.changedSince(v.stored.Reviewed.Stamp)
}

// take puts the fetched revision into the job's history, and lifts the pins that it, the
// present inputs or the request end. It reports whether the request has lifted any.
func (v *review) take(ctx context.Context) (bool, error) {
	history := v.history()
	last, pinned := history.Latest, len(history.InForce())
	if v.fetched != nil {
		history.Latest = v.fetched.Revision
	}
	if v.unfetched = history.Clone(); pinned == 0 {
		return false, nil
	}
	present, next := withNext(*history, rollout.Revision{})
	for i := range history.Pins {
		if pin := &history.Pins[i]; pin.Reaches(next.Number) {
			if err := v.liftInputs(ctx, present, pin, v.stale(), []int{next.Number}); err != nil {
				return false, err
			}
		}
	}
	v.unfetched = history.Clone()
	changed, err := v.changedBundles(ctx, v.fleet, last, history.Latest)
	if err != nil {
		return false, err
	}
	history.LiftChanged(changed)
	switch v.Rollout.Kind { //nolint:exhaustive // No other kind speaks for a person.
	case rollout.KindRetry:
		history.LiftAsked(v.Rollout.ID.Number, v.olderPins(history.TakesBack(history.Version(v.Rollout.Of))))
	case rollout.KindDeploy, rollout.KindPromote:
		if v.Rollout.By == rollout.Automatic {
			break
		}
		// A deploy of a new commit may be a pipeline's. One of a commit that the hub has seen asks for all of it.
		history.LiftAsked(v.Rollout.ID.Number, v.olderPins(func(p rollout.Pin) bool {
			return history.Latest.Repeats(last) || history.Latest.Repeats(history.Version(p.Of).Revision)
		}))
	}
	return len(history.InForce()) < pinned, nil
}

// rolling returns the revision that a new version must carry on, because it takes over from
// the rollout that brings it. It also reports whether any version is being rolled out.
func (v *review) rolling() (carried rollout.Revision, busy bool) {
	for _, r := range v.underWay {
		if !r.Traits().Gated || r.Version == 0 {
			continue
		}
		busy = true
		if version := v.history().Version(r.Version); version.HasRevision() && v.displaces(r) {
			// A commit since then needed no version of its own, but may be the revert that lifted a pin.
			carried = v.history().Latest
		}
	}
	return carried, busy
}

// displaces reports whether a new version ends an older gated rollout.
func (v *review) displaces(older rollout.Rollout) bool {
	return !older.Begun || older.Version == 0 || v.Source.Spec.Rollout.OnNewRevision != source.Finish
}

// withNext returns a history with a version that has the present inputs, and that version.
func withNext(h rollout.History, revision rollout.Revision) (rollout.History, rollout.Version) {
	next := rollout.Version{Number: h.Next(), Revision: revision, Inputs: unsaved}
	h.Versions = append(slices.Clone(h.Versions), next)
	return h, next
}

// revisionChanges reports whether the latest revision gives any of the clusters other assignments than the newest version's.
func (v *review) revisionChanges(ctx context.Context, clusters []store.Cluster) (bool, error) {
	head := v.stored.History.Head()
	if v.history().Version(head.Revision).Revision.Content == v.history().Latest.Content && len(v.history().Pins) == 0 {
		return false, nil
	}
	return v.revisionsDiffer(ctx, clusters, v.unfetched, *v.history())
}

// revisionsDiffer compares the newest version's revision in one history with the latest revision in another.
func (v *review) revisionsDiffer(ctx context.Context, clusters []store.Cluster, before, after rollout.History) (bool, error) {
	head := v.stored.History.Head()
	old, inputsOnly := withNext(before, rollout.Revision{})
	fresh, whole := withNext(after, after.Latest)
	return exists(clusters, func(c store.Cluster) ([]string, error) {
		h, err := v.holding(ctx, c, rollout.Reported{})
		if err != nil {
			return nil, err
		}
		return v.differences(ctx, h, view{old, head.With(inputsOnly)}, view{fresh, head.With(whole)})
	})
}

// inputsChange reports whether the present inputs give any of the clusters other assignments
// than the newest version's, with the revision that it has or the one that is on its way.
func (v *review) inputsChange(ctx context.Context, clusters []store.Cluster, carried rollout.Revision) (bool, error) {
	if len(clusters) == 0 {
		return false, nil
	}
	reported, err := v.planner.Store.Reported(ctx, v.Source.ID)
	if err != nil {
		return false, err
	}
	head := v.history().Head()
	history, next := withNext(*v.history(), rollout.Revision{})
	coming := slices.ContainsFunc(v.underWay, func(r rollout.Rollout) bool { return r.Traits().Gated && r.Version == head.Revision })
	return exists(clusters, func(c store.Cluster) ([]string, error) {
		h, err := v.holding(ctx, c, reported[c.ID])
		if err != nil {
			return nil, err
		}
		revisions := []int{v.should(h).Revision}
		if coming || carried.Digest != "" {
			revisions = slices.Compact(append(revisions, head.Revision))
		}
		for _, revision := range revisions {
			at := rollout.Position{Revision: revision, Inputs: head.Inputs}
			if bundles, err := v.differences(ctx, h, view{history, at}, view{history, at.With(next)}); err != nil || len(bundles) > 0 {
				return bundles, err
			}
		}
		return nil, nil
	})
}

// inPlace reports whether every cluster that is online runs its record, and is ready. It is asked only for a rollout.
func (v *review) inPlace(ctx context.Context) (bool, error) {
	if v.fetched == nil || v.Rollout.ID.Number == 0 || problem.FirstError(v.fetched.Problems) != nil {
		return false, nil
	}
	astray, err := v.anyOnline(ctx, func(_ store.Cluster, standing rollout.Standing, said rollout.Reported) bool {
		lacking := standing.Generation != 0 && !standing.Empty && !said.Runs(standing)
		return lacking || said.Unrecorded(standing)
	})
	return !astray, err
}

// replacesOutrun reports whether a person's rollout must replace the same one under way, which fails on a cluster whose set is Lost.
func (v *review) replacesOutrun(ctx context.Context) (bool, error) {
	if !v.Rollout.Asked || !v.isUnderWay(v.history().Head().Revision) {
		return false, nil
	}
	return v.anyOnline(ctx, func(c store.Cluster, standing rollout.Standing, said rollout.Reported) bool {
		return v.stored.History.Lost(rollout.Record{Generation: standing.Generation}, said, c.Bound)
	})
}

// anyOnline reports whether the record and the report of any cluster that is online pass a test.
func (v *review) anyOnline(ctx context.Context, test func(store.Cluster, rollout.Standing, rollout.Reported) bool) (bool, error) {
	standings, err := v.planner.Store.Standings(ctx, v.Source.ID)
	if err != nil {
		return false, err
	}
	reported, err := v.planner.Store.Reported(ctx, v.Source.ID)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(v.fleet.staying(), func(c store.Cluster) bool {
		return v.planner.Online(c, v.Workspace.Now) && test(c, standings[c.ID], reported[c.ID])
	}), nil
}

// insists reports whether the rollout that asks goes on though it changes no assignment.
func (v *review) insists(busy, inPlace bool) bool {
	head := v.history().Head()
	finished := func(number int) bool {
		version := v.history().Version(number)
		return version.Complete || version.UndoneBy != 0
	}
	switch {
	case v.Rollout.Insists == rollout.IfChanged, v.isUnderWay(head.Revision):
		return false
	case v.Rollout.Insists == rollout.IfUnplanned:
		return len(v.history().Version(head.Revision).Waves) == 0
	case !finished(head.Revision):
		return true
	default:
		return !busy && (v.Rollout.Insists == rollout.IfIdle || !inPlace || !finished(head.Inputs))
	}
}

func (v *review) isUnderWay(number int) bool {
	return slices.ContainsFunc(v.underWay, func(r rollout.Rollout) bool { return r.ID.Number == number })
}

// nothingNew ends a rollout that has nothing to bring. It succeeds only if what it fetched is in place.
func (v *review) nothingNew(inPlace bool) finding {
	head := v.history().Bringer()
	id := v.Source.ID.Rollout(head.Number)
	switch {
	case head.UndoneBy != 0:
		step := fmt.Sprintf("this commit was undone by %s: push a change, or retry %s", v.Source.ID.Rollout(head.UndoneBy), id)
		return finding{end: rollout.End{State: rollout.Aborted, Step: step}}
	case head.Complete && inPlace && !v.isUnderWay(head.Number):
		step := "nothing to change"
		if v.Source.Spec.Managing() {
			step += " on clusters"
		}
		return finding{end: rollout.End{State: rollout.Succeeded, Step: step}}
	default:
		return finding{end: rollout.End{State: rollout.Superseded, Step: "it brings the same as " + id.String()}, sameAs: head.Number}
	}
}
