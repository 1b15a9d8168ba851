package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// offer is a cluster's change to a new version.
type offer struct {
	*Change
	// news means that the version gives the cluster something that it does not have, or that its wave has not passed.
	news bool
}

// planVersion drafts a gated rollout, and gives its version the waves. Visit, if set, sees each member's change.
func (j *Job) planVersion(ctx context.Context, f *Fleet, visit func(*Change) error) (*Draft, error) {
	reported, err := j.planner.Store.Reported(ctx, j.Source.ID)
	if err != nil {
		return nil, err
	}
	var (
		d           = j.draft()
		onlyChanged = j.Rollout.Traits().OnlyChanged
		members     []target.Cluster
		news        = map[string]bool{}
		held        = map[int][]string{}
		trials      []rollout.Trial
	)
	for o, err := range each(f.staying(), func(c store.Cluster) (offer, error) { return j.offer(ctx, c, reported[c.ID]) }) {
		if err != nil {
			return nil, err
		}
		if o.Change == nil {
			continue
		}
		noteHeld(held, o.want)
		if len(j.history().Anchors) > 0 {
			trials = append(trials, o.Trial(o.seen.Cluster))
		}
		if !o.Concerns() || (onlyChanged && !o.news) {
			continue
		}
		if err := d.add(ctx, o.Change, noneFree); err != nil {
			return nil, err
		}
		members, news[o.Cluster.Name] = append(members, o.seen.Cluster), o.news
		if visit == nil {
			continue
		}
		if err := visit(o.Change); err != nil {
			return nil, err
		}
	}

	strategies, err := j.strategies(ctx)
	if err != nil {
		return nil, err
	}
	plan, problems := rollout.Arrange(j.Rollout.Source.Spec.Rollout, strategies, members, onlyChanged)
	slips, err := j.slips(ctx)
	if err != nil {
		return nil, err
	}
	plan.Slips, d.Slips = len(slips), slips
	clearances := plan.Clearances(j.Rollout.Source.Spec.Rollout.Waves)
	j.proveWaves(plan.Waves, clearances, news)
	d.Problems = append(d.Problems, problems...)
	j.history().Change(j.Rollout.Version, func(v *rollout.Version) {
		v.Waves, v.Untried = clearances, rollout.Untried(trials)
	})
	plan.Untested = j.version().Untested(trials)
	d.arrange(plan)
	if j.version().HasRevision() {
		d.Problems = append(d.Problems, j.settlePins(held)...)
	}
	return d, nil
}

// offer works out a cluster's change. It has none if there is no revision for the version's inputs to go with.
func (j *Job) offer(ctx context.Context, c store.Cluster, reported rollout.Reported) (offer, error) {
	h, err := j.holding(ctx, c, reported)
	if err != nil {
		return offer{}, err
	}
	should := j.should(h)
	to := should.With(j.version())
	if to.Revision == 0 {
		return offer{}, nil
	}
	change, err := j.change(ctx, h, to)
	if err != nil {
		return offer{}, err
	}
	news, err := change.isNews(ctx, should)
	if err == nil && !reported.Ready {
		err = change.countHeldUp(ctx)
	}
	return offer{change, news}, err
}

