package store

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// scope is what a transaction may change. On PostgreSQL, those of different
// scopes run side by side, and one of the whole store runs beside none.
//
// A source and a cluster share the rows of records, reports and incidents. Whoever reads
// such a row to write it back locks it, with forUpdate, or writes only its own columns.
type scope string

const (
	wholeStore scope = ""
	// presence is the times at which clusters were last seen.
	presence scope = "the times of check-ins"
)

func sourceScope(id rollout.SourceID) scope {
	return scope("the source " + id.Workspace + "/" + id.Name)
}
func clusterScope(id string) scope { return scope("the cluster " + id) }

// lock returns the scope's advisory lock. Two scopes that share one only wait for each other.
func (s scope) lock() int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(s)) // It never fails.
	return int64(hash.Sum64() >> 1)
}

// UpdateSource is Update for a change to one source: to it, its rollouts and its records. It may add blobs.
// What it reads of other sources, or of clusters' reports, may change before it commits.
func (s *Store) UpdateSource(ctx context.Context, id rollout.SourceID, change func(*Tx) error) error {
	return s.update(ctx, sourceScope(id), change)
}

// UpdateCluster is Update for what one cluster's agent says.
func (s *Store) UpdateCluster(ctx context.Context, id string, change func(*Tx) error) error {
	return s.update(ctx, clusterScope(id), change)
}

// require fails a transaction that would write outside its scope. It does so on SQLite too, where tests would not see the race.
func (tx *Tx) require(needed scope) {
	if tx.failed == nil && tx.scope != wholeStore && tx.scope != needed {
		tx.failed = fmt.Errorf("write to the store: a transaction for %s would change something else", tx.scope)
	}
}

// turns lets a worker's transactions of one scope wait in Go, so that they do not take up its connections.
type turns struct {
	mu     sync.Mutex
	queues map[scope]*queue
}

type queue struct {
	turn    chan struct{}
	waiting int
}

func (t *turns) take(ctx context.Context, s scope) (done func(), err error) {
	q := t.join(s)
	select {
	case q.turn <- struct{}{}:
		return func() { <-q.turn; t.leave(s) }, nil
	case <-ctx.Done():
		t.leave(s)
		return nil, ctx.Err()
	}
}

func (t *turns) join(s scope) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[scope]*queue{}
	}
	if t.queues[s] == nil {
		t.queues[s] = &queue{turn: make(chan struct{}, 1)}
	}
	t.queues[s].waiting++
	return t.queues[s]
}

func (t *turns) leave(s scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[s].waiting--; t.queues[s].waiting == 0 {
		delete(t.queues, s)
	}
}
