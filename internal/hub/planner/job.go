package planner

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// Job is a rollout with what planning it reads.
type Job struct {
	Rollout rollout.Rollout
	// Source is the source as it is now. A plan that would change its history has that changed here first.
	Source    store.Source
	Workspace Workspace

	planner  *Planner
	library  *library
	rules    policy.Rules
	verdicts *verdicts
	// passedOver remembers, for excused, the clusters that the latest rollout passed over, with its version.
	passedOver map[string]int
	// bringing has the versions of the gated rollouts that are under way.
	bringing []int
}

// Job prepares to work on a rollout's clusters.
func (p *Planner) Job(ctx context.Context, r rollout.Rollout) (*Job, error) {
	src, err := p.Store.Source(ctx, r.ID.SourceID)
	if err != nil {
		return nil, err
	}
	w, err := p.Workspace(ctx, r.ID.Workspace)
	if err != nil {
		return nil, err
	}
	j := p.job(r, src, w)
	return j, j.findBringing(ctx)
}

// findBringing reads what inPlace needs, if the job will.
func (j *Job) findBringing(ctx context.Context) error {
	if traits := j.Rollout.Traits(); traits.Gated || traits.Background {
		return nil
	}
	underWay, err := j.planner.Store.RolloutsUnderWay(ctx, j.Source.ID)
	if err != nil {
		return fmt.Errorf("read the rollouts of %s: %w", j.Source.Name, err)
	}
	for _, r := range underWay {
		if r.Traits().Gated {
			j.bringing = append(j.bringing, r.Version)
		}
	}
	return nil
}

func (p *Planner) job(r rollout.Rollout, src store.Source, w Workspace) *Job {
	src.History = src.History.Clone()
	return &Job{
		Rollout: r, Source: src, Workspace: w, planner: p, library: &library{planner: p, workspace: w.Name},
		rules: w.Policies.For(src.ID.Name), verdicts: &verdicts{},
	}
}

// catchUpJob prepares to find out what a catch-up would do.
func (p *Planner) catchUpJob(src store.Source, w Workspace) *Job {
	return p.job(rollout.Rollout{Kind: rollout.KindCatchUp}, src, w)
}

func (j *Job) history() *rollout.History { return &j.Source.History }

// version returns the one that the rollout brings, repeats or takes back.
func (j *Job) version() rollout.Version { return j.history().Version(j.Rollout.Version) }

// Holding is a cluster with what it has of the job's source.
type Holding struct {
	Cluster  store.Cluster
	From     rollout.Assigned
	Reported rollout.Reported

	// seen is the cluster as package rollout takes it.
	seen rollout.Cluster
}

// holding reads a cluster's record.
func (j *Job) holding(ctx context.Context, c store.Cluster, reported rollout.Reported) (Holding, error) {
	from, err := j.planner.Store.Assigned(ctx, c.ID, j.Source.ID)
	if err != nil {
		return Holding{}, fmt.Errorf("read the record of the cluster %s: %w", c.Name, err)
	}
	return j.Workspace.holding(c, from, reported), nil
}

// holdingNow reads a cluster's report too. That comes first, so that no report is newer than its record.
func (j *Job) holdingNow(ctx context.Context, c store.Cluster) (Holding, error) {
	report, err := j.planner.Store.Report(ctx, c.ID, j.Source.Name)
	if err != nil {
		return Holding{}, fmt.Errorf("read the report of the cluster %s: %w", c.Name, err)
	}
	return j.holding(ctx, c, report.Summary)
}

func (w Workspace) holding(c store.Cluster, from rollout.Assigned, reported rollout.Reported) Holding {
	seen := rollout.Cluster{ID: c.ID, Cluster: w.Target(c), Joined: from.Record.Joined}
	if from.Standing.At == (rollout.Position{}) {
		seen.Joined = w.inputsOf(c)
	}
	return Holding{Cluster: c, From: from, Reported: reported, seen: seen}
}

// should returns where a cluster belongs.
func (j *Job) should(h Holding) rollout.Position {
	return j.history().Should(h.seen.Cluster, h.From.Standing, h.Reported)
}

// want returns what a cluster should run at a position.
func (j *Job) want(ctx context.Context, h Holding, at rollout.Position) (rollout.Want, error) {
	return j.history().Want(j.library.within(ctx), h.seen, at)
}

// view is a history and a position in it: one answer to what a cluster should run.
type view struct {
	history rollout.History
	at      rollout.Position
}

// differences names the bundles in which two views of a cluster differ.
func (j *Job) differences(ctx context.Context, h Holding, a, b view) ([]string, error) {
	first, err := a.history.Want(j.library.within(ctx), h.seen, a.at)
	if err != nil {
		return nil, err
	}
	second, err := b.history.Want(j.library.within(ctx), h.seen, b.at)
	if err != nil {
		return nil, err
	}
	return rollout.Differences(first.Bundles, second.Bundles), nil
}

// changedBundles names the bundles that two revisions give any cluster differently, under the present inputs.
func (j *Job) changedBundles(ctx context.Context, f *Fleet, a, b rollout.Revision) ([]string, error) {
	if a.Content == b.Content {
		return nil, nil
	}
	library, resources := j.library.within(ctx), f.copies()
	return gather(f.staying(), func(c store.Cluster) ([]string, error) {
		first, err := library.Assign(a.Digest, f.Target(c), resources)
		if err != nil {
			return nil, err
		}
		second, err := library.Assign(b.Digest, f.Target(c), resources)
		return rollout.Differences(first, second), err
	})
}
