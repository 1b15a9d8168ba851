package engine

import (
	"maps"
	"slices"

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
	live, followed := o.monitor.Images()
	if !followed {
		return o.declared
	}
	return withLiveImages(o.declared, live, known)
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
