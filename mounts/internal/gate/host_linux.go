package gate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/internal/regular"
	"skilld/mounts/internal/guard"
)

// noFD stands for no descriptor. Every system call refuses it.
const noFD = -1

// source is what a mount shows, by paths relative to its top.
type source interface {
	// openPath returns an O_PATH descriptor of what is at rel, a symlink too, and fills in
	// st. That neither blocks on a FIFO nor wakes a device. A synthetic folder has noFD.
	openPath(rel string, st *unix.Stat_t) (fd int, err error)
	// isTop reports whether rel is not to be found in its parent's host folder.
	isTop(rel string) bool
	// syntheticNames lists a synthetic folder.
	syntheticNames(rel string) []string
	statFS(out *fuse.StatfsOut) error
}

// host is the source that is one folder or file of the host.
type host struct {
	root    int // O_PATH
	stat    unix.Stat_t
	owner   fuse.Owner
	renames *renameLock
}

// identity tells a host file from one that took its place.
type identity struct {
	dev, ino uint64
	kind     uint32
}

func identify(st *unix.Stat_t) identity { return identity{st.Dev, st.Ino, st.Mode & unix.S_IFMT} }

func openHost(source string) (*host, error) {
	root, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, fmt.Errorf("open its source: %w", err)
	}
	h := &host{root: root}
	if err := errors.Join(unix.Fstat(root, &h.stat), refuseProc(root)); err != nil {
		_ = unix.Close(root)
		return nil, fmt.Errorf("open its source: %w", err)
	}
	h.owner = fuse.Owner{Uid: h.stat.Uid, Gid: h.stat.Gid}
	h.renames = shareRenameLock(identify(&h.stat))
	return h, nil
}

// lockWithParent has renames take the lock of the gates on the source's parent.
func (h *host) lockWithParent() error {
	var parent unix.Stat_t
	if err := unix.Fstatat(h.root, "..", &parent, 0); err != nil {
		return fmt.Errorf("look at its source's parent: %w", err)
	}
	h.renames.release()
	h.renames = shareRenameLock(identify(&parent))
	return nil
}

func (h *host) close() {
	_ = unix.Close(h.root)
	h.renames.release()
}

// refuseProc keeps scripts out of a procfs, where the gate could open the
// daemon's own memory.
func refuseProc(fd int) error {
	var st unix.Statfs_t
	if err := unix.Fstatfs(fd, &st); err != nil {
		return err
	}
	if st.Type == unix.PROC_SUPER_MAGIC {
		return unix.EACCES
	}
	return nil
}

func dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

func (h *host) isTop(rel string) bool          { return rel == "" }
func (h *host) syntheticNames(string) []string { return nil }

func (h *host) statFS(out *fuse.StatfsOut) error {
	var st syscall.Statfs_t
	err := syscall.Fstatfs(h.root, &st)
	out.FromStatfsT(&st)
	return err
}

func (h *host) openPath(rel string, st *unix.Stat_t) (fd int, err error) {
	if rel == "" {
		fd, err = dup(h.root)
	} else {
		fd, err = unix.Openat2(h.root, rel, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
		})
	}
	if err != nil {
		return -1, err
	}
	if err = unix.Fstat(fd, st); err == nil && st.Dev != h.stat.Dev {
		err = refuseProc(fd)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func readlink(fd int) ([]byte, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	return target[:max(n, 0)], err
}

// proc is an open /proc/self/fd, through which an O_PATH descriptor is used.
type proc int

// reopen opens the very file or folder that fd refers to.
func (p proc) reopen(fd, flags int) (int, error) {
	// O_NONBLOCK: do not wait for the holder of a lease.
	return unix.Openat(int(p), strconv.Itoa(fd), flags|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
}

func (p proc) chmod(fd int, mode uint32) error {
	return unix.Fchmodat(int(p), strconv.Itoa(fd), mode, 0)
}

func readDir(dir int) ([]fs.DirEntry, error) {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "/proc/self/fd/"+strconv.Itoa(fd))
	defer f.Close()
	return f.ReadDir(-1)
}

// walk returns the walk beneath the folder at top.
func walk(s source, top string) guard.Walk {
	return func(visit func(string) error) error {
		for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
			dir, err := s.openPath(path.Join(top, queue[0]), new(unix.Stat_t))
			if err != nil {
				return err
			}
			entries, err := readDir(dir)
			_ = unix.Close(dir)
			if err != nil {
				return err
			}
			for _, entry := range entries {
				rel := path.Join(queue[0], entry.Name())
				if err := visit(rel); err != nil {
					return err
				}
				if entry.IsDir() {
					queue = append(queue, rel)
				}
			}
		}
		return nil
	}
}

// checkSpelling refuses a name under which a folder that ignores letter case has
// found a file of another name: .ENV must not open .env. The name must exist. It also
// reports whether the folder has proved to tell cases apart.
func checkSpelling(dir int, name string) (caseSensitive bool, err error) {
	other := strings.ToUpper(name)
	if other == name {
		other = strings.ToLower(name)
	}
	if other == name {
		return false, nil
	}
	if err := unix.Fstatat(dir, other, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW); regular.Absent(err) {
		// Some file systems fold only ASCII.
		return !strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }), nil
	}
	entries, err := readDir(dir)
	if err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
		return false, unix.EACCES
	}
	return false, err
}

// renameLock keeps a rename apart from all other requests on the same source, in
// every gate of this process, so that no path changes between the verdict on it
// and its use.
type renameLock struct {
	sync.RWMutex
	source identity
	users  int
}

var (
	renameLocksMu sync.Mutex
	renameLocks   = map[identity]*renameLock{}
)

func shareRenameLock(source identity) *renameLock {
	renameLocksMu.Lock()
	defer renameLocksMu.Unlock()
	if renameLocks[source] == nil {
		renameLocks[source] = &renameLock{source: source}
	}
	renameLocks[source].users++
	return renameLocks[source]
}

func (m *renameLock) release() {
	renameLocksMu.Lock()
	defer renameLocksMu.Unlock()
	if m.users--; m.users == 0 {
		delete(renameLocks, m.source)
	}
}
