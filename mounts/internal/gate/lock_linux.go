package gate

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/policy"
)

// Locks are taken on the host's file, so they hold against other sandboxes and
// the host. None is waited for here: the loop tries a blocked one again.

// lockKey names the record locks of one process on one file.
type lockKey struct {
	file  identity
	owner uint64
}

// lockHolder holds them, as the locks of an open file description of its own.
type lockHolder struct {
	fd  int
	via *handle
}

func (fs *fileSystem) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	h := fs.handles[in.Fh]
	fd := h.fd
	if holder := fs.locks[lockKey{h.node.file, in.Owner}]; holder != nil {
		fd = holder.fd
	}
	var lock syscall.Flock_t
	in.Lk.ToFlockT(&lock)
	err := syscall.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock)
	lock.Pid = 0 // a host's process means nothing in the sandbox
	out.Lk.FromFlockT(&lock)
	return status(err)
}

func (fs *fileSystem) SetLkw(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.SetLk(cancel, in)
}

func (fs *fileSystem) SetLk(_ <-chan struct{}, in *fuse.LkIn) fuse.Status {
	h := fs.handles[in.Fh]
	if h == nil {
		return fuse.EBADF // closed while the request was blocked
	}
	var err error
	if in.LkFlags&fuse.LK_FLOCK != 0 {
		err = h.flock(in.Lk.Typ)
	} else {
		err = fs.lockRecord(h, in)
	}
	// The new holder must see what the last one wrote. Pages can be old only in a
	// file that is cached here and open to other gates.
	if err == nil && in.Lk.Typ != unix.F_UNLCK {
		if h.node.backing != 0 || h.node.shmLock != 0 {
			fs.dropAttributes(h.node)
		} else {
			fs.stale = h.node
		}
	}
	return status(err)
}

func (h *handle) flock(kind uint32) error {
	how := unix.LOCK_UN
	switch kind {
	case unix.F_RDLCK:
		how = unix.LOCK_SH
	case unix.F_WRLCK:
		how = unix.LOCK_EX
	}
	h.flocked = true
	return unix.Flock(h.fd, how|unix.LOCK_NB)
}

func (fs *fileSystem) lockRecord(h *handle, in *fuse.LkIn) error {
	key := lockKey{h.node.file, in.Owner}
	if fs.locks[key] == nil {
		if in.Lk.Typ == unix.F_UNLCK {
			return nil
		}
		fd, err := fs.meter.open(policy.Read, func() (int, error) { return fs.openForLocks(h) })
		if err != nil {
			return unix.ENOLCK
		}
		fs.locks[key] = &lockHolder{fd: fd, via: h}
	}
	var lock syscall.Flock_t
	in.Lk.ToFlockT(&lock)
	return syscall.FcntlFlock(uintptr(fs.locks[key].fd), unix.F_OFD_SETLK, &lock)
}

// openForLocks opens h's file as widely as it may, since the process can go on
// to take the other kind of lock through another handle.
func (fs *fileSystem) openForLocks(h *handle) (int, error) {
	if h.writable() || fs.guard.Quiet().Write(fs.path(h.node)) == nil {
		if fd, err := fs.proc.reopen(h.fd, unix.O_RDWR); err == nil {
			return fd, nil
		}
	}
	if fd, err := fs.proc.reopen(h.fd, h.flags&unix.O_ACCMODE); err == nil {
		return fd, nil
	}
	// The file's mode no longer allows what the handle has.
	return dup(h.fd)
}

// Flush comes with each close, which ends the process's record locks on the file.
func (fs *fileSystem) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	fs.unlock(lockKey{fs.handles[in.Fh].node.file, in.LockOwner})
	return fuse.OK
}

// unlockHandle ends the locks that belong to an open file and not to a process.
func (fs *fileSystem) unlockHandle(h *handle) {
	if h.flocked {
		_ = h.flock(unix.F_UNLCK)
	}
	for key, holder := range fs.locks {
		if holder.via == h {
			fs.unlock(key)
		}
	}
}

// unlock does not leave it to close: a child that the daemon is starting, or
// the kernel's passthrough, may hold the description for longer.
func (fs *fileSystem) unlock(key lockKey) {
	if holder := fs.locks[key]; holder != nil {
		_ = unix.FcntlFlock(uintptr(holder.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		fs.meter.close(holder.fd)
		delete(fs.locks, key)
	}
}