func (c *Change) isNews(ctx context.Context, should rollout.Position) (bool, error) {
	j, history, standing := c.job, c.job.history(), c.From.Standing
	current := history.Current(standing, should) || should.Revision == 0
	if (current && c.Alters()) || c.Reported.Generation > standing.Generation {
		return true, nil
	}
	passed := history.Cleared(c.seen.Cluster)
	if !j.version().HasRevision() && passed.Inputs != 0 {
		// Later waves run the revision that this one passed, which may read inputs that the cluster's own does not.
		if news, err := c.newsAt(ctx, passed); err != nil || news {
			return news, err
		}
		// The revision is not this rollout's to judge, but the inputs that came with it are.
		passed.Revision = should.Revision
	}
	for _, at := range slices.Compact([]rollout.Position{should, passed}) {
		before, err := j.want(ctx, c.Holding, at)
		if err != nil || len(rollout.Differences(before.Bundles, c.want.Bundles)) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// newsAt reports whether the version's inputs would change anything for the cluster at a position other than its own.
func (c *Change) newsAt(ctx context.Context, at rollout.Position) (bool, error) {
	j := c.job
	if at.Revision == 0 || at.Revision == j.should(c.Holding).Revision {
		return false, nil
	}
	bundles, err := j.differences(ctx, c.Holding, view{*j.history(), at}, view{*j.history(), at.With(j.version())})
	return len(bundles) > 0, err
}

// countHeldUp keeps a release that is recorded, but waits for Fleet, an approval or a
// dependency, from passing as unchanged: a rehearsal must show what it would do.
func (c *Change) countHeldUp(ctx context.Context) error {
	if !slices.ContainsFunc(c.Steps, func(step rollout.Step) bool { return step.Action == rollout.Unchanged }) {
		return nil
	}
	report, err := c.job.planner.Store.Report(ctx, c.Cluster.ID, c.job.Source.Name)
	for _, status := range report.Body.Releases {
		heldUp := status.Reason.Held() || status.Reason == wire.ReasonFleetRunning || status.Reason == wire.ReasonDependency
		i := slices.IndexFunc(c.Steps, func(step rollout.Step) bool {
			return step.Release == status.Release && step.Action == rollout.Unchanged
		})
		switch {
		case !heldUp || i < 0:
		case status.Revision == 0:
			c.Steps[i].Action = rollout.Install
		default:
			c.Steps[i].Action = rollout.Upgrade
		}
	}
	return err
}

// strategies returns those of the newest revision.
func (j *Job) strategies(ctx context.Context) ([]rollout.Strategy, error) {
	number := j.history().Head().Revision
	if j.version().HasRevision() {
		number = j.Rollout.Version
	}
	rev, err := j.library.revision(ctx, j.history().Version(number).Revision.Digest)
	if err != nil {
		return nil, err
	}
	var strategies []rollout.Strategy
	for _, s := range rev.Strategies() {
		strategies = append(strategies, rollout.Strategy(s))
	}
	return strategies, nil
}

// slips returns the warnings that some input is ignored, and that are new in the version's revision. Such a
// warning is how a misspelt key or name shows. Old ones are let through, so that what works on Fleet deploys.
func (j *Job) slips(ctx context.Context) ([]problem.Problem, error) {
	accepted, known := j.history().Accepted(j.Rollout.Version)
	if !known || !j.version().HasRevision() {
		return nil, nil
	}
	before, err := j.library.revision(ctx, accepted.Revision.Digest)
	if err != nil {
		return nil, err
	}
	now, err := j.library.revision(ctx, j.version().Revision.Digest)
	if err != nil {
		return nil, err
	}
	old := map[string]bool{}
	for _, p := range before.Problems() {
		old[p.Identity()] = true
	}
	return slices.DeleteFunc(now.Problems(), func(p problem.Problem) bool { return !p.Ignored || old[p.Identity()] }), nil
}

// proveWaves spares a wave its gate if the version is news neither to its clusters nor to any that may join it.
func (j *Job) proveWaves(waves []rollout.Wave, clearances []rollout.Clearance, news map[string]bool) {
	v := j.version()
	if j.Rollout.Insists == rollout.Always && v.HasRevision() {
		return
	}
	for i, wave := range waves {
		touched := slices.ContainsFunc(wave.Clusters, func(name string) bool { return news[name] })
		if !touched && (!v.HasRevision() || j.history().Proven(clearances[i], v.Revision.Content)) {
			waves[i].Prove()
		}
	}
}

// noteHeld adds a cluster's held bundles to those of each undo.
func noteHeld(held map[int][]string, want rollout.Want) {
	for bundle, undos := range want.Held {
		for _, undo := range undos {
			if !slices.Contains(held[undo], bundle) {
				held[undo] = append(held[undo], bundle)
			}
		}
	}
}

// settlePins ends the pins that hold nothing any more, and warns of the others.
func (j *Job) settlePins(held map[int][]string) []problem.Problem {
	if j.history().Head().Inputs == j.Rollout.Version {
		j.history().LiftWhole(func(p rollout.Pin) bool { return len(held[p.Undo]) == 0 })
	}
	var warnings []problem.Problem
	for _, p := range j.history().Pins {
		for _, bundle := range slices.Sorted(slices.Values(held[p.Undo])) {
			warnings = append(warnings, problem.Problem{
				Severity: problem.Warning, Bundle: bundle,
				Message: fmt.Sprintf("it stays as the undo %s left it", j.Source.ID.Rollout(p.Undo)),
				Fix:     fmt.Sprintf("change the bundle, or run `slipway rollout retry %s`", j.Source.ID.Rollout(p.Of)),
			})
		}
	}
	for _, a := range j.history().Anchors {
		for _, bundle := range slices.Sorted(slices.Values(held[a.Rollout])) {
			warnings = append(warnings, problem.Problem{
				Severity: problem.Warning, Bundle: bundle,
				Message: fmt.Sprintf("it stays as it is where %s has pinned it", j.Source.ID.Rollout(a.Rollout)),
				Fix:     fmt.Sprintf("run `slipway unpin %s --bundle %s`", j.Source.Name, bundle),
			})
		}
	}
	return warnings[:min(len(warnings), listedWarnings)]
}
