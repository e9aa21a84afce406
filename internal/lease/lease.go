// Package lease is how skilld's processes keep out of each other's way.
//
// A lease is an flock on a folder or a file. By convention, whoever uses a
// folder holds a shared lease on it, and whoever deletes it needs an exclusive
// one. The kernel ends a lease when its process dies, so a folder that can be
// leased exclusively is abandoned, and there is no pid file to go stale.
//
// Otherwise a lease ends only with [Lease.Release]. It is a bare descriptor and
// not an os.File, which the garbage collector would close.
//
// A lease on a folder does not reach other hosts that share the file system.
// [Join] keeps a folder to one host at a time, so that leases in it are sound.
package lease

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Mode is Shared or Exclusive, with any of the options below.
type Mode int

// Modes and their options.
const (
	Shared Mode = 1 << iota
	Exclusive
	File     // the path names a file, not a folder
	Create   // make the folder if it is missing; a File must be new
	NoFollow // refuse a symlink
)

// ErrHeld means that somebody else has a lease that conflicts.
var ErrHeld = errors.New("another process has locked it")

// Lease is a lock that is held.
type Lease struct {
	fd     int
	pinned bool
	once   sync.Once
}

// Open returns a lease that locks nothing yet, for use with [Lease.Pin].
func Open(path string, mode Mode) (*Lease, error) {
	flags := unix.O_RDONLY | unix.O_DIRECTORY
	switch {
	case mode&File != 0 && mode&Create != 0:
		flags = unix.O_RDWR | unix.O_CREAT | unix.O_EXCL
	case mode&File != 0 && mode&Exclusive != 0 && unix.Access(path, unix.W_OK) == nil:
		flags = unix.O_RDWR // NFS locks a file exclusively only for a writer
	case mode&File != 0:
		flags = unix.O_RDONLY
	case mode&Create != 0:
		err := os.Mkdir(path, 0o700)
		if errors.Is(err, fs.ErrNotExist) {
			err = os.MkdirAll(path, 0o700)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	if mode&NoFollow != 0 {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Open(path, flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Lease{fd: fd}, nil
}

// Try takes a lease without waiting, or fails with [ErrHeld]. A path that was
// moved or deleted before it was locked is [fs.ErrNotExist].
func Try(path string, mode Mode) (*Lease, error) {
	l, err := Open(path, mode)
	if err != nil {
		return nil, err
	}
	if err := l.lock(path, mode); err != nil {
		l.Release()
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return l, nil
}

func (l *Lease) lock(path string, mode Mode) error {
	how := unix.LOCK_SH
	if mode&Exclusive != 0 {
		how = unix.LOCK_EX
	}
	if err := unix.Flock(l.fd, how|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return ErrHeld
	} else if err != nil {
		return err
	}
	var locked, named unix.Stat_t
	if err := unix.Stat(path, &named); err != nil {
		return err
	}
	if err := unix.Fstat(l.fd, &locked); err != nil {
		return err
	}
	if locked.Dev != named.Dev || locked.Ino != named.Ino {
		return unix.ENOENT
	}
	return nil
}

// Wait tries until it has the lease or the context ends, and at least once. With
// Create, it makes a folder again that was swept before it was locked.
func Wait(ctx context.Context, path string, mode Mode) (*Lease, error) {
	// A blocking flock could not be canceled, so this polls.
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		l, err := Try(path, mode)
		swept := mode&Create != 0 && errors.Is(err, fs.ErrNotExist)
		if !swept && !errors.Is(err, ErrHeld) {
			return l, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// WaitFor is [Wait] with a time limit.
func WaitFor(limit time.Duration, path string, mode Mode) (*Lease, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return Wait(ctx, path, mode)
}

// Unavailable reports whether [Try] failed only because the path is in use or
// gone. A sweep passes over such a path, and reports any other error.
func Unavailable(err error) bool {
	return errors.Is(err, ErrHeld) || errors.Is(err, fs.ErrNotExist)
}

// Fd returns the descriptor, which is valid until Release.
func (l *Lease) Fd() int { return l.fd }

// Release ends the lease. It does nothing the second time, or on nil.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	l.once.Do(func() {
		// Closing is not enough: a child between fork and exec shares the lock.
		_ = unix.Flock(l.fd, unix.LOCK_UN)
		if l.pinned {
			_ = unix.FcntlFlock(uintptr(l.fd), setLock, &unix.Flock_t{Type: unix.F_UNLCK})
		}
		_ = unix.Close(l.fd)
	})
}
