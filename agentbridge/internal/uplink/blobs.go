package uplink

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// maxSilence is how long a download may stall.
	maxSilence = time.Minute
	// batchLife is how long expected content is kept for releases that wait their turn.
	batchLife = 30 * time.Second
)

// batch is content that is about to be asked for. The first to ask fetches all of it that is small.
type batch struct {
	wanted []digest.Digest
	expiry *time.Timer
	once   sync.Once
	blobs  wire.Blobs
}

// Expect says which content is about to be asked for, so that one request can fetch much of it.
// It only saves time, and replaces what was expected before.
func (l *Link) Expect(content []digest.Digest) {
	content = slices.Compact(slices.Sorted(slices.Values(content[:min(len(content), wire.MaxBatch)])))
	if len(content) < 2 {
		return
	}
	b := &batch{wanted: content}
	b.expiry = time.AfterFunc(batchLife, func() { l.expected.CompareAndSwap(b, nil) })
	if old := l.expected.Swap(b); old != nil {
		old.expiry.Stop() // It would keep the old content in memory.
	}
}

// Blob fetches a set or content. The caller verifies it, and must not change it.
func (l *Link) Blob(ctx context.Context, d digest.Digest) ([]byte, error) {
	client := l.client.Load()
	if client == nil {
		return nil, errors.New("the agent has not reached its hub yet")
	}
	ctx, cancel := context.WithTimeout(ctx, wire.BlobTimeout)
	defer cancel()
	l.fetches.Store(&cancel, nil)
	defer l.fetches.Delete(&cancel)

	if b := l.expected.Load(); b != nil && slices.Contains(b.wanted, d) {
		b.once.Do(func() {
			ctx, cancel := l.bounded(ctx)
			defer cancel()
			// What this fails to bring is downloaded by itself, which says what is wrong.
			_ = client.Call(ctx, http.MethodPost, wire.PathBatch, b.wanted, &b.blobs)
		})
		if data, found := b.blobs[d]; found {
			return data, nil
		}
	}
	return client.Download(ctx, wire.PathBlobs+string(d), maxSilence)
}
