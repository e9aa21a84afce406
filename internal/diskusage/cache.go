package diskusage

import (
	"cmp"
	"context"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/subpath"
)

// cache shares indexes among their users, and keeps the watched ones between
// uses. Together those have a budget of 1, and each takes its largest share: of
// descriptors, watches or entries. Past it, the owner who takes most loses an index. One that
// is in use needs its memory even unwatched, so all entries have a second bound,
// past which that owner's measurement fails.
type cache struct {
	maxIndexes int
	maxWatches func() int
	maxEntries int // in one index too
	maxHeld    int // entries, watched or not
	// An index is watched if it has more entries than this. Closing an inotify
	// descriptor takes as long as walking thousands, so the bar is higher until a
	// first run has ended: the process may exit then.
	watchAbove, watchFirstAbove int
	reused                      atomic.Bool
	stepEntries                 int // read in one step of a watched index's walk

	mu      sync.Mutex
	indexes map[indexKey]*index
	small   []*index // those that were kept for their stamps, in that order
	spent   float64
	held    int
}

var shared = newCache()

func newCache() *cache {
	return &cache{
		maxIndexes: 64, maxWatches: sync.OnceValue(func() int { return watchLimit() / 2 }),
		maxEntries: 2 << 20, maxHeld: 8 << 20, watchAbove: 256, watchFirstAbove: 2048, stepEntries: 1024,
		indexes: map[indexKey]*index{},
	}
}

// keptFor is how long an index stays when no run uses it.
const keptFor = time.Hour

type indexKey struct {
	path string
	id   fileID
}

// cacheState is what the cache knows of an index.
type cacheState struct {
	upkeep
	held       int  // entries
	refused    bool // to make room for others
	users      int
	owner      string
	lastRun    time.Time
	verifying  bool
	amongSmall bool
	expiry     *time.Timer
}

// upkeep is what an index asks of the cache. Only a watched one has a cost.
type upkeep struct {
	stamped  bool
	cost     float64
	verifyAt time.Time
}

type ownerKey struct{}

// WithOwner names who pays for the indexes of the runs under a context.
func WithOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

// Forget drops the indexes at and beneath a folder that is being deleted.
func Forget(dir string) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for key, x := range shared.indexes {
		if subpath.Within(key.path, dir) {
			shared.evict(x)
		}
	}
}

// open returns the index of what is at a path now. It is to be released.
func (c *cache) open(path string) (*index, error) {
	fd, err := retry(func() (int, error) { return unix.Open(path, openRoot, 0) })
	if err != nil {
		return nil, &fs.PathError{Op: "measure", Path: path, Err: err}
	}
	info, err := stat(fd, "")
	if err != nil {
		_ = unix.Close(fd)
		return nil, &fs.PathError{Op: "measure", Path: path, Err: err}
	}
	key := indexKey{path, info.id}
	c.mu.Lock()
	x := c.indexes[key]
	if x == nil {
		x = &index{
			cache: c, key: key, isDir: info.isDir, device: info.device, lock: make(chan struct{}, 1),
			root: &folder{name: ".", owner: info.owner}, folders: 1,
			ledger:     ledger{files: map[fileID]record{}, outdated: map[fileID]bool{}, sizes: map[int64]int32{}},
			unreadable: map[*folder]bool{},
		}
		c.indexes[key] = x
	}
	x.users++
	first := x.users == 1
	if first {
		x.fd = fd
	}
	c.mu.Unlock()
	if !first {
		_ = unix.Close(fd)
	}
	return x, nil
}

// claim notes that a run uses an index.
func (c *cache) claim(ctx context.Context, x *index) {
	c.mu.Lock()
	defer c.mu.Unlock()
	x.owner, _ = ctx.Value(ownerKey{}).(string)
	x.lastRun = time.Now()
}

func (c *cache) release(x *index) {
	c.mu.Lock()
	if x.cost > 0 && !x.verifying && time.Now().After(x.verifyAt) {
		x.verifying = true
		c.mu.Unlock()
		go c.verify(x)
		return
	}
	c.leave(x)
}

// verify walks an index that nobody waits for. If that fails, the index is
// stale, and its next user meets the error.
func (c *cache) verify(x *index) {
	_ = x.use(context.Background(), full, 0, func() error { return nil })
	c.mu.Lock()
	x.verifying = false
	c.leave(x)
}

// leave ends a use, and unlocks the cache.
func (c *cache) leave(x *index) {
	fd := x.fd
	if x.users--; x.users > 0 {
		c.mu.Unlock()
		return
	}
	keep := x.cost > 0
	if x.stamped && !x.evicted.Load() {
		keep = true
		c.keepSmall(x)
	}
	switch {
	case !keep:
		c.evict(x)
	case x.expiry != nil:
		x.expiry.Reset(keptFor)
	default:
		x.expiry = time.AfterFunc(keptFor, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if x.users == 0 && c.indexes[x.key] == x {
				c.evict(x)
			}
		})
	}
	c.mu.Unlock()
	_ = unix.Close(fd)
}

func (c *cache) threshold() int {
	if c.reused.Load() {
		return c.watchAbove
	}
	return c.watchFirstAbove
}

func (c *cache) cost(entries, watches int) float64 {
	return max(1/float64(c.maxIndexes), float64(entries)/float64(c.maxEntries), float64(watches)/float64(max(c.maxWatches(), 1)))
}

// charge sets an index's cost, and evicts until all fit, perhaps this one.
func (c *cache) charge(x *index, u upkeep) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if x.evicted.Load() {
		return
	}
	c.spent += u.cost - x.cost
	x.upkeep = u
	for c.spent > 1 {
		c.evict(c.victim(func(x *index) float64 { return x.cost }))
	}
}

// hold sets how many entries an index has, and refuses indexes until all fit. It
// fails if this one was refused, now or before.
func (c *cache) hold(x *index, entries int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !x.refused {
		c.held += entries - x.held
		x.held = entries
	}
	for c.held > c.maxHeld {
		victim := c.victim(func(x *index) float64 { return float64(x.held) })
		c.held -= victim.held
		victim.held, victim.refused = 0, true
		c.evict(victim)
	}
	if x.refused {
		return errCrowded
	}
	return nil
}

// victim picks, of the owner who takes most, the idle index that was used least
// recently, or else the costliest one in use.
func (c *cache) victim(cost func(*index) float64) (victim *index) {
	taken := map[string]float64{}
	for _, x := range c.indexes {
		taken[x.owner] += cost(x)
	}
	before := func(a, b *index) bool {
		order := cmp.Or(cmp.Compare(taken[b.owner], taken[a.owner]), cmp.Compare(min(a.users, 1), min(b.users, 1)))
		if a.users > 0 {
			order = cmp.Or(order, cmp.Compare(cost(b), cost(a)))
		}
		return cmp.Or(order, a.lastRun.Compare(b.lastRun)) < 0
	}
	for _, x := range c.indexes {
		if cost(x) > 0 && (victim == nil || before(x, victim)) {
			victim = x
		}
	}
	return victim
}

// evict drops an index. One that is in use goes on by walking.
func (c *cache) evict(x *index) {
	c.spent -= x.cost
	x.cost = 0
	x.evicted.Store(true)
	if x.users > 0 {
		return
	}
	delete(c.indexes, x.key)
	c.held -= x.held
	if x.expiry != nil {
		x.expiry.Stop()
	}
	if x.watcher != nil {
		x.stopWatching()
	}
}
