package diskusage

import (
	"slices"

	"golang.org/x/sys/unix"
)

// cursor moves among the folders of an index. It follows no symlink, builds no
// path and holds one descriptor, so that no depth defeats it.
type cursor struct {
	root int
	fd   int    // of the last step, if there is one
	path []step // from the root down
}

type step struct {
	folder *folder
	info   fileInfo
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
		if info, err = c.open(f.name); err != nil {
			return info, f, err
		}
		c.path = append(c.path, step{f, info})
	}
	return info, nil, nil
}

// ascend goes up to a depth. It fails if a rename has given a folder another parent.
func (c *cursor) ascend(depth int) bool {
	for len(c.path) > depth+1 {
		if info, err := c.open(".."); err != nil || info.id != c.path[len(c.path)-2].info.id {
			return false
		}
		c.path = c.path[:len(c.path)-1]
	}
	return true
}

// dir returns the descriptor of the folder that the cursor is in.
func (c *cursor) dir() int {
	if len(c.path) == 0 {
		return c.root
	}
	return c.fd
}

func (c *cursor) open(name string) (fileInfo, error) {
	fd, err := retry(func() (int, error) {
		return unix.Openat(c.dir(), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	})
	if err != nil {
		return fileInfo{}, err
	}
	// Looking up "." needs the same permission as looking up the entries.
	info, err := stat(fd, ".")
	if err != nil {
		_ = unix.Close(fd)
		return info, err
	}
	if len(c.path) > 0 {
		_ = unix.Close(c.fd)
	}
	c.fd = fd
	return info, nil
}

func (c *cursor) close() {
	if len(c.path) > 0 {
		_ = unix.Close(c.fd)
	}
	c.path = c.path[:0]
}

// retry repeats a call that a signal interrupted, as one on FUSE or NFS can be.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if v, err := call(); err != unix.EINTR { //nolint:errorlint // straight from the system call
			return v, err
		}
	}
}
