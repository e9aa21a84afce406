package hostfs

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_RDONLY

func open(name string, flags int) (int, error) {
	for {
		if fd, err := unix.Open(name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW_ANY, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func createUnnamed(int) (int, error) { return -1, unix.EOPNOTSUPP }

func linkUnnamed(*os.File, int, string) error { return unix.EOPNOTSUPP }

// Now returns the earliest time that a change made from now on can be stamped with.
func Now() time.Time { return time.Now() }
