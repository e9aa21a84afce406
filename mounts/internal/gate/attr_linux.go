package gate

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const setID = unix.S_ISUID | unix.S_ISGID

func (fs *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	var st unix.Stat_t
	if h := n.anyHandle(); h != nil {
		if err := unix.Fstat(h.fd, &st); err != nil {
			return status(err)
		}
	} else if n.removed {
		// Held without a handle: as a FIFO, a working folder, or with O_PATH.
		out.Attr = n.attr
		out.Nlink = 0
		return fuse.OK
	} else {
		fd, err := fs.pin(n, &st)
		if err != nil {
			return status(err)
		}
		_ = unix.Close(fd)
	}
	out.SetTimeout(fs.describe(n, &st, &out.Attr))
	return fuse.OK
}

func (fs *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	var st unix.Stat_t
	var fd int
	var err error
	// A file that is open for writing has had its verdict.
	h := fs.handles[in.Fh]
	open := in.Valid&fuse.FATTR_FH != 0 && h.writable()
	if open {
		fd = h.fd
	} else {
		if err = fs.guard.Write(fs.path(n.nameKey)); err == nil {
			fd, err = fs.pin(n, &st)
		}
		if err != nil {
			return status(err)
		}
		defer unix.Close(fd)
	}

	if err := fs.setOwnerAndMode(n, fd, in); err != nil {
		return status(err)
	}
	if size, ok := in.GetSize(); ok {
		if open {
			err = unix.Ftruncate(fd, int64(size))
		} else {
			err = unix.Truncate("/proc/self/fd/"+strconv.Itoa(fd), int64(size))
		}
	}
	if err == nil && in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) != 0 {
		err = unix.UtimesNanoAt(fs.host.proc, strconv.Itoa(fd), []unix.Timespec{
			timespec(in.Valid, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
			timespec(in.Valid, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
		}, 0)
	}
	if err = errors.Join(err, unix.Fstat(fd, &st)); err != nil {
		return status(err)
	}
	out.SetTimeout(fs.describe(n, &st, &out.Attr))
	return fuse.OK
}

func (fs *fileSystem) setOwnerAndMode(n *node, fd int, in *fuse.SetAttrIn) error {
	if uid, ok := in.GetUID(); ok && uid != fs.process.Uid {
		return unix.EPERM
	}
	if gid, ok := in.GetGID(); ok && gid != fs.process.Gid {
		return unix.EPERM
	}
	mode, ok := in.GetMode()
	switch {
	case !ok:
		return nil
	case n.file.kind == unix.S_IFLNK:
		return unix.EOPNOTSUPP
	case n.file.kind != unix.S_IFDIR && mode&setID != 0:
		return unix.EPERM
	}
	return fs.host.chmod(fd, mode)
}

func timespec(valid, given, now uint32, sec uint64, nsec uint32) unix.Timespec {
	switch {
	case valid&given == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.Timespec{Sec: int64(sec), Nsec: int64(nsec)}
}

// Readlink needs no verdict: the kernel looks up where the link leads.
func (fs *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	var st unix.Stat_t
	fd, err := fs.pin(fs.nodes[in.NodeId], &st)
	if err != nil {
		return nil, status(err)
	}
	defer unix.Close(fd)
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	return target[:max(n, 0)], status(err)
}

func (fs *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	var st syscall.Statfs_t
	err := syscall.Fstatfs(fs.host.root, &st)
	out.FromStatfsT(&st)
	return status(err)
}
