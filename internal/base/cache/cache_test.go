package cache

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errAbsent = errors.New("absent")

// ofSizes returns a cache of 1 MiB, whose values are their own sizes.
func ofSizes() *Cache[int, *int] {
	return New[int](1<<20, func(size *int) int { return *size })
}

func holds(c *Cache[int, *int], key int) bool {
	_, err := c.Get(key, func() (*int, error) { return nil, errAbsent })
	return err == nil
}

func TestTheValueUsedLongestAgoGoesFirst(t *testing.T) {
	c := ofSizes()
	c.Add(1, new(400<<10))
	c.Add(2, new(400<<10))
	require.True(t, holds(c, 1))
	c.Add(3, new(400<<10))
	assert.Equal(t, []bool{true, false, true}, []bool{holds(c, 1), holds(c, 2), holds(c, 3)})
}

func TestOnlyBytesCount(t *testing.T) {
	c := ofSizes()
	for key := range 500 {
		c.Add(key, new(1<<10))
		c.Add(key, new(1<<10))
	}
	assert.True(t, holds(c, 0))
}

func TestAValueOverTheLimitStaysUntilTheNext(t *testing.T) {
	c := ofSizes()
	c.Add(1, new(2<<20))
	assert.True(t, holds(c, 1))
	c.Add(2, new(1))
	assert.False(t, holds(c, 1))
}

func TestAValueThatGrowsIsMeasuredAgain(t *testing.T) {
	c, growing := ofSizes(), new(1)
	c.Add(1, growing)
	*growing = 2 << 20
	c.Add(2, new(1))
	assert.False(t, holds(c, 1))
}

func TestAKeyIsLoadedOnceButAnErrorIsNotKept(t *testing.T) {
	c := ofSizes()
	require.False(t, holds(c, 1))
	var loads atomic.Int32
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			_, err := c.Get(1, func() (*int, error) { return new(int(loads.Add(1))), nil })
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, loads.Load())
	c.RemoveFunc(func(key int, _ *int) bool { return key == 1 })
	assert.False(t, holds(c, 1))
}
