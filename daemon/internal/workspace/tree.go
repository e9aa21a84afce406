package workspace

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// walker visits trees that a script made. It follows no symlink, builds no
// long path and holds one descriptor, so that no depth defeats it.
type walker struct {
	// enter sees each entry, and says whether it is a folder to go into.
	enter func(dir int, name string) (bool, error)
	// leave sees a folder again after its contents.
	leave func(dir int, name string) error
}

// level is a folder on the way down.
type level struct {
	name    string
	id      unix.Stat_t
	pending []string
}

// walk visits these entries of top. It goes on past errors where it can, and
// returns the first.
func (w walker) walk(top int, names []string) error {
	var first error
	note := func(name string, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("%q: %w", name, err)
		}
	}
	dir := top
	moveTo := func(next int) {
		if dir != top {
			_ = unix.Close(dir)
		}
		dir = next
	}
	defer moveTo(top)

	stack := []*level{{pending: names}}
	for {
		here := stack[len(stack)-1]
		if len(here.pending) > 0 {
			name := here.pending[0]
			here.pending = here.pending[1:]
			inside, err := w.enter(dir, name)
			note(name, err)
			if !inside {
				continue
			}
			fd, below, err := descend(dir, name)
			note(name, err)
			if err == nil {
				moveTo(fd)
				stack = append(stack, below)
			}
			continue
		}
		stack = stack[:len(stack)-1]
		switch len(stack) {
		case 0:
			return first
		case 1:
			moveTo(top)
		default:
			fd, err := ascend(dir, stack[len(stack)-1])
			if err != nil {
				return cmp.Or(first, err)
			}
			moveTo(fd)
		}
		note(here.name, w.leave(dir, here.name))
	}
}

func descend(dir int, name string) (int, *level, error) {
	fd, err := unix.Openat(dir, name, openFolder, 0)
	if err != nil {
		return -1, nil, err
	}
	l := &level{name: name}
	// Looking up "." needs the same permission as the way back up.
	if err = unix.Fstatat(fd, ".", &l.id, 0); err == nil {
		l.pending, err = readNames(fd)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, nil, err
	}
	return fd, l, nil
}

// ascend opens dir's parent, unless a rename has given it another.
func ascend(dir int, parent *level) (int, error) {
	fd, err := unix.Openat(dir, "..", openFolder, 0)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Dev != parent.id.Dev || st.Ino != parent.id.Ino {
		_ = unix.Close(fd)
		return -1, cmp.Or(err, errors.New("a folder moved during the walk"))
	}
	return fd, nil
}

func readNames(dir int) ([]string, error) {
	var names []string
	buffer := make([]byte, 8192)
	for {
		n, err := unix.ReadDirent(dir, buffer)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// removeAll deletes these entries of dir, whatever their modes. A script that
// outlived its skilld can make it fail, but cannot lead it outside.
func removeAll(dir int, names ...string) error {
	rmdir := func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) }
	enter := func(dir int, name string) (bool, error) {
		// Trying rmdir first makes an empty folder one call, and stops at a
		// mount point, which answers EBUSY.
		switch err := rmdir(dir, name); {
		case errors.Is(err, unix.ENOENT):
			return false, nil
		case errors.Is(err, unix.ENOTDIR):
			return false, unix.Unlinkat(dir, name, 0)
		case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
			// If this was needed and fails, the next step says so.
			_ = grantOwner(dir, name)
			return true, nil
		default:
			return false, err
		}
	}
	return walker{enter: enter, leave: rmdir}.walk(dir, names)
}
