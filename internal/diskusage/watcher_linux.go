package diskusage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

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
	var volume unix.Statfs_t
	if unix.Fstatfs(root, &volume) != nil || !isLocal(uint32(volume.Type)) || hasMountBeneath(path) {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &watcher{fd: fd, folders: map[int32]*folder{}}
}

// isLocal reports whether only this kernel changes a file system. Network and
// FUSE ones accept watches but stay silent about changes made elsewhere.
func isLocal(magic uint32) bool {
	const zfs = 0x2fc12fc1
	return slices.Contains([]uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, zfs, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	}, magic)
}

// add watches the folder that is open as fd.
func (w *watcher) add(f *folder, fd int) bool {
	watch, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(fd), allEvents)
	if err != nil {
		return false
	}
	if f.watch != int32(watch) {
		w.remove(f)
	}
	// A folder that was moved keeps its watch, and takes it from its old place.
	f.watch, w.folders[int32(watch)] = int32(watch), f
	return true
}

func (w *watcher) remove(f *folder) {
	if w.folders[f.watch] == f {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(f.watch)) // it went by itself if its folder did
		delete(w.folders, f.watch)
	}
}

// read takes the events that are queued now, and does not chase a busy writer.
func (w *watcher) read() (tasks []task, lost bool) {
	queued, err := unix.IoctlGetUint32(w.fd, unix.TIOCINQ)
	if queued == 0 || err != nil {
		return nil, err != nil
	}
	events := make([]byte, queued)
	n, err := unix.Read(w.fd, events)
	if err != nil {
		return nil, !errors.Is(err, unix.EAGAIN)
	}
	changes := map[*folder]map[string]change{}
	for events = events[:n]; len(events) > 0; {
		watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
		events = events[end:]

		f := w.folders[watch]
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
		if name != "" {
			changes[f][name] |= changeOf(mask)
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

// watchLimit returns how many watches all programs of this user may have.
func watchLimit() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return limit
	}
	return 8192 // the kernel's least
}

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
