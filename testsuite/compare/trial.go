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
)

// settleTime is how long controllers get to bring the clusters to agree after a step.
const settleTime = 20 * time.Second

// trial is one input on its way through the steps.
type trial struct {
	lab     *lab
	in      input
	bundles map[string]bundle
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
		written: map[verdict.Key]schema.GroupVersionResource{}, life: verdict.Life{Ignored: in.ignored()},
	}
	err := t.run(ctx)
	return result{name: in.name, versions: in.versions, life: t.life, verdict: t.verdict, took: time.Since(started), err: err}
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
		if len(t.in.Before[step]) > 0 {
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
		if err := checkReferee(t.life.Rounds[len(t.life.Rounds)-1]); err != nil {
			return err
		}
	}
	return nil
}

// checkReferee refuses a life that would agree only because nothing happened in it.
func checkReferee(round verdict.Round) error {
	switch round.Step {
	case verdict.Install, verdict.Upgrade:
		if round.Helm3.Failed {
			return fmt.Errorf("the %s fails with Helm too: %s", round.Step, round.Helm3.Output)
		}
	case verdict.FailedUpgrade:
		if !round.Helm3.Failed {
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

// round acts in all the lanes at once, and adds what came of it to the life.
func (t *trial) round(ctx context.Context, step verdict.Step, act func(*lane) (outcome, error)) error {
	lanes := t.lab.lanes()
	activities := make([]activity, len(lanes))
	var acting errgroup.Group
	for i, l := range lanes {
		activities[i] = activity{toolRequests: l.tool.Record(), editorRequests: l.editor.Record()}
		acting.Go(func() (err error) {
			activities[i].outcome, err = act(l)
			return err
		})
	}
	if err := acting.Wait(); err != nil {
		return err
	}

	// Controllers act a moment after the tools, so a difference counts only if it lasts.
	past, known := slices.Clip(t.life.Rounds), len(t.verdict.Unexplained())
	deadline := time.Now().Add(settleTime)
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		late := time.Now().After(deadline)
		states, err := t.observe(ctx, activities)
		if err != nil {
			return false, err
		}
		t.life.Rounds = append(past, verdict.Round{Step: step, Slipway: states[0], Helm3: states[1], Helm4: states[2]}) //nolint:gocritic // Each look replaces the last.
		t.verdict = verdict.Judge(t.life)
		agree := len(t.verdict.Unexplained()) <= known && !slices.ContainsFunc(states, verdict.State.Terminating)
		return agree || late || t.verdict.Parted != "", nil
	})
}
