// Package hostfs reaches host files that a script may be changing at the same
// time. Paths are absolute, and no symlink is followed anywhere in them, so a
// racing swap makes a call fail and never leads it elsewhere. Errors are bare
// errnos, which hold no host path.
package hostfs

import (
	"errors"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// Info is what the host says of a file.
type Info struct {
	Mode              uint32 // type and permissions, as in stat(2)
	UID, GID          uint32
	Inode             uint64
	Size              int64
	Modified, Changed time.Time
}

// Is reports whether the file has a type such as unix.S_IFDIR.
func (i Info) Is(fileType uint32) bool { return i.Mode&unix.S_IFMT == fileType }

func infoOf(st *unix.Stat_t) Info {
	return Info{
		Mode: uint32(st.Mode), //nolint:unconvert // 16 bits on macOS
		UID:  st.Uid, GID: st.Gid, Inode: st.Ino, Size: st.Size,
		Modified: time.Unix(st.Mtim.Unix()), Changed: time.Unix(st.Ctim.Unix()),
	}
}

func statAt(dir int, name string) (Info, error) {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return infoOf(&st), err
}

func stat(fd int) (Info, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return infoOf(&st), err
}

// inParent calls do with name's folder, open, and its last segment.
func inParent(name string, do func(dir int, base string) error) error {
	dir, err := open(path.Dir(name), searchOnly|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, path.Base(name))
}

// Lstat describes name, and says where it points if it is a symlink.
func Lstat(name string) (info Info, link string, err error) {
	err = inParent(name, func(dir int, base string) error {
		if info, err = statAt(dir, base); err != nil || !info.Is(unix.S_IFLNK) {
			return err
		}
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, base, buf)
		link = string(buf[:max(n, 0)])
		return err
	})
	return info, link, err
}

// Open opens a regular file for reading, under another name for its errors. It
// fails with ENXIO on anything else, and never waits.
func Open(name, as string) (*os.File, Info, error) {
	fd, err := open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, Info{}, err
	}
	info, err := stat(fd)
	if err == nil && !info.Is(unix.S_IFREG) {
		err = unix.ENXIO
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, Info{}, err
	}
	return os.NewFile(uintptr(fd), as), info, nil
}

// ReadDir describes at most limit items of a folder, by name.
func ReadDir(name string, limit int) (items map[string]Info, more bool, err error) {
	fd, err := open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, false, err
	}
	dir := os.NewFile(uintptr(fd), "folder")
	defer dir.Close()
	names, err := dir.Readdirnames(limit + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	items = make(map[string]Info, len(names))
	for _, base := range names[:min(len(names), limit)] {
		if info, err := statAt(fd, base); err == nil {
			items[base] = info
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, false, err
		}
	}
	return items, len(names) > limit, nil
}

// Remove deletes a file, a symlink or an empty folder.
func Remove(name string, folder bool) error {
	return inParent(name, func(dir int, base string) error {
		if folder {
			return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(dir, base, 0)
	})
}

// Mkdir durably makes a folder with the given file's owner, unless it exists.
func Mkdir(name string, owner Info) error {
	return inParent(name, func(dir int, base string) error {
		err := unix.Mkdirat(dir, base, 0o755)
		if errors.Is(err, unix.EEXIST) {
			return nil
		}
		if err == nil && os.Geteuid() == 0 {
			err = unix.Fchownat(dir, base, int(owner.UID), int(owner.GID), unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			return err
		}
		return syncFolder(dir)
	})
}

func syncFolder(dir int) error {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fsync(fd)
}
