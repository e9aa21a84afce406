package store

import "golang.org/x/sys/unix"

// F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>, which package unix lacks.
const (
	setLock = 90
	getLock = 92
)

func exchange(a, b string) error { return unix.RenamexNp(a, b, unix.RENAME_SWAP) }
