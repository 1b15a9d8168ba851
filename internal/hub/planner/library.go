package planner

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// unsaved stands for the digest of inputs or of a revision that are not in the store.
const unsaved digest.Digest = "unsaved"

// library opens the revisions and inputs of one job. It keeps each revision
// that it has opened, since only that very one holds the content that it rendered.
type library struct {
	planner   *Planner
	workspace string
	revisions sync.Map
	// present is what the inputs named unsaved hold.
	present *rollout.Inputs
}

func (l *library) revision(ctx context.Context, d digest.Digest) (*revision.Revision, error) {
	opened, known := l.revisions.Load(d)
	if !known {
		rev, err := l.planner.Fetcher.Load(ctx, l.workspace, d)
		if err != nil {
			return nil, err
		}
		opened, _ = l.revisions.LoadOrStore(d, rev)
	}
	return opened.(*revision.Revision), nil
}

// content returns what a revision that has been opened has rendered.
func (l *library) content(d digest.Digest) (data []byte, found bool) {
	l.revisions.Range(func(_, opened any) bool {
		data, found = opened.(*revision.Revision).Content(d)
		return !found
	})
	return data, found
}

// within returns the library as package rollout takes it.
func (l *library) within(ctx context.Context) rollout.Library { return reading{ctx, l} }

type reading struct {
	ctx context.Context
	*library
}

func (r reading) Assign(d digest.Digest, c target.Cluster, resources []assignment.Copy) ([]rollout.Wanted, error) {
	rev, err := r.revision(r.ctx, d)
	if err != nil {
		return nil, err
	}
	outcomes := rev.Assign(c, resources)
	bundles := make([]rollout.Wanted, len(outcomes))
	for i, o := range outcomes {
		bundles[i] = rollout.Wanted{
			Bundle: o.Bundle, Dir: o.Dir, Assignment: o.Assignment, Content: o.Content, Timeout: o.Timeout,
			Paused: o.Paused, Problem: o.Problem, Empty: o.Empty, Warnings: o.Warnings,
		}
	}
	return bundles, nil
}

func (r reading) Inputs(d digest.Digest) (*rollout.Inputs, error) {
	if d == unsaved {
		return r.present, nil
	}
	return r.planner.openInputs(r.ctx, r.workspace, d)
}

const (
	// cachedInputBytes bounds the inputs that a worker keeps decoded.
	cachedInputBytes = 64 << 20
	// decodedGrowth estimates how much larger inputs are in memory than as JSON.
	decodedGrowth = 4
)

type openedInputs struct {
	*rollout.Inputs
	bytes int
}

func (p *Planner) openInputs(ctx context.Context, workspace string, d digest.Digest) (*rollout.Inputs, error) {
	p.inputsOnce.Do(func() {
		p.inputs = cache.New[string](cachedInputBytes, func(opened openedInputs) int { return opened.bytes })
	})
	opened, err := p.inputs.Get(workspace+"/"+string(d), func() (openedInputs, error) {
		// Others may be waiting for this read, so one caller's leaving must not end it.
		data, err := p.Store.Blob(context.WithoutCancel(ctx), workspace, d)
		if err != nil {
			return openedInputs{}, fmt.Errorf("read a version's inputs: %w", err)
		}
		inputs := new(rollout.Inputs)
		if err := json.Unmarshal(data, inputs); err != nil {
			return openedInputs{}, fmt.Errorf("decode the inputs %s: %w", d.Short(), err)
		}
		return openedInputs{inputs, decodedGrowth * len(data)}, nil
	})
	return opened.Inputs, err
}
