// Package gate is the FUSE file system through which a sandbox sees a host folder
// when a bind mount cannot express the rules. It asks a [guard.Guard] at each
// operation.
//
// A node stands for a path, not for an inode. Each request is judged on the
// node's path and then carried out on that same path, resolved afresh from the
// root with no symlink followed. So the kernel's caches hold no verdict, and
// nothing that changes on the host can lead a request elsewhere.
//
// Every open and every change reaches the gate. The kernel answers by itself only
// a stat or a step through a name that it has seen, while inotify watches the host's
// folder, and a listing of a folder that an open has just found unchanged.
//
// The gate runs in skilld's process, outside the sandbox's limits. So each open
// file, node and watch is charged to the run's [Budget].
package gate

import (
	"os"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"

	"skilld/internal/budget"
	"skilld/mounts/internal/guard"
)

// Gate is the FUSE file system of one mount. It holds nothing until it serves.
type Gate struct {
	Source string // the host folder or file: absolute, with no symlink in it
	Target string // its container path
	Guard  *guard.Guard
	Budget *Budget
	// InShared says that other gates may serve Source's parent, and so the same files.
	InShared bool

	// For tests: to behave like an unprivileged gate as root, and to rule out expiry.
	noPassthrough bool
	cacheTime     time.Duration
}

// Composite is a read-only gate of many host folders or files under one
// mount. The folders that lead to them are synthetic.
type Composite struct {
	Target string
	// Trees maps container paths at or beneath Target to host paths that are absolute
	// and have no symlink in them. One beneath another takes the place of a file there.
	Trees  map[string]string
	Guard  *guard.Guard
	Budget *Budget

	cacheTime time.Duration // for tests
}

// Budget bounds what the gates of one run hold in skilld's process.
type Budget struct {
	descriptors, nodes *budget.Account
	watches, instances *budget.Account // of inotify

	watchers sync.Map // of the gates that serve now, as keys
}

// nodeBytes is about what a node costs, with its name and its map entries.
const nodeBytes = 512

// nodePool is as many nodes as fill a quarter of the memory that skilld can have,
// and the floors.
var nodePool = sync.OnceValue(func() *budget.Pool {
	total := memory.TotalMemory() // 0 on failure, which leaves only the floors
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return budget.NewPool(budget.Size{Floor: 1 << 10, Most: 1 << 20, Reserved: 1 << 18, Shared: int(total / 4 / nodeBytes)})
})

// NewBudget returns the budget of one run.
func NewBudget(tenant string) *Budget {
	return &Budget{
		descriptors: budget.Descriptors.Account(tenant), nodes: nodePool().Account(tenant),
		watches: watchPool().Account(tenant), instances: instancePool().Account(tenant),
	}
}

// Settle returns once the run's gates have told the kernel of every earlier change on
// the host, or else what the kernel had then has expired.
func (b *Budget) Settle() {
	began := time.Now()
	for w := range b.watchers.Range {
		w.(interface{ settle(began time.Time) }).settle(began)
	}
}

// Serve implements [sandbox.View]. It answers one request at a time, on a
// thread that has only the access of the folder's owner.
func (g *Gate) Serve(dev *os.File, uid, gid uint32) error { return serve(g, g.Target, dev, uid, gid) }

// Serve implements [sandbox.View].
func (c *Composite) Serve(dev *os.File, uid, gid uint32) error {
	return serve(c, c.Target, dev, uid, gid)
}
