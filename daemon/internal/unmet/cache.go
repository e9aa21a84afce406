package unmet

import (
	"maps"
	"sync"
	"time"
)

// maxAge bounds how long a change goes unseen that no key shows: one to the host
// image's packages, to an operator's mount, or to a plugin's shared files.
const maxAge = 5 * time.Minute

type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]cached[V]
}

type cached[V any] struct {
	value V
	at    time.Time
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries[key]
	return entry.value, ok
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[K]cached[V]{}
	}
	c.entries[key] = cached[V]{value, time.Now()}
}

func (c *cache[K, V]) dropExpired() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ K, entry cached[V]) bool { return time.Since(entry.at) > maxAge })
}
