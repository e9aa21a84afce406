package lease

import "golang.org/x/sys/unix"

// These locks belong to a descriptor, not to a process.
const (
	setLock = unix.F_OFD_SETLK
	getLock = unix.F_OFD_GETLK
)
