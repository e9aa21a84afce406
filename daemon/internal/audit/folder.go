package audit

import (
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

// lockTimeout bounds the wait for the folder's lease, which a suspended process may hold.
var lockTimeout = 10 * time.Second

// folder is the log's folder.
type folder string

func folderIn(state string) folder { return folder(filepath.Join(state, "audit")) }

func (f folder) path(name ...string) string { return filepath.Join(string(f), filepath.Join(name...)) }

func (f folder) rotated(number uint64) string { return f.path(fmt.Sprintf("audit-%08d.jsonl", number)) }

// numbers returns those of the rotated files, the oldest first, and the one that
// rotation will give the current file.
func (f folder) numbers() (numbers []uint64, next uint64, err error) {
	entries, err := os.ReadDir(string(f))
	var newest uint64
	for _, e := range entries {
		digits := strings.TrimSuffix(strings.TrimPrefix(e.Name(), "audit-"), ".jsonl")
		if n, err := strconv.ParseUint(digits, 10, 63); err == nil && f.rotated(n) == f.path(e.Name()) {
			numbers, newest = append(numbers, n), max(newest, n)
		}
	}
	slices.Sort(numbers)
	return numbers, newest + 1, err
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
