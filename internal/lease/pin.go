package lease

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Pin marks a key as in use until the lease is released. A pin is a read lock on
// one byte of the leased folder, so any number of them take one descriptor and
// no right to write. Pins and flocks do not conflict.
func (l *Lease) Pin(key uint64) error { return l.lockByte(key, unix.F_RDLCK) }

// Pinned reports whether another lease on this folder has pinned the key.
func (l *Lease) Pinned(key uint64) (bool, error) {
	lock := byteAt(key, unix.F_WRLCK)
	err := unix.FcntlFlock(uintptr(l.fd), getLock, lock)
	return lock.Type != unix.F_UNLCK, os.NewSyscallError("test a lock", err)
}

func (l *Lease) lockByte(key uint64, kind int16) error {
	l.pinned = true
	err := unix.FcntlFlock(uintptr(l.fd), setLock, byteAt(key, kind))
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return ErrHeld
	}
	return os.NewSyscallError("lock", err)
}

func byteAt(key uint64, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(key % (1 << 62)), Len: 1}
}
