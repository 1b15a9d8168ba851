package engine

import (
	"context"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Inspect shows a part of a release. It writes nothing, and does not wait for the release's owner.
func (e *Engine) Inspect(ctx context.Context, request wire.InspectRequest) (wire.Inspection, error) {
	inspection, err := e.inspect(ctx, request)
	if err != nil {
		inspection = wire.Inspection{Error: clip(err.Error(), maxMessage)}
	}
	return inspection, ctx.Err()
}

func (e *Engine) inspect(ctx context.Context, request wire.InspectRequest) (wire.Inspection, error) {
	slot, err := e.previewSlots.take(ctx)
	if err != nil {
		return wire.Inspection{}, err
	}
	defer slot.free()

	e.mu.Lock()
	var g *goal
	if src := e.sources[request.Source]; src != nil && src.owners[request.Release] != nil {
		g = src.owners[request.Release].goal
	}
	e.mu.Unlock()
	in := release.Input{Source: request.Source, Release: request.Release}
	if g == nil || g.refused != nil {
		return e.Helm.Inspect(ctx, in, request.Part)
	}

	// Values that cannot all be read are not those of the revision, which is then masked as an outdated one.
	values, _ := e.resolve(ctx, g)
	if request.Part == wire.PartManifest {
		in, err = e.complete(ctx, g, values)
	} else {
		in = g.input(values)
		in.Spec.ServiceAccount, err = e.accountOf(ctx, g)
	}
	if err != nil {
		return wire.Inspection{}, err
	}
	in.HadSecrets = g.hasSecrets()
	return e.Helm.Inspect(ctx, in, request.Part)
}
