package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/slipway-cd/slipway/activities"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const (
	planTarget = 10
	// growthTarget is how much more a cluster may cost in a plan ten times the size. Linear is 1, quadratic 10.
	growthTarget = 1.5
	// recordGroup is as many clusters as a batch records at once.
	recordGroup = 100
)

// planCase is a kind of plan. Only the source of an upgrade has records.
type planCase struct {
	name, source string
	values       api.NewCluster
	upgrade      bool
}

var planCases = []planCase{
	{name: "Install, the same values", source: "same", values: newCluster(0)},
	{name: "Install, own values", source: "own", values: templates},
	{name: "Upgrade, own values", source: "running", values: templates, upgrade: true},
}

// planning calls the hub's activities in this process, on a real store.
type planning struct {
	// It only collects them.
	worker.ActivityRegistry
	activities map[string]any
	store      *store.Store
	bundles    int
	// fetched counts the revisions, so that no two are the same.
	fetched int
}

func (p *planning) RegisterActivityWithOptions(fn any, options activity.RegisterOptions) {
	p.activities[options.Name] = fn
}

func call[In, Out any](ctx context.Context, p *planning, name flow.Activity[In, Out], in In) (out Out, err error) {
	fn, ok := p.activities[string(name)].(func(context.Context, In) (Out, error))
	if !ok {
		return out, fmt.Errorf("the activity %s is a %T", name, p.activities[string(name)])
	}
	return fn(ctx, in)
}

func benchPlanning(ctx context.Context, o options, dir string) error {
	keys, err := seal.Parse(seal.NewKey())
	if err != nil {
		return err
	}
	s, err := store.Open(ctx, filepath.Join(dir, "planning.db"), keys)
	if err != nil {
		return err
	}
	defer s.Close()
	p := &planning{activities: map[string]any{}, store: s, bundles: o.planBundles}
	// With this interval no cluster goes offline, and no activity heartbeats.
	activities.Register(p, nil, &planner.Planner{Store: s, Fetcher: fetch.New(s, nil), Timing: wire.Timing{CheckIn: duration.Duration(24 * time.Hour)}}, nil, nil)

	results, sizes := newTable(), []int{o.planClusters / 10, o.planClusters / 2, o.planClusters}
	wall := func(c planCase, size int) measure {
		return measure{fmt.Sprintf("%s: %d clusters", c.name, size), seconds, planTarget}
	}
	have := 0
	for _, size := range sizes {
		progress("Planning %d clusters × %d bundles", size, p.bundles)
		if err := p.grow(ctx, have, size); err != nil {
			return err
		}
		have = size
		for range o.runs {
			for _, c := range planCases {
				took, cpu, err := p.measure(ctx, c, size)
				if err != nil {
					return err
				}
				results.add(wall(c, size), took)
				if size == o.planClusters {
					results.add(measure{name: wall(c, size).name + ", CPU", format: seconds}, cpu)
				}
			}
		}
	}
	for _, c := range planCases {
		each := func(size int) float64 { return results.median(wall(c, size)) / float64(size) }
		name := fmt.Sprintf("%s: time per cluster, %d against %d", c.name, o.planClusters, sizes[0])
		results.add(measure{name, "%.2f×", growthTarget}, each(o.planClusters)/each(sizes[0]))
	}
	return results.print(fmt.Sprintf("The Plan activity with %d bundles, on a SQLite store. Own values use the cluster's name and two labels in every bundle.", p.bundles))
}

// grow adds clusters, and records a revision for each as a rollout would.
func (p *planning) grow(ctx context.Context, from, to int) error {
	var positions []int
	err := p.store.Update(ctx, func(tx *store.Tx) error {
		positions = nil
		for i := from; i < to; i++ {
			c := newCluster(i)
			positions = append(positions, i)
			err := tx.PutCluster(ctx, store.Cluster{
				ID: string(digest.Of([]byte(c.Name))[:26]), Workspace: workspace, Name: c.Name, Labels: c.Labels,
				LabelsStamp: 1, ValuesStamp: 1, CredentialHash: wire.Hash(c.Name), LastSeen: time.Now(),
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	ref, err := p.fetch(ctx, planCases[slices.IndexFunc(planCases, func(c planCase) bool { return c.upgrade })])
	if err != nil {
		return err
	}
	if _, err := call(ctx, p, flow.MakePlan, ref); err != nil {
		return err
	}
	for group := range slices.Chunk(positions, recordGroup) {
		if _, err := call(ctx, p, flow.Record, flow.Turns{WaveID: ref.Wave(0), Members: group}); err != nil {
			return err
		}
	}
	return nil
}

// measure returns the seconds that one plan takes, by the clock and of CPU.
func (p *planning) measure(ctx context.Context, c planCase, clusters int) (took, cpu float64, err error) {
	ref, err := p.fetch(ctx, c)
	if err != nil {
		return 0, 0, err
	}
	before, err := cpuOf(os.Getpid())
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	planned, err := call(ctx, p, flow.MakePlan, ref)
	if err != nil {
		return 0, 0, err
	}
	took = time.Since(began).Seconds()
	want := rollout.Changes{Install: clusters * p.bundles}
	if c.upgrade {
		want = rollout.Changes{Upgrade: want.Install}
	}
	if planned.Plan.Changes != want {
		return 0, 0, fmt.Errorf("%s: the plan has %+v, not %+v", c.name, planned.Plan.Changes, want)
	}
	after, err := cpuOf(os.Getpid())
	return took, after - before, err
}

// fetch adds a rollout of a new revision, as the API does, and fetches it.
func (p *planning) fetch(ctx context.Context, c planCase) (ref rollout.ID, err error) {
	p.fetched++
	archive, err := tree.Archive(folder(p.bundles, fmt.Sprint("v", p.fetched), c.values))
	if err != nil {
		return ref, err
	}
	name := rollout.SourceID{Workspace: workspace, Name: c.source}
	err = p.store.Update(ctx, func(tx *store.Tx) error {
		src, err := tx.Source(ctx, name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		src.ID, src.Name = name, name.Name
		src.Spec = source.Spec{Upload: digest.Of(archive), Paths: []string{"*"}, Targets: []target.Target{{Criteria: target.All()}}}
		r, err := tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindDeploy, Insists: rollout.Always})
		ref = r.ID
		return errors.Join(err, tx.PutBlob(ctx, workspace, src.Spec.Upload, archive))
	})
	if err != nil {
		return ref, err
	}
	fetched, err := call(ctx, p, flow.MakeVersion, ref)
	if err == nil && fetched.End != nil {
		err = fmt.Errorf("%s: %s", ref, fetched.End.Step)
	}
	return ref, err
}
