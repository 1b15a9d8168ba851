package store

import (
	"context"
	"fmt"
	"hash/maphash"
)

// sealHead is the length of the key's ID and the nonce that begin a sealed value. Each write has a new nonce.
const sealHead = 16

var writeSeed = maphash.MakeSeed()

// Writes returns, by cluster ID, a number that changes whenever one of the cluster's
// records or reports is written. It decrypts nothing, and means nothing to another process.
func (q *Queries) Writes(ctx context.Context, workspace string) (map[string]uint64, error) {
	type write struct {
		cluster string
		head    []byte
	}
	rows, err := collect(ctx, q, func(w *write) []any { return []any{&w.cluster, &w.head} }, fmt.Sprintf(
		`SELECT cluster_id, substr(body, 1, %[1]d) FROM records WHERE workspace = $1
		UNION ALL SELECT cluster_id, substr(body, 1, %[1]d) FROM reports WHERE workspace = $1`, sealHead), workspace)
	byCluster := make(map[string]uint64, len(rows)/2)
	for _, row := range rows {
		byCluster[row.cluster] += maphash.Bytes(writeSeed, row.head)
	}
	return byCluster, err
}
