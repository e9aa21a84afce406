package hostfs

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

func open(name string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	for {
		if fd, err := unix.Openat2(unix.AT_FDCWD, name, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func createUnnamed(dir int) (int, error) {
	return unix.Openat(dir, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
}

func linkUnnamed(f *os.File, dir int, name string) error {
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(f.Fd())), dir, name, unix.AT_SYMLINK_FOLLOW)
}

// Now returns the earliest time that a change made from now on can be stamped
// with. That clock moves in steps of some milliseconds.
func Now() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return time.Unix(now.Unix())
}
