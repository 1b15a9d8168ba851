package store

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// callerSpacing is how long a check-in may wait to share its read of PostgreSQL. At rest, a round trip
// for each check-in would be most of what a large fleet costs. SQLite has no round trips.
const callerSpacing = 50 * time.Millisecond

// Caller is all that the hub reads to answer a check-in.
type Caller struct {
	Cluster
	PausedSources []string
}

// Caller returns the cluster whose agent holds this credential.
func (s *Store) Caller(ctx context.Context, secret string) (Caller, error) {
	caller, found, err := s.callers.Get(ctx, wire.Hash(secret))
	if err == nil && !found {
		err = ErrNotFound
	}
	return caller, err
}

func (q *Queries) readCallers(ctx context.Context, credentialHashes []digest.Digest) (map[digest.Digest]Caller, error) {
	found, err := collectIn(ctx, q, func(c *Cluster) []any { return clusters.fields(q, c) }, clusters.selection()+`WHERE credential_hash IN`, "", credentialHashes)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(found))
	for i, c := range found {
		ids[i] = c.ID
	}
	paused, err := q.PausedSources(ctx, ids...)
	if err != nil {
		return nil, err
	}
	callers := make(map[digest.Digest]Caller, len(found))
	for _, c := range found {
		callers[c.CredentialHash] = Caller{c, paused[c.ID]}
	}
	return callers, nil
}

// PausedSources returns, by cluster ID, the names of the paused sources that some clusters have records of.
func (q *Queries) PausedSources(ctx context.Context, clusterIDs ...string) (map[string][]string, error) {
	type row struct{ clusterID, source string }
	rows, err := collectIn(ctx, q, func(r *row) []any { return []any{&r.clusterID, &r.source} },
		`SELECT r.cluster_id, s.name FROM records r JOIN sources s ON s.workspace = r.workspace AND s.name = r.source
		WHERE s.paused AND r.cluster_id IN`, "", slices.Compact(slices.Sorted(slices.Values(clusterIDs))))
	paused := map[string][]string{}
	for _, r := range sortedBy(rows, func(r row) string { return r.source }) {
		paused[r.clusterID] = append(paused[r.clusterID], r.source)
	}
	return paused, err
}
