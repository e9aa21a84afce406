package diskusage

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// permitReading lets the owner read and search a folder in dir, or dir itself if
// the name is empty. Restore leaves a mode that someone else has set since.
func permitReading(dir int, name string) (restore func() error, err error) {
	const permission = unix.S_IRUSR | unix.S_IXUSR
	fd, err := retry(func() (int, error) {
		if name == "" {
			return unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
		}
		return unix.Openat(dir, name, openRoot|unix.O_DIRECTORY, 0)
	})
	if err != nil {
		return nil, err
	}
	path := "/proc/self/fd/" + strconv.Itoa(fd)
	var was unix.Stat_t
	switch err = unix.Fstat(fd, &was); {
	case err != nil:
	case was.Mode&permission == permission:
		return func() error { return unix.Close(fd) }, nil
	case int(was.Uid) != unix.Geteuid():
		err = unix.EPERM
	default:
		err = unix.Chmod(path, was.Mode&^unix.S_IFMT|permission)
	}
	if errors.Is(err, unix.EROFS) { // no script can fill it either
		err = unix.EPERM
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return func() error {
		defer unix.Close(fd)
		var now unix.Stat_t
		if err := unix.Fstat(fd, &now); err != nil || now.Mode&0o777 != was.Mode&0o777|permission {
			return err
		}
		return unix.Chmod(path, was.Mode&^unix.S_IFMT)
	}, nil
}
