package workspace

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// grantOwner gives a folder's owner full access. Before Linux 6.6 chmod cannot be
// told to leave a symlink alone, so it goes through a descriptor.
func grantOwner(dir int, name string) error {
	fd, err := unix.Openat(dir, name, openFolder|unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), 0o700)
}
