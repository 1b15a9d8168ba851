package store

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestABatchHoldsOnlyWhatIsGrantedAndSmall(t *testing.T) {
	f, ctx := open(t), t.Context()
	mine, other := f.cluster("mine"), f.cluster("other")
	noise := make([]byte, wire.MaxBatchedBytes+1)
	_, _ = rand.Read(noise)
	blobs := map[digest.Digest][]byte{"small": []byte("small"), "theirs": []byte("theirs"), "large": noise, "swelling": make([]byte, 1<<20)}
	var many []digest.Digest
	for i := range 2 * wire.MaxBatchBytes / wire.MaxBatchedBytes {
		many = append(many, digest.Digest(fmt.Sprint(i)))
		blobs[many[i]] = bytes.Repeat([]byte{byte(i)}, wire.MaxBatchedBytes)
	}
	f.update(func(tx *Tx) error { return tx.PutBlobs(ctx, "default", blobs) })
	f.update(func(tx *Tx) error {
		return tx.grant(ctx, "test", map[string][]digest.Digest{mine.ID: append(many, "small", "large", "swelling"), other.ID: {"theirs"}})
	})

	assert.Equal(t, wire.Blobs{"small": []byte("small")}, got(f.GrantedBatch(ctx, mine, []digest.Digest{"small", "theirs", "large", "swelling", "none"})))
	full := got(f.GrantedBatch(ctx, mine, many))
	assert.Len(t, slices.Concat(slices.Collect(maps.Values(full))...), wire.MaxBatchBytes)
}
