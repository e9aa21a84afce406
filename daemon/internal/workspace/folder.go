package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
	"skilld/internal/refusal"
)

const (
	openFolder = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	// removalWait bounds the wait for a remover, which needs only one rename.
	removalWait = 5 * time.Second
)

// leased is a workspace's folder with the lease on it.
type leased struct {
	*lease.Lease
	path string
}

// leaseToUse leases a folder for use, and makes it if asked to.
func leaseToUse(path string, create bool) (*leased, error) {
	mode := lease.Shared | lease.NoFollow
	if create {
		mode |= lease.Create
	}
	held, err := lease.WaitFor(removalWait, path, mode)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, refusal.Conflict.Errorf("workspace_in_use", "the workspace is being removed; try again")
	}
	return &leased{Lease: held, path: path}, err
}

// leaseToRemove leases a folder for deleting it, unless it is in use.
func leaseToRemove(path string) (*leased, error) {
	held, err := lease.Try(path, lease.Exclusive|lease.NoFollow)
	return &leased{Lease: held, path: path}, err
}

// move renames the folder, and makes the new parent if it is missing.
func (l *leased) move(to string) error {
	err := unix.Rename(l.path, to)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(to), 0o700); err == nil {
			err = unix.Rename(l.path, to)
		}
	}
	if err != nil {
		return pathError("rename", l.path, err)
	}
	l.path = to
	return nil
}

// destroy deletes the folder with all that is in it.
func (l *leased) destroy() error {
	names, err := readNames(l.Fd())
	if err == nil {
		err = removeAll(l.Fd(), names...)
	}
	if err == nil {
		err = unix.Rmdir(l.path)
	}
	return pathError("remove", l.path, err)
}
