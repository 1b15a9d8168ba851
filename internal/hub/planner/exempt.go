package planner

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// keepExempt keeps the bundles in undoExempt from going back when their cluster does, as it moves to a later wave.
// Each stays on its revision, and still takes newer inputs.
func (j *Job) keepExempt(ctx context.Context, h Holding, intent *rollout.Intent) error {
	if h.Reported.Missed(h.From.Standing) {
		return nil // A record that never arrived has nothing to keep.
	}
	var spared []string
	for _, entry := range h.From.Record.Entries {
		if entry.Version <= intent.At.Revision || !slices.Contains(j.Source.Spec.Rollout.UndoExempt, entry.Bundle) {
			continue
		}
		renewed, err := j.withInputs(ctx, h, entry, intent.At.Inputs)
		if err != nil {
			return err
		}
		if renewed == nil {
			spared = append(spared, entry.Bundle)
		} else {
			intent.Want = intent.Want.With(*renewed)
		}
	}
	intent.Spare = func(bundle string) bool { return slices.Contains(spared, bundle) }
	return nil
}

// withInputs returns a recorded bundle as its own revision gives it under newer inputs, or nil if it does not.
func (j *Job) withInputs(ctx context.Context, h Holding, entry rollout.Entry, inputs int) (*rollout.Wanted, error) {
	at := rollout.Position{Revision: entry.Version, Inputs: inputs}
	if inputs <= entry.Version || !j.history().Keeps(at) {
		return nil, nil
	}
	want, err := j.want(ctx, h, at)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(want.Bundles, func(w rollout.Wanted) bool { return w.Bundle == entry.Bundle && w.Version == entry.Version })
	if i < 0 {
		return nil, nil
	}
	return &want.Bundles[i], nil
}
