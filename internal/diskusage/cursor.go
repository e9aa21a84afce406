package diskusage

import (
	"slices"

	"golang.org/x/sys/unix"
)

// keptOpen is how many of its last steps a cursor has descriptors of.
const keptOpen = 3

// cursor moves among the folders of an index. It follows no symlink, builds no
// path and holds few descriptors, so that no depth defeats it.
type cursor struct {
	root int
	path []step // from the root down
}

type step struct {
	folder *folder
	id     fileID
	fd     int // or -1
}

// moveTo opens a folder, and describes it. If it cannot, it returns the folder
// on the way that would not open, and stays in that one's parent.
func (c *cursor) moveTo(target *folder) (info fileInfo, failed *folder, err error) {
	// The target is always opened anew, so that it is listed from its start.
	down := []*folder{target}
	shared := target.parent
	for ; shared != nil && (shared.depth >= len(c.path) || c.path[shared.depth].folder != shared); shared = shared.parent {
		down = append(down, shared)
	}
	if shared == nil || !c.ascend(shared.depth) {
		c.close()
		for ; shared != nil; shared = shared.parent {
			down = append(down, shared)
		}
	}
	for _, f := range slices.Backward(down) {
		var fd int
		if fd, info, err = c.open(f.name); err != nil {
			return info, f, err
		}
		if c.path = append(c.path, step{f, info.id, fd}); len(c.path) > keptOpen {
			c.path[len(c.path)-1-keptOpen].close()
		}
	}
	return info, nil, nil
}

// ascend goes up to a depth. It fails if a rename has given a folder another parent.
func (c *cursor) ascend(depth int) bool {
	for len(c.path) > depth+1 {
		if parent := &c.path[len(c.path)-2]; parent.fd < 0 {
			var info fileInfo
			if parent.fd, info, _ = c.open(".."); info.id != parent.id {
				return false
			}
		}
		c.path[len(c.path)-1].close()
		c.path = c.path[:len(c.path)-1]
	}
	return true
}

// dir returns the descriptor of the folder that the cursor is in.
func (c *cursor) dir() int {
	if len(c.path) == 0 {
		return c.root
	}
	return c.path[len(c.path)-1].fd
}

func (c *cursor) open(name string) (int, fileInfo, error) {
	fd, err := retry(func() (int, error) {
		return unix.Openat(c.dir(), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	})
	if err != nil {
		return -1, fileInfo{}, err
	}
	// Looking up "." needs the same permission as looking up the entries.
	info, err := stat(fd, ".")
	if err != nil {
		_ = unix.Close(fd)
		return -1, info, err
	}
	return fd, info, nil
}

func (c *cursor) close() {
	for i := range c.path {
		c.path[i].close()
	}
	c.path = c.path[:0]
}

func (s *step) close() {
	if s.fd >= 0 {
		_ = unix.Close(s.fd)
		s.fd = -1
	}
}

// retry repeats a call that a signal interrupted, as one on FUSE or NFS can be.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if v, err := call(); err != unix.EINTR { //nolint:errorlint // straight from the system call
			return v, err
		}
	}
}
