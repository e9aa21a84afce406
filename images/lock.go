package images

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// folderLock is an advisory lock on a folder. It holds between processes, and
// ends with the process that has it.
type folderLock struct {
	file *os.File
	once sync.Once
}

// lockFolder locks dir in one of flock's ways. A folder that was moved away
// while this waited counts as missing.
func lockFolder(dir string, how int) (*folderLock, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err == nil && !isAt(file, dir) {
		err = fs.ErrNotExist
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return &folderLock{file: file}, nil
}

func isAt(file *os.File, name string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(name)
	return err == nil && os.SameFile(opened, named)
}

// Close unlocks first, as a child between fork and exec shares the descriptor.
func (l *folderLock) Close() (err error) {
	l.once.Do(func() { err = errors.Join(unix.Flock(int(l.file.Fd()), unix.LOCK_UN), l.file.Close()) })
	return err
}
