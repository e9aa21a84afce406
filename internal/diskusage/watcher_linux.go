package diskusage

import (
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"skilld/internal/inotify"
	"skilld/internal/subpath"
)

const (
	// Writes by mmap or AIO raise no event, but the close that follows them does.
	writeEvents  = unix.IN_MODIFY | unix.IN_CLOSE_WRITE
	appearEvents = unix.IN_CREATE | unix.IN_MOVED_TO
	// Extended attributes take space too.
	allEvents = writeEvents | appearEvents | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_ATTRIB
)

// watcher is an inotify descriptor that is only read on demand. Each index has
// its own, so that one run's flood of events overflows no other's queue.
type watcher struct {
	fd      int
	folders map[int32]*folder
}

// newWatcher returns nil if inotify would not see all changes beneath a folder,
// or cannot be had.
func newWatcher(root int, path string) *watcher {
	if !inotify.IsLocal(root) || hasMountBeneath(path) {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &watcher{fd: fd, folders: map[int32]*folder{}}
}

// add watches the folder that is open as fd.
func (w *watcher) add(f *folder, fd int) bool {
	watch, err := inotify.Add(w.fd, fd, allEvents)
	if err != nil {
		return false
	}
	if f.watch != watch {
		w.remove(f)
	}
	// A folder that was moved keeps its watch, and takes it from its old place.
	f.watch, w.folders[watch] = watch, f
	return true
}

func (w *watcher) remove(f *folder) {
	if w.folders[f.watch] == f {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(f.watch)) // it went by itself if its folder did
		delete(w.folders, f.watch)
	}
}

// read takes the events that are queued now.
func (w *watcher) read() (tasks []task, lost bool) {
	changes := map[*folder]map[string]change{}
	for event := range inotify.Queued(w.fd) {
		f, mask := w.folders[event.Watch], event.Mask
		// Without birth times, a new root can be taken for one that was deleted.
		if mask&unix.IN_Q_OVERFLOW != 0 || f != nil && f.parent == nil && mask&unix.IN_IGNORED != 0 {
			lost = true
		}
		if f == nil {
			continue
		}
		if changes[f] == nil {
			changes[f] = map[string]change{}
		}
		if event.Name != "" {
			changes[f][event.Name] |= changeOf(mask)
		}
	}
	for f, names := range changes {
		t := task{folder: f}
		for name, change := range names {
			t.entries = append(t.entries, entry{name, change})
		}
		tasks = append(tasks, t)
	}
	return tasks, lost
}

func changeOf(mask uint32) change {
	switch {
	case mask&writeEvents != 0:
		return written
	case mask&appearEvents != 0:
		return appeared
	case mask&unix.IN_DELETE != 0:
		return deleted
	case mask&unix.IN_MOVED_FROM != 0:
		return movedAway
	}
	return 0
}

// close does not wait for the kernel, which takes milliseconds.
func (w *watcher) close() { go unix.Close(w.fd) }

func watchLimit() int { return inotify.MaxWatches() }

// mountTable is read again only when the kernel says that it changed.
var mountTable struct {
	sync.Mutex
	fd     int
	open   bool
	mounts []*mountinfo.Info
}

// hasMountBeneath reports whether something is, or may be, mounted inside a
// folder. Mounting raises no event, and a mount can show a folder twice.
func hasMountBeneath(dir string) bool {
	t := &mountTable
	t.Lock()
	defer t.Unlock()
	var err error
	if !t.open {
		// Not an os.File: the runtime's poller would take the notice.
		if t.fd, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return true
		}
		t.open = true
	}
	if n, err := unix.Poll([]unix.PollFd{{Fd: int32(t.fd), Events: unix.POLLPRI}}, 0); n != 0 || err != nil || t.mounts == nil {
		if t.mounts, err = mountinfo.GetMounts(nil); err != nil {
			t.mounts = nil
			return true
		}
	}
	return slices.ContainsFunc(t.mounts, func(m *mountinfo.Info) bool { return m.Mountpoint != dir && subpath.Within(m.Mountpoint, dir) })
}
