package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
)

const (
	openFolder = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	// A remover needs only one rename to get out of the way.
	patience = 5 * time.Second
)

// lock is an flock on a folder.
type lock struct {
	fd   int
	path string
}

// tryLock fails with EWOULDBLOCK when the folder is held, and with ENOENT when
// it is missing or was moved away before the lock took hold.
func tryLock(path string, how int) (*lock, error) {
	fd, err := unix.Open(path, openFolder, 0)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	l := &lock{fd, path}
	var opened, named unix.Stat_t
	err = unix.Flock(fd, how|unix.LOCK_NB)
	if err == nil {
		err = errors.Join(unix.Fstat(fd, &opened), unix.Lstat(path, &named))
	}
	if err == nil && !sameFile(&opened, &named) {
		err = unix.ENOENT
	}
	if err != nil {
		l.unlock()
		return nil, pathError("lock", path, err)
	}
	return l, nil
}

func sameFile(a, b *unix.Stat_t) bool { return a.Dev == b.Dev && a.Ino == b.Ino }

// share takes a shared lock. A folder can be removed or swept between being
// made and being locked, and is then made again.
func share(path string, create bool) (*lock, error) {
	for start := time.Now(); time.Since(start) < patience; {
		if create {
			err := withParent(path, func() error { return os.Mkdir(path, 0o700) })
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		}
		l, err := tryLock(path, unix.LOCK_SH)
		switch {
		case errors.Is(err, unix.EWOULDBLOCK):
			time.Sleep(time.Millisecond)
		case errors.Is(err, fs.ErrNotExist) && create:
		default:
			return l, err
		}
	}
	return nil, refusal.Conflict.Errorf("workspace_in_use", "the workspace is being removed; try again")
}

// withParent calls create, and again if path's parent had to be made first.
func withParent(path string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return create()
}

func (l *lock) move(to string) error {
	err := withParent(to, func() error { return pathError("rename", l.path, unix.Rename(l.path, to)) })
	if err == nil {
		l.path = to
	}
	return err
}

// destroy deletes the folder with all that is in it.
func (l *lock) destroy() error {
	names, err := readNames(l.fd)
	if err == nil {
		err = removeAll(l.fd, names...)
	}
	if err == nil {
		err = unix.Rmdir(l.path)
	}
	return pathError("remove", l.path, err)
}

func (l *lock) unlock() {
	// Closing is not enough: a child between fork and exec shares the lock.
	_ = unix.Flock(l.fd, unix.LOCK_UN)
	_ = unix.Close(l.fd)
}
