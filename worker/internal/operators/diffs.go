package operators

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const (
	// diffBatch is how many clusters one workflow asks, which bounds its input.
	diffBatch = 50
	// renderSample is how many clusters render a plan's charts when no diff is asked for.
	renderSample = 20
)

// diffs has agents compare a preview with their live objects. What they are
// let to read for it, and what they answer, is dropped when the preview ends.
type diffs struct {
	inquiry
	source string
	limits *wire.DeletionLimits
	tasks  []flow.Question
	asked  []*previewed

	// wanted is false if the caller asked for no diff. A few agents are then asked all the same,
	// since only they render charts, and seen holds the contents and ways that those are to render.
	wanted bool
	seen   map[digest.Digest]bool
	// earlier counts the tasks of the waves before this one.
	earlier int
}

func (a *API) newDiffs(workspace string, src source.Source, wanted bool) *diffs {
	return &diffs{
		inquiry: a.newInquiry(api.PlanSource, workspace, "diff", src.Name, "Diff a plan of"), source: src.Name,
		limits: rollout.DeletionLimits(src.Spec.Rollout.Removals), wanted: wanted, seen: map[digest.Digest]bool{},
	}
}

func (d *diffs) ask(ctx context.Context, change *planner.Change, p *previewed) error {
	if !d.wanted && !d.worthRendering(change, p.way) {
		return nil
	}
	next, err := change.Next(ctx)
	if err != nil {
		return err
	}
	request := wire.DiffRequest{ID: d.id, Source: d.source, Set: next.Record.Set, Removals: next.Record.Retiring, Limits: d.limits}
	if !d.wanted {
		request.Removals, request.Limits = nil, nil
	}
	for _, step := range change.Steps {
		if step.Action == rollout.Install || step.Action == rollout.Upgrade {
			request.Bundles = append(request.Bundles, step.Bundle)
		}
	}
	d.tasks, d.asked = append(d.tasks, flow.Question{Cluster: p.cluster.Name, Diff: request}), append(d.asked, p)
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		for name, data := range next.Blobs {
			if err := tx.PutBlob(ctx, d.workspace, name, data); err != nil {
				return err
			}
		}
		return tx.AskDiff(ctx, p.cluster.ID, d.id, next.Record.Blobs(), time.Now())
	})
}

// worthRendering reports whether a cluster would go a way that no other has been asked about.
// Past the first few clusters, only content that is new counts, and not other values for it.
func (d *diffs) worthRendering(change *planner.Change, way digest.Digest) bool {
	worth := false
	for _, wanted := range change.Altered() {
		worth = worth || !d.seen[wanted.Content] || (!d.seen[way] && len(d.tasks)-d.earlier < renderSample)
	}
	for _, wanted := range change.Altered() {
		if worth {
			d.seen[wanted.Content], d.seen[way] = true, true
		}
	}
	return worth
}

// nextWave begins a new sample, so that a large wave does not use up that of the next.
func (d *diffs) nextWave() { d.earlier = len(d.tasks) }

// gather fills in each asked release's diff, or why it has none.
func (d *diffs) gather(ctx context.Context) error {
	silent := map[string]string{}
	for batch := range slices.Chunk(d.tasks, diffBatch) {
		failures, err := d.put(ctx, batch...)
		if err != nil {
			return err
		}
		for _, f := range failures {
			silent[f.Cluster] = f.Why
		}
	}
	for _, p := range d.asked {
		answer, err := d.Store.Diff(ctx, p.cluster.ID, d.id)
		if err != nil {
			return err
		}
		for i := range p.releases {
			release := &p.releases[i]
			at := slices.IndexFunc(answer.Releases, func(r wire.ReleaseDiff) bool { return r.Release == release.Release })
			if at >= 0 {
				release.From, release.To = answer.Releases[at].From, answer.Releases[at].To
			}
			switch {
			case !d.wanted:
				if at >= 0 && answer.Releases[at].Reason == wire.ReasonRenderFailed {
					release.Error = answer.Releases[at].Error
				}
			case at >= 0:
				said := answer.Releases[at]
				release.Diff, release.Error, release.NeedsApproval, release.Deletions = said.Diff, said.Error, said.Held, said.Deletions
			case release.Error == "":
				release.Error = "the agent gave no diff: " + cmp.Or(silent[p.cluster.Name], string(wire.ReasonUnaccounted))
			}
		}
	}
	return nil
}

func (d *diffs) drop(ctx context.Context) {
	if len(d.tasks) > 0 {
		d.forget(ctx)
	}
}
