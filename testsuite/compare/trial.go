package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

// settleTime is how long controllers get to bring the clusters to agree after a step.
const settleTime = 20 * time.Second

// trial is one input on its way through the steps.
type trial struct {
	lab     *lab
	in      input
	bundles map[string]chartdir.Bundle
	// scope is in the namespace or the name of all that belongs to this trial. It is empty if the lab is not shared.
	scope string
	// written holds every object that anybody wrote, in any lane.
	written map[verdict.Key]schema.GroupVersionResource
	life    verdict.Life
	verdict verdict.Verdict
}

// compare takes an input through its life in the three clusters.
func (l *lab) compare(ctx context.Context, in input, scope string) result {
	started := time.Now()
	t := &trial{
		lab: l, in: in, scope: scope,
		written: map[verdict.Key]schema.GroupVersionResource{}, life: verdict.Life{Started: started, Ignored: in.ignored()},
	}
	err := t.run(ctx)
	return result{name: in.Name, versions: in.versions, life: t.life, verdict: t.verdict, took: time.Since(started), err: err}
}

func (t *trial) run(ctx context.Context) error {
	dir, err := os.MkdirTemp(t.lab.group.Dir(), "bundles-")
	if err != nil {
		return err
	}
	t.bundles, err = writeBundles(t.in, dir)
	if err != nil {
		return err
	}

	for _, step := range steps {
		if len(t.in.Before[string(step)]) > 0 {
			if err := t.round(ctx, verdict.Edit, func(l *lane) (outcome, error) { return t.edit(ctx, l, step) }); err != nil {
				return fmt.Errorf("edit before the %s: %w", step, err)
			}
		}
		if err := t.round(ctx, step, func(l *lane) (outcome, error) { return t.take(ctx, l, step) }); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
		if t.verdict.Parted != "" {
			return nil
		}
		if err := t.checkReferee(); err != nil {
			return err
		}
	}
	return nil
}

// checkReferee refuses a life that would agree only because nothing happened in it.
func (t *trial) checkReferee() error {
	round := t.life.Rounds[len(t.life.Rounds)-1]
	referee := round.Helm3
	if t.verdict.Helm4Referees {
		referee = round.Helm4
	}
	switch round.Step {
	case verdict.Install, verdict.Upgrade:
		if referee.Failed {
			return fmt.Errorf("the %s fails with Helm too: %s", round.Step, referee.Output)
		}
	case verdict.FailedUpgrade:
		if !referee.Failed {
			return fmt.Errorf("the %s version does not fail", failingVersion)
		}
	default:
	}
	return nil
}

// activity is what happened in one lane during a step.
type activity struct {
	outcome
	toolRequests, editorRequests func() ([]cluster.Request, error)
}

// round acts in all the lanes, and adds what came of it to the life.
func (t *trial) round(ctx context.Context, step verdict.Step, act func(*lane) (outcome, error)) error {
	lanes := t.lab.lanes()
	activities := make([]activity, len(lanes))
	for i, l := range lanes {
		activities[i] = activity{toolRequests: l.tool.Record(), editorRequests: l.editor.Record()}
	}
	// The Helms go first, since Slipway has to be told of the kinds that the step brings.
	for _, together := range [][]int{{helm3Lane, helm4Lane}, {slipwayLane}} {
		var acting errgroup.Group
		for _, i := range together {
			acting.Go(func() (err error) {
				activities[i].outcome, err = act(lanes[i])
				return err
			})
		}
		if err := acting.Wait(); err != nil {
			return err
		}
		for _, i := range together {
			if _, err := t.noteWrites(activities[i].toolRequests); err != nil {
				return err
			}
		}
	}
	return t.settle(ctx, step, activities)
}

// settle observes the lanes until they agree. Controllers act a moment after the tools, so a difference counts only if it lasts.
func (t *trial) settle(ctx context.Context, step verdict.Step, activities []activity) error {
	past, known := t.life.Rounds, len(t.verdict.Unexplained())
	deadline := time.Now().Add(settleTime)
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		late := time.Now().After(deadline)
		states, err := t.observe(ctx, activities)
		if err != nil {
			return false, err
		}
		look := verdict.Round{Step: step, Slipway: states[slipwayLane], Helm3: states[helm3Lane], Helm4: states[helm4Lane]}
		t.life.Rounds = slices.Concat(past, []verdict.Round{look})
		t.verdict = verdict.Judge(t.life)
		agree := len(t.verdict.Unexplained()) <= known && !slices.ContainsFunc(states, verdict.State.Terminating)
		return agree || late || t.verdict.Parted != "", nil
	})
}
