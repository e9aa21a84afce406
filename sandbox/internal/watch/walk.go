package watch

import (
	"errors"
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
}

// walk visits all beneath the roots, following no link, until visit returns
// false. It is not sure if a folder that a script could fill was out of reach.
func walk(roots []string, visit func(file) bool) (sure bool) {
	w := walker{visit: visit, buffer: make([]byte, 8<<10)}
	for _, root := range roots {
		w.entry(unix.AT_FDCWD, root, 0)
	}
	return !w.blind
}

func (w *walker) entry(parent int, name string, depth int) {
	if w.stopped {
		return
	}
	f, err := statAt(parent, name, false)
	if err != nil {
		w.blind = w.blind || errors.Is(err, unix.EACCES)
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
		return
	}
	defer unix.Close(dir)
	for !w.stopped {
		n, err := unix.ReadDirent(dir, w.buffer)
		if n <= 0 || err != nil {
			return
		}
		_, _, names := unix.ParseDirent(w.buffer[:n], -1, nil)
		for _, name := range names {
			w.entry(dir, name, depth+1)
		}
	}
}
