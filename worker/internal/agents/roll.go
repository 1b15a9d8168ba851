package agents

import (
	"context"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// roll reads the clusters of check-ins that arrive close together in one go, so that a fleet at rest
// costs the store the same few queries whatever its size. It keeps nothing: each read begins after
// the requests that it serves have arrived, so a revocation or a pause holds at once.
type roll struct {
	store *store.Store
	// gather is how long the first check-in waits for others.
	gather time.Duration

	mu   sync.Mutex
	next *rollCall
}

// rollCall is one read. Its results are set once done is closed.
type rollCall struct {
	credentials []digest.Digest
	done        chan struct{}
	present     map[digest.Digest]present
	err         error
}

// present is a cluster, with the paused sources that it has a record for.
type present struct {
	store.Cluster
	pausedSources []string
}

// find returns the cluster that has a credential.
func (r *roll) find(ctx context.Context, secret string) (present, error) {
	credential := store.Hash(secret)
	call := r.add(ctx, credential)
	select {
	case <-ctx.Done():
		return present{}, ctx.Err()
	case <-call.done:
	}
	if call.err != nil {
		return present{}, call.err
	}
	found, known := call.present[credential]
	if !known {
		return present{}, errRevoked
	}
	return found, nil
}

func (r *roll) add(ctx context.Context, credential digest.Digest) *rollCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &rollCall{done: make(chan struct{})}
		// The read serves others too, if this request is given up.
		time.AfterFunc(r.gather, func() { r.call(context.WithoutCancel(ctx)) })
	}
	r.next.credentials = append(r.next.credentials, credential)
	return r.next
}

func (r *roll) call(ctx context.Context) {
	r.mu.Lock()
	call := r.next
	r.next = nil
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, reportLimits.Time)
	defer cancel()
	call.present, call.err = r.read(ctx, call.credentials)
	close(call.done)
}

func (r *roll) read(ctx context.Context, credentials []digest.Digest) (map[digest.Digest]present, error) {
	clusters, err := r.store.ClustersByCredentialHash(ctx, credentials)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(clusters))
	for i, c := range clusters {
		ids[i] = c.ID
	}
	paused, err := r.store.PausedSources(ctx, ids...)
	found := make(map[digest.Digest]present, len(clusters))
	for _, c := range clusters {
		found[c.CredentialHash] = present{c, paused[c.ID]}
	}
	return found, err
}
