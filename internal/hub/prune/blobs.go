package prune

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// blobsPerStep is less than a page, since a blob may be a whole uploaded folder.
const blobsPerStep = 25

// blobs deletes a workspace's expired blobs that nothing names. If anything
// cannot be read, it deletes none.
//
// It takes no lock and no snapshot. A writer that names a blob either stores it
// again, which DeleteBlob sees, or copies its digest from another row, and mark
// reads the rows in an order that cannot miss both the old and the new one.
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

// mark reads what is overwritten first: sources, then records. A digest that
// leaves those and is still needed has by then been copied to a rollout or a
// member, which keep theirs for good, or to a plan's grants.
func (m *marker) mark(ctx context.Context) error {
	sources, err := m.Store.Sources(ctx, m.workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		m.source(src)
		err := each(ctx, m.Pruner, m.Store.AssignedAfter, src.Ref, func(a store.Assigned) error {
			m.record(a)
			return nil
		})
		if err != nil {
			return err
		}
		err = each(ctx, m.Pruner, m.Store.RolloutsAfter, src.Ref, func(r store.Rollout) error {
			m.rollout(r)
			return each(ctx, m.Pruner, m.Store.MembersAfter, r.Ref, m.member)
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
	for _, pass := range src.Passes {
		m.revisions[pass.Revision] = true
	}
}

func (m *marker) record(a store.Assigned) {
	m.keep(a.Record.Blobs()...)
	m.revisions[a.Standing.Origin.Revision] = true
}

func (m *marker) rollout(r store.Rollout) {
	m.keep(r.Source.Spec.Upload) // A retry may start again from the fetch.
	m.revisions[r.Origin.Revision] = true
}

func (m *marker) member(member store.Member) error {
	m.revisions[member.Origin.Revision] = true
	if member.Before != nil {
		m.record(*member.Before)
	}
	if member.Undo != nil {
		m.record(member.Undo.To)
	}
	return nil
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
