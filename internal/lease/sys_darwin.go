package lease

// F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>, which package unix lacks.
const (
	setLock = 90
	getLock = 92
)

// checkFileLocks trusts the mount: macOS does not list the options of NFS.
func checkFileLocks(string) error { return nil }
