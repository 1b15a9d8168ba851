package fetch

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

const (
	// cachedRevisionBytes bounds the revisions that a worker keeps decoded.
	cachedRevisionBytes = 128 << 20
	// batchBytes is about how much of a revision is encoded at once, and written in one transaction.
	batchBytes = 8 << 20
)

type revisionKey struct {
	workspace string
	root      digest.Digest
}

// Save stores a revision, and returns the digest that Load takes. If it fails, what it wrote is left for pruning.
func (f *Fetcher) Save(ctx context.Context, workspace string, rev *revision.Revision) (digest.Digest, error) {
	id := rollout.SourceID{Workspace: workspace, Name: rev.Source.Name}
	batch, size := map[digest.Digest][]byte{}, 0
	write := func(tx *store.Tx) error {
		if err := tx.PutBlobs(ctx, workspace, batch); err != nil {
			return fmt.Errorf("save a revision of %s: %w", rev.Source.Name, err)
		}
		return nil
	}
	root, err := rev.Pack(func(d digest.Digest, data []byte) error {
		if size >= batchBytes {
			if err := f.store.UpdateSource(ctx, id, write); err != nil {
				return err
			}
			clear(batch)
			size = 0
		}
		batch[d] = data
		size += len(data)
		return nil
	})
	if err != nil {
		return "", err
	}
	if err := f.store.UpdateSource(ctx, id, write); err != nil {
		return "", err
	}
	f.loaded.Add(revisionKey{workspace, root}, rev)
	return root, nil
}

// Load returns a saved revision. It reaches no remote.
func (f *Fetcher) Load(ctx context.Context, workspace string, root digest.Digest) (*revision.Revision, error) {
	load := func() (*revision.Revision, error) {
		// Others may be waiting for this load, so one caller's leaving must not end it.
		rev, err := revision.Load(context.WithoutCancel(ctx), root, func(ctx context.Context, d digest.Digest) ([]byte, error) {
			return f.store.Blob(ctx, workspace, d)
		})
		if err != nil {
			return nil, err
		}
		rev.Sandbox = f.Sandbox
		return rev, nil
	}
	key := revisionKey{workspace, root}
	rev, err := f.loaded.Get(key, load)
	if err != nil || !rev.Interrupted() {
		return rev, err
	}
	f.loaded.RemoveFunc(func(_ revisionKey, cached *revision.Revision) bool { return cached == rev })
	return f.loaded.Get(key, load)
}

// makeRoom drops a source's large revisions before its next is built. They would
// double the memory of that build, and then be pushed out by its result.
func (f *Fetcher) makeRoom(workspace, source string) {
	f.loaded.RemoveFunc(func(key revisionKey, rev *revision.Revision) bool {
		return key.workspace == workspace && rev.Source.Name == source && rev.Size() > cachedRevisionBytes/2
	})
}
