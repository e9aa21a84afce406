package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Each level of a walk holds a descriptor.
const maxDepth = 256

// fileID includes the birth time because inode numbers are reused.
type fileID struct {
	device, inode uint64
	born          int64
}

type file struct {
	id      fileID
	size    int64
	changed int64
	mode    uint16
	owner   uint32
	links   uint32
}

type walker struct {
	visit          func(file) bool
	stopped, blind bool
	buffer         []byte
	err            error
}

// walk visits all beneath the roots, following no link, until visit returns
// false. It is not sure if a folder that a script could fill was out of reach.
func walk(ctx context.Context, roots []string, visit func(file) bool) (sure bool, err error) {
	w := walker{visit: func(f file) bool { return ctx.Err() == nil && visit(f) }, buffer: make([]byte, 8<<10)}
	for _, root := range roots {
		w.entry(unix.AT_FDCWD, root, 0)
	}
	return !w.blind, cmp.Or(w.err, ctx.Err())
}

// outOfReach reports whether a file has gone, was replaced or may not be read.
func outOfReach(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) ||
		errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ESRCH)
}

func (w *walker) fail(err error) {
	if err != nil && !outOfReach(err) {
		w.stopped, w.err = true, fmt.Errorf("measure the writable mounts: %w", err)
	}
}

func (w *walker) entry(parent int, name string, depth int) {
	if w.stopped {
		return
	}
	f, err := statAt(parent, name, false)
	if err != nil {
		w.blind = w.blind || errors.Is(err, unix.EACCES)
		w.fail(err)
		return
	}
	w.stopped = !w.visit(f)
	if f.mode&unix.S_IFMT != unix.S_IFDIR {
		return
	}
	if depth == maxDepth {
		w.blind = true
		return
	}
	dir, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		w.blind = w.blind || errors.Is(err, unix.EACCES) && int(f.owner) == os.Geteuid()
		w.fail(err)
		return
	}
	defer unix.Close(dir)
	for !w.stopped {
		n, err := unix.ReadDirent(dir, w.buffer)
		if n <= 0 || err != nil {
			w.fail(err)
			return
		}
		_, _, names := unix.ParseDirent(w.buffer[:n], -1, nil)
		for _, name := range names {
			w.entry(dir, name, depth+1)
		}
	}
}
