package prune

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// blobsPerStep is less than a page, since a blob may be a whole uploaded folder.
const blobsPerStep = 25

// blobs deletes a workspace's expired blobs that nothing names. If anything
// cannot be read, it deletes none.
//
// It takes no lock and no snapshot. A writer that names a blob either stores it
// again, which DeleteBlob sees, or copies its digest from a row that mark reads.
func (p *Pruner) blobs(ctx context.Context, workspace string) error {
	m := &marker{Pruner: p, workspace: workspace, unnamed: map[digest.Digest]bool{}, revisions: map[digest.Digest]bool{}}
	expired := func(ctx context.Context, workspace string, last digest.Digest, limit int) ([]digest.Digest, error) {
		return p.Store.BlobsBefore(ctx, workspace, p.Before, last, limit)
	}
	err := each(ctx, p, expired, workspace, func(d digest.Digest) error {
		m.unnamed[d] = true
		return nil
	})
	if err != nil || len(m.unnamed) == 0 {
		return err
	}
	if err := m.mark(ctx); err != nil {
		return err
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(m.unnamed)), blobsPerStep) {
		var count int
		err := p.update(ctx, func(tx *store.Tx) error {
			count = 0
			for _, d := range some {
				deleted, err := tx.DeleteBlob(ctx, workspace, d, p.Before)
				if err != nil {
					return err
				}
				if deleted {
					count++
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		p.Blobs += count
	}
	return nil
}

// marker strikes off the expired blobs that are still named.
type marker struct {
	*Pruner
	workspace string
	unnamed   map[digest.Digest]bool
	// revisions are the roots whose parts are named too.
	revisions map[digest.Digest]bool
}

// mark reads sources, records, rollouts and the grants of plans.
func (m *marker) mark(ctx context.Context) error {
	sources, err := m.Store.Sources(ctx, m.workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		m.source(src)
		err := each(ctx, m.Pruner, m.Store.AssignedAfter, src.ID, func(a rollout.Assigned) error {
			m.keep(a.Record.Blobs()...)
			return nil
		})
		if err != nil {
			return err
		}
		err = each(ctx, m.Pruner, m.Store.RolloutsAfter, src.ID, func(r rollout.Rollout) error {
			if r.AwaitsVersion() {
				m.keep(r.Source.Spec.Upload)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	granted, err := m.Store.DiffBlobs(ctx)
	if err != nil {
		return err
	}
	m.keep(granted...)
	return m.parts(ctx)
}

func (m *marker) keep(blobs ...digest.Digest) {
	for _, d := range blobs {
		delete(m.unnamed, d)
	}
}

func (m *marker) source(src store.Source) {
	if !src.Removed {
		m.keep(src.Spec.Upload)
	}
	m.revisions[src.History.Latest.Digest] = true
	for _, v := range src.History.Versions {
		m.keep(v.Inputs)
		m.revisions[v.Revision.Digest] = true
	}
	for _, heir := range src.Heirs {
		m.revisions[heir.Revision.Digest] = true
	}
}

func (m *marker) parts(ctx context.Context) error {
	delete(m.revisions, "")
	for root := range m.revisions {
		data, err := m.Store.Blob(ctx, m.workspace, root)
		if errors.Is(err, store.ErrNotFound) {
			continue // Its parts are of no use without it.
		}
		if err != nil {
			return err
		}
		parts, err := revision.Parts(data)
		if err != nil {
			return err
		}
		m.keep(append(parts, root)...)
		m.Rest()
	}
	return nil
}
