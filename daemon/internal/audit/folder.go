package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const currentFile = "audit.jsonl"

// patience bounds the wait for the lock, which a suspended process may hold.
var patience = 10 * time.Second

// folder is the log's folder.
type folder string

func folderIn(state string) folder { return folder(filepath.Join(state, "audit")) }

func (f folder) path(name ...string) string { return filepath.Join(string(f), filepath.Join(name...)) }

func (f folder) rotated(number uint64) string { return f.path(fmt.Sprintf("audit-%08d.jsonl", number)) }

// numbers returns those of the rotated files, the oldest first.
func (f folder) numbers() ([]uint64, error) {
	entries, err := os.ReadDir(string(f))
	var numbers []uint64
	for _, e := range entries {
		digits := strings.TrimSuffix(strings.TrimPrefix(e.Name(), "audit-"), ".jsonl")
		if n, err := strconv.ParseUint(digits, 10, 63); err == nil && f.rotated(n) == f.path(e.Name()) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// lock takes the folder's flock and returns what releases it. Patience counts
// from asked, so that the waits of a queue do not add up.
func (f folder) lock(how int, asked time.Time) (func(), error) {
	fd, err := unix.Open(string(f), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: string(f), Err: err}
	}
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		err := unix.Flock(fd, how|unix.LOCK_NB)
		if err == nil {
			return func() { release(fd) }, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			if time.Since(asked) < patience {
				time.Sleep(pause)
				continue
			}
			err = fmt.Errorf("another process has held it for %s; is a skilld suspended?", patience)
		}
		_ = unix.Close(fd)
		return nil, &fs.PathError{Op: "lock", Path: string(f), Err: err}
	}
}

func release(fd int) {
	// Closing is not enough: a child between fork and exec shares the lock.
	_ = unix.Flock(fd, unix.LOCK_UN)
	_ = unix.Close(fd)
}

// openRegular opens a file of the log. Records sent to a FIFO or a device
// would hang the writer or be lost.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flags|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
