package gate

import (
	"path"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/mounts/internal/guard"
	"skilld/policy"
)

// add makes a name with create, once the guard allows it, and registers it.
func (fs *fileSystem) add(parent uint64, name string, mode uint32, out *fuse.EntryOut, create func(entry) error) fuse.Status {
	e, err := fs.entry(parent, name)
	if err != nil {
		return status(err)
	}
	defer fs.closeLater(e.dir)
	if err := fs.guard.Create(e.path, mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return status(err)
	}
	if mode&setID != 0 {
		return fuse.EPERM
	}
	if err := fs.meter.growNodes(policy.Write, len(fs.nodes)+1); err != nil {
		return status(err)
	}
	if err := create(e); err != nil {
		return status(err)
	}
	fd, err := unix.Openat(e.dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return status(err)
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := fs.restoreMode(fd, mode, &st); err != nil {
		return status(err)
	}
	fs.register(e, &st, out)
	return fuse.OK
}

// restoreMode gives a new file the bits that the daemon's umask took. The kernel
// has applied the script's.
func (fs *fileSystem) restoreMode(fd int, mode uint32, st *unix.Stat_t) error {
	if err := unix.Fstat(fd, st); err != nil {
		return err
	}
	missing := mode & 0o777 &^ st.Mode
	if missing != 0 && st.Mode&unix.S_IFMT == mode&unix.S_IFMT && fs.proc.chmod(fd, st.Mode|missing) == nil {
		return unix.Fstat(fd, st)
	}
	return nil
}

func (fs *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	mode := in.Mode & 0o1777
	return fs.add(in.NodeId, name, unix.S_IFDIR|mode, out, func(e entry) error {
		return unix.Mkdirat(e.dir, name, mode)
	})
}

func (fs *fileSystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.add(in.NodeId, name, in.Mode, out, func(e entry) error {
		switch in.Mode & unix.S_IFMT {
		case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
			return unix.Mknodat(e.dir, name, in.Mode, 0)
		}
		return unix.EPERM
	})
}

func (fs *fileSystem) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return fs.add(in.NodeId, name, unix.S_IFLNK, out, func(e entry) error {
		return unix.Symlinkat(target, e.dir, name)
	})
}

func (fs *fileSystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	old := fs.nodes[in.Oldnodeid]
	if err := fs.guard.Link(fs.path(old), path.Join(fs.path(fs.nodes[in.NodeId]), name)); err != nil {
		return status(err)
	}
	return fs.add(in.NodeId, name, old.file.kind, out, func(e entry) error {
		var st unix.Stat_t
		fd, err := fs.openPath(old, &st)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		defer fs.dropAttributes(old)
		// This follows the link in /proc, and no further.
		return unix.Linkat(int(fs.proc), strconv.Itoa(fd), e.dir, name, unix.AT_SYMLINK_FOLLOW)
	})
}

func (fs *fileSystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return status(fs.remove(in.NodeId, name, 0))
}

func (fs *fileSystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return status(fs.remove(in.NodeId, name, unix.AT_REMOVEDIR))
}

func (fs *fileSystem) remove(parent uint64, name string, flags int) error {
	e, err := fs.entry(parent, name)
	if err != nil {
		return err
	}
	defer fs.closeLater(e.dir)
	if err := fs.guard.Remove(e.path); err != nil {
		return err
	}
	return fs.unlinkNode(e.nameKey, func() error { return unix.Unlinkat(e.dir, name, flags) })
}

// move gives a name to n, or to no node.
func (fs *fileSystem) move(n *node, key nameKey) {
	key.attach(n)
	if n == nil {
		return
	}
	// Events that are still queued go by the old name, and the new folder may have no watch.
	fs.dropAttributes(n)
	if n.file.kind == unix.S_IFDIR {
		fs.moves++
	}
}

func (fs *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	var flags uint32
	if in.Opcode == opRename2 {
		flags = in.Flags
	}
	if flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EINVAL
	}
	from, err := fs.entry(in.NodeId, oldName)
	if err != nil {
		return status(err)
	}
	defer fs.closeLater(from.dir)
	to, err := fs.entry(in.Newdir, newName)
	if err != nil {
		return status(err)
	}
	defer fs.closeLater(to.dir)

	rename := func() error { return unix.Renameat2(from.dir, oldName, to.dir, newName, uint(flags)) }
	if flags&unix.RENAME_EXCHANGE != 0 {
		if err = fs.guard.Exchange(from.path, to.path, fs.beneath(from), fs.beneath(to)); err == nil {
			err = rename()
		}
	} else if err = fs.guard.Rename(from.path, to.path, fs.beneath(from)); err == nil {
		err = fs.unlinkNode(to.nameKey, rename)
	}
	if err != nil {
		return status(err)
	}
	moved, exchanged := from.node(), to.node()
	fs.move(moved, to.nameKey)
	fs.move(exchanged, from.nameKey)
	return fuse.OK
}

// beneath asks the host what is at e, since the kernel's idea of it may be old.
func (fs *fileSystem) beneath(e entry) guard.Walk {
	var st unix.Stat_t
	if err := e.stat(&st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	return walk(fs.source, e.rel())
}
