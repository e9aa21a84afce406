package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Hold keeps skill folders from being deleted, by any process, until it is
// released, collected as garbage, or its process ends. For each folder it has a
// read lock on one byte of the source folder, at the inode's number: that takes
// one descriptor for any number of skills, and no right to write.
type Hold struct {
	sources map[string]*os.File
}

// Of returns the source whose store has this real path as a version, or "".
func Of(dir string) string {
	all := filepath.Dir(filepath.Dir(dir))
	if source := filepath.Dir(filepath.Dir(all)); filepath.Join(source, versions) == all {
		return source
	}
	return ""
}

// Add holds the real folder dir, which was found at name in a source. It returns
// the inode, and false if name no longer leads there: the hold came too late.
func (h *Hold) Add(source, name, dir string) (uint64, bool) {
	info, err := os.Lstat(dir)
	if err != nil {
		return 0, false
	}
	file, tried := h.sources[source]
	if !tried {
		if h.sources == nil {
			h.sources = map[string]*os.File{}
		}
		file, _ = os.Open(source)
		h.sources[source] = file
	}
	if file != nil {
		// Where this fails, so does the test in held, and nothing is deleted.
		_ = unix.FcntlFlock(file.Fd(), setLock, byteOf(info, unix.F_RDLCK))
	}
	now, err := os.Stat(name)
	return info.Sys().(*syscall.Stat_t).Ino, err == nil && os.SameFile(info, now)
}

// Release ends the hold.
func (h *Hold) Release() {
	for _, file := range h.sources {
		_ = file.Close()
	}
}

func (s *Store) held(id string) bool {
	folders, _ := os.ReadDir(s.path(versions, id))
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil {
			return true
		}
		lock := byteOf(info, unix.F_WRLCK)
		if unix.FcntlFlock(s.lock.Fd(), getLock, lock) != nil || lock.Type != unix.F_UNLCK {
			return true
		}
	}
	return false
}

func byteOf(info fs.FileInfo, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(info.Sys().(*syscall.Stat_t).Ino % (1 << 62)), Len: 1}
}
