package gate

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/budget"
	"skilld/internal/inotify"
)

const (
	listingEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	selfEvents    = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	// A write through a mapping raises no event, but the close that follows does.
	allEvents = listingEvents | selfEvents | unix.IN_ATTRIB | unix.IN_MODIFY | unix.IN_CLOSE_WRITE

	// neverChanges is the watch of a synthetic folder.
	neverChanges = -1
	// leastWatches is how many watches make it worth starting anew when no more can be had.
	leastWatches = 64
)

// The limits are shared with the user's other programs, and with skilld's other watchers.
var (
	watchPool = sync.OnceValue(func() *budget.Pool {
		limit := inotify.MaxWatches()
		return budget.NewPool(budget.Size{Floor: leastWatches, Most: limit, Reserved: limit / 8, Shared: limit / 4})
	})
	instancePool = sync.OnceValue(func() *budget.Pool {
		limit := inotify.MaxInstances()
		return budget.NewPool(budget.Size{Most: limit, Shared: limit * 3 / 4})
	})
)

// watcher holds one mount's watches. Each mount has an inotify descriptor of its own
// while it is in use, so that one run's flood of events overflows no other's queue.
type watcher struct {
	watches, instances *budget.Account

	fd    int               // noFD while nothing is watched
	nodes map[int32][]*node // a folder that was moved, or is mounted twice, has several
	local map[uint64]bool   // by device
	full  bool              // a folder went without, since so many others have a watch

	// For settle, which other goroutines call: a lock around changes to fd, and the
	// counts of the loop's passes over the events.
	mu           sync.Mutex
	begun, ended atomic.Uint64
}

func newWatcher(b *Budget) *watcher {
	return &watcher{watches: b.watches, instances: b.instances, fd: noFD, nodes: map[int32][]*node{}, local: map[uint64]bool{}}
}

// add reports whether it could watch n, which is open as fd.
func (w *watcher) add(n *node, fd int, dev uint64) bool {
	if _, known := w.local[dev]; !known {
		w.local[dev] = inotify.IsLocal(fd)
	}
	if !w.local[dev] {
		return false
	}
	if !w.watches.Take(1) {
		w.full = len(w.nodes) >= leastWatches
		return false
	}
	if w.start() {
		if watch, err := inotify.Add(w.fd, fd, allEvents); err == nil {
			n.watch, w.nodes[watch] = watch, append(w.nodes[watch], n)
			return true
		}
	}
	w.watches.Give(1)
	return false
}

func (w *watcher) start() bool {
	if w.fd == noFD && w.instances.Take(1) {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			w.instances.Give(1)
			return false
		}
		w.setFD(fd)
	}
	return w.fd != noFD
}

func (w *watcher) remove(n *node) {
	if n.watch <= 0 {
		return
	}
	// A caller may be ranging over the list.
	w.nodes[n.watch] = slices.DeleteFunc(slices.Clone(w.nodes[n.watch]), func(other *node) bool { return other == n })
	if len(w.nodes[n.watch]) == 0 {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(n.watch)) // it went by itself if its folder did
		delete(w.nodes, n.watch)
	}
	n.watch = 0
	w.watches.Give(1)
}

func (w *watcher) all() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for _, nodes := range w.nodes {
			for _, n := range nodes {
				if !yield(n) {
					return
				}
			}
		}
	}
}

// stop ends every watch.
func (w *watcher) stop() {
	if w.fd == noFD {
		return
	}
	count := 0
	for n := range w.all() {
		n.watch = 0
		count++
	}
	w.watches.Give(count)
	fd := w.fd
	w.setFD(noFD)
	w.full = false
	clear(w.nodes)
	// The kernel takes milliseconds.
	go func() {
		_ = unix.Close(fd)
		w.instances.Give(1)
	}()
}

func (w *watcher) setFD(fd int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fd = fd
}

// settle waits until the loop has acted on the events that are queued now.
func (w *watcher) settle(began time.Time) {
	for next := w.begun.Load() + 1; w.ended.Load() < next && time.Since(began) < cacheTime; time.Sleep(eventPause / 4) {
		w.mu.Lock()
		empty := w.fd == noFD || inotify.IsEmpty(w.fd)
		w.mu.Unlock()
		if empty && w.begun.Load() == w.ended.Load() {
			return
		}
	}
}
