package watch

import (
	"encoding/binary"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	anyEvents  = unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_DONT_FOLLOW
	dirEvents  = anyEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_CLOSE_WRITE | unix.IN_ONLYDIR
	fileEvents = anyEvents | unix.IN_MODIFY | unix.IN_CLOSE_WRITE
)

// notifier is an inotify descriptor that is only read on demand.
type notifier struct {
	fd      int
	watches map[int]bool // true for those that the current walk asked for
	buffer  []byte
}

func newNotifier() *notifier {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &notifier{fd: fd, watches: map[int]bool{}, buffer: make([]byte, 64<<10)}
}

func (n *notifier) add(name string, isDir bool) error {
	events := uint32(fileEvents)
	if isDir {
		events = dirEvents
	}
	watch, err := unix.InotifyAddWatch(n.fd, name, events)
	if err != nil {
		return err
	}
	if _, known := n.watches[watch]; !known {
		var stat unix.Statfs_t
		if err := unix.Statfs(name, &stat); err != nil {
			return err
		}
		if !local(uint32(stat.Type)) {
			return errUnwatchable
		}
	}
	n.watches[watch] = true
	return nil
}

// local reports whether only this kernel changes a file system. Network and
// FUSE ones accept watches but stay silent about changes made elsewhere.
func local(magic uint32) bool {
	const zfs = 0x2fc12fc1
	switch magic {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, zfs, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
		unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1:
		return true
	}
	return false
}

// drain empties the queue. It reports whether that told of a change, and of a write
// to a file in a watched folder, which is no change unless the file has a watch.
func (n *notifier) drain() (changed, written bool) {
	for {
		size, err := unix.Read(n.fd, n.buffer)
		if err != nil {
			return changed || !errors.Is(err, unix.EAGAIN), written
		}
		for events := n.buffer[:size]; len(events) >= unix.SizeofInotifyEvent; {
			watch := int(int32(binary.NativeEndian.Uint32(events)))
			mask := binary.NativeEndian.Uint32(events[4:])
			nameSize := binary.NativeEndian.Uint32(events[12:])
			events = events[unix.SizeofInotifyEvent+nameSize:]
			if _, ours := n.watches[watch]; mask == unix.IN_CLOSE_WRITE && nameSize > 0 {
				written = true
			} else if ours || mask&unix.IN_Q_OVERFLOW != 0 {
				changed = true
			}
		}
		// Do not chase a busy writer: what is left shows as a change next time.
		if (changed || written) && size < len(n.buffer)/2 {
			return changed, written
		}
	}
}

// sweep removes the watches that were not added again since the last sweep.
func (n *notifier) sweep() {
	for watch, wanted := range n.watches {
		if wanted {
			n.watches[watch] = false
			continue
		}
		_, _ = unix.InotifyRmWatch(n.fd, uint32(watch)) // it went by itself if its file did
		delete(n.watches, watch)
	}
}

func (n *notifier) close() error { return unix.Close(n.fd) }

func deviceAndChange(stat *syscall.Stat_t) (uint64, int64) {
	return stat.Dev, stat.Ctim.Nano()
}
