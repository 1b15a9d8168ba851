package fetch

import (
	"context"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Save stores a revision, and returns the digest that Load takes.
func (f *Fetcher) Save(ctx context.Context, workspace string, rev *revision.Revision) (digest.Digest, error) {
	root, blobs, err := rev.Pack()
	if err != nil {
		return "", err
	}
	err = f.store.Update(ctx, func(tx *store.Tx) error {
		for d, data := range blobs {
			if err := tx.PutBlob(ctx, workspace, d, data); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	f.loaded.Add(cacheKey(workspace, root), rev)
	return root, nil
}

// Load returns a saved revision. It reaches no remote.
func (f *Fetcher) Load(ctx context.Context, workspace string, root digest.Digest) (*revision.Revision, error) {
	key := cacheKey(workspace, root)
	loaded, err, _ := f.loading.Do(key, func() (any, error) {
		if rev, ok := f.loaded.Get(key); ok {
			return rev, nil
		}
		// Others may be waiting for this load, so one caller's leaving must not end it.
		rev, err := revision.Load(context.WithoutCancel(ctx), root, func(ctx context.Context, d digest.Digest) ([]byte, error) {
			return f.store.Blob(ctx, workspace, d)
		})
		if err == nil {
			f.loaded.Add(key, rev)
		}
		return rev, err
	})
	rev, _ := loaded.(*revision.Revision)
	return rev, err
}

func cacheKey(workspace string, root digest.Digest) string { return workspace + "/" + string(root) }
