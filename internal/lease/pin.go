package lease

import (
	"os"

	"golang.org/x/sys/unix"
)

// keys is how many different keys there are. A key is an offset, and so signed.
const keys = 1 << 62

// Pin marks a key as in use until the lease is released. A pin is a read lock on
// one byte of the leased folder, so any number of them take one descriptor and
// no right to write. Pins and flocks do not conflict.
func (l *Lease) Pin(key uint64) error {
	l.pinned = true
	pin := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(key % keys), Len: 1}
	return os.NewSyscallError("lock", unix.FcntlFlock(uintptr(l.fd), setLock, &pin))
}

// Pinned reports whether another lease on this folder has pinned the key.
func (l *Lease) Pinned(key uint64) (bool, error) {
	pin, err := l.conflict(int64(key%keys), 1)
	return pin.Type != unix.F_UNLCK, err
}

// conflict returns one of the others' pins in a range, or a lock of type F_UNLCK.
func (l *Lease) conflict(start, length int64) (unix.Flock_t, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: length}
	err := unix.FcntlFlock(uintptr(l.fd), getLock, &lock)
	return lock, os.NewSyscallError("test a lock", err)
}
