package skills

import (
	"hash/maphash"
	"os"
	"time"

	"skilld/internal/regular"
	"skilld/skills/internal/watch"
)

// settle is how old a file must be before its timestamps can be trusted to
// show the next edit. The coarsest file systems count in two seconds.
const settle = 3 * time.Second

// cache keeps what files were parsed into. The same content gives the same
// pointer, so that results can be compared cheaply.
type cache[T any] struct {
	parse    func([]byte) *T
	now      func() time.Time
	seed     maphash.Seed
	old, new map[string]cached[T]
}

type cached[T any] struct {
	stamp   watch.Stamp
	settled bool
	sum     uint64
	value   *T
}

func newCache[T any](parse func([]byte) *T) *cache[T] {
	return &cache[T]{parse: parse, now: time.Now, seed: maphash.MakeSeed()}
}

// turn starts a pass over the files. Those that a pass leaves out are forgotten.
func (c *cache[T]) turn() {
	c.old, c.new = c.new, make(map[string]cached[T], len(c.new))
}

func (c *cache[T]) load(name string, read func() ([]byte, error)) (*T, error) {
	if entry, ok := c.new[name]; ok {
		return entry.value, nil
	}
	now := c.now()
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, regular.ErrNotRegular
	}
	stamp := watch.StampOf(info)
	entry := c.old[name]
	if !entry.settled || entry.stamp != stamp {
		data, err := read()
		if err != nil {
			return nil, err
		}
		if sum := maphash.Bytes(c.seed, data); entry.value == nil || sum != entry.sum {
			entry.sum, entry.value = sum, c.parse(data)
		}
		entry.stamp, entry.settled = stamp, now.Sub(stamp.Changed()) > settle
	}
	c.new[name] = entry
	return entry.value, nil
}
