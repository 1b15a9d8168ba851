package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// software returns what the release runs, or nil if the source has installed nothing.
func (o *owner) software(known mask.Set) *wire.Software {
	if o.stored.Source != o.source {
		return nil
	}
	declared := withClaimOwners(o.declared, o.claimOwners.count)
	live, followed := o.monitor.Images()
	if !followed {
		return declared
	}
	return withLiveImages(declared, live, known)
}

// claimOwners is the count of a revision's custom resources that own a claim. It holds until a resync.
type claimOwners struct {
	count, revision int
	until           time.Time
}

// countClaimOwners looks once a release has settled, by when its operator has made the claims.
func (o *owner) countClaimOwners(ctx context.Context, g *goal) {
	last := o.claimOwners
	if last.revision == o.loaded && last.until.Equal(o.resyncAt) {
		return
	}
	o.claimOwners = claimOwners{revision: o.loaded, until: o.resyncAt}
	if g.spec.Keep.Resources {
		return
	}
	o.engine.mu.Lock()
	objects := slices.Collect(maps.Keys(o.owns))
	o.engine.mu.Unlock()
	count, err := o.engine.Helm.ClaimOwners(ctx, o.release, objects)
	if err != nil {
		o.log.Warn("cannot tell which objects own a claim: looking again at the next resync", zap.Error(err))
		count = last.count
	}
	o.claimOwners.count = count
}

// withClaimOwners returns a revision's software, which may be nil, with more objects that may hold data.
func withClaimOwners(declared *wire.Software, count int) *wire.Software {
	if declared == nil || count == 0 {
		return declared
	}
	more := *declared
	more.Stateful += count
	return &more
}

// withLiveImages returns a revision's software, which may be nil, with the images that its objects have
// now. One that the revision does not show may be an edit, or one that it hides, however rewritten.
func withLiveImages(declared *wire.Software, live []string, known mask.Set) *wire.Software {
	var running wire.Software
	if declared != nil {
		running = *declared
	}
	shown := running.Images
	running.Images = release.ShownImages(live, func(image string) bool {
		return !slices.Contains(shown, image) && (slices.Contains(shown, mask.Hidden) || known.In(image))
	})
	return &running
}

// softwareOf returns what the report says that a release runs, if it says.
func (e *Engine) softwareOf(source string, name assignment.Release) *wire.Software {
	e.mu.Lock()
	defer e.mu.Unlock()
	if src := e.sources[source]; src != nil && src.owners[name] != nil {
		return src.owners[name].status.Software
	}
	return e.droppedSoftware[name]
}

// noteDropped puts the software of releases that have no owner in the report.
func (e *Engine) noteDropped(known map[assignment.Release]*droppedRelease) {
	software := make(map[assignment.Release]*wire.Software, len(known))
	for name, dropped := range known {
		software[name] = dropped.software
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !maps.Equal(software, e.droppedSoftware) {
		e.droppedSoftware = software
		e.announce()
	}
}
