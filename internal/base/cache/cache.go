// Package cache keeps values in memory, up to a number of bytes.
package cache

import (
	"container/list"
	"sync"
)

// entryBytes is charged for each entry, so that values of no size are bounded too.
const entryBytes = 256

// Cache drops the values that were used longest ago. It always keeps the last one used, so that
// a value larger than the limit is not made again for every use. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit int
	size  func(V) int

	mu      sync.Mutex
	entries map[K]*list.Element
	// recent holds an *entry for each key, the last used first.
	recent  list.List
	bytes   int
	loading map[K]func() (V, error)
}

type entry[K comparable, V any] struct {
	key   K
	value V
	bytes int
}

// New returns a cache of limit bytes. size must be quick. A value may grow:
// it is measured again when it is used, and whenever another is added.
func New[K comparable, V any](limit int, size func(V) int) *Cache[K, V] {
	return &Cache[K, V]{limit: limit, size: size, entries: map[K]*list.Element{}, loading: map[K]func() (V, error){}}
}

// Get returns the key's value, and calls load if there is none. Callers that
// ask meanwhile wait, and get the same answer. An error is not kept.
func (c *Cache[K, V]) Get(key K, load func() (V, error)) (V, error) {
	c.mu.Lock()
	if element, ok := c.entries[key]; ok {
		defer c.mu.Unlock()
		c.recent.MoveToFront(element)
		c.measure(element)
		c.trim()
		return element.Value.(*entry[K, V]).value, nil
	}
	shared, ok := c.loading[key]
	if !ok {
		shared = sync.OnceValues(func() (V, error) { return c.load(key, load) })
		c.loading[key] = shared
	}
	c.mu.Unlock()
	return shared()
}

func (c *Cache[K, V]) load(key K, load func() (V, error)) (V, error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.loading, key)
	}()
	value, err := load()
	if err == nil {
		c.Add(key, value)
	}
	return value, err
}

// Add keeps a value, in place of any that the key had.
func (c *Cache[K, V]) Add(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
	c.entries[key] = c.recent.PushFront(&entry[K, V]{key: key, value: value})
	for element := c.recent.Front(); element != nil; element = element.Next() {
		c.measure(element)
	}
	c.trim()
}

// RemoveFunc drops the values for which matches is true.
func (c *Cache[K, V]) RemoveFunc(matches func(K, V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.entries {
		if matches(key, element.Value.(*entry[K, V]).value) {
			c.remove(key)
		}
	}
}

func (c *Cache[K, V]) remove(key K) {
	if element, ok := c.entries[key]; ok {
		c.bytes -= c.recent.Remove(element).(*entry[K, V]).bytes
		delete(c.entries, key)
	}
}

func (c *Cache[K, V]) measure(element *list.Element) {
	e := element.Value.(*entry[K, V])
	c.bytes -= e.bytes
	e.bytes = entryBytes + c.size(e.value)
	c.bytes += e.bytes
}

func (c *Cache[K, V]) trim() {
	for c.bytes > c.limit && c.recent.Len() > 1 {
		c.remove(c.recent.Back().Value.(*entry[K, V]).key)
	}
}
