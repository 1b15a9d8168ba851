package git

import (
	"encoding/binary"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMirrorsUsedLongestAgoGoWhenTheIndexesPassTheirBound(t *testing.T) {
	cache := NewCache(t.TempDir())
	defer cache.Close()
	use := func(url string, bytes int) *mirror {
		m, err := cache.acquire(mirrorKey{url: url})
		require.NoError(t, err)
		defer m.objects.release()
		for m.objects.indexBytes() < bytes {
			var hash plumbing.Hash
			binary.BigEndian.PutUint64(hash[:], uint64(len(m.objects.index)))
			m.objects.index[hash] = slot{}
		}
		return m
	}
	const third = maxIndexBytes/3 + 1
	kept, dropped := use("kept", third), use("dropped", third)
	require.Same(t, kept, use("kept", 0))
	use("third", third)
	require.Len(t, cache.mirrors, 3)

	use("fourth", 0)
	assert.NotContains(t, cache.mirrors, mirrorKey{url: "dropped"})
	assert.Zero(t, dropped.objects.users.Load(), "its file is closed")
	assert.Same(t, kept, use("kept", 0))
}
