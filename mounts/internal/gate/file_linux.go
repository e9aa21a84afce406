package gate

import (
	"errors"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/policy"
)

// handle is an open file or folder. Its descriptor has only the access that
// was judged, so the requests that use it need no verdict.
type handle struct {
	id      uint64
	node    *node
	fd      int
	flags   int
	flocked bool
}

// openFlags are those of the script's that reach the host. The kernel truncates
// with a request of its own, and each write says whether it appends.
const openFlags = unix.O_ACCMODE | unix.O_SYNC | unix.O_DSYNC

func (h *handle) writable() bool { return h.flags&unix.O_ACCMODE != unix.O_RDONLY }

func (fs *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	if n.file.kind != unix.S_IFREG {
		return fuse.EACCES
	}
	flags := int(in.Flags) & openFlags
	var st unix.Stat_t
	if err := fs.open(n, flags, &st, out); err != nil {
		return status(err)
	}
	if flags&unix.O_ACCMODE == unix.O_RDONLY && fs.preload(fs.handles[out.Fh], st.Size) {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	return fuse.OK
}

// maxPreload is the size up to which a file is likely to be read whole, and cheap to.
const maxPreload = 32 << 10

// preload hands the kernel a small file as it is now, which saves the request to read it.
// The kernel must know its size, and nobody else may have it open.
func (fs *fileSystem) preload(h *handle, size int64) bool {
	if n := h.node; n.backing != 0 || len(n.handles) > 1 || !n.cached || size == 0 || size > maxPreload {
		return false
	}
	// The script may never read it. Only the file's owner can ask for this.
	_, _ = unix.FcntlInt(uintptr(h.fd), unix.F_SETFL, unix.O_NOATIME)
	n, _ := unix.Pread(h.fd, fs.scratch[:size+1], 0)
	return int64(n) == size && fs.dev.store(h.node.id, fs.scratch[:n]) == nil
}

func (fs *fileSystem) open(n *node, flags int, st *unix.Stat_t, out *fuse.OpenOut) error {
	p, access, op := fs.path(n), flags&unix.O_ACCMODE, policy.Read
	if access != unix.O_RDONLY {
		op = policy.Write
		if err := fs.guard.Write(p); err != nil {
			return err
		}
	}
	if access != unix.O_WRONLY {
		if err := fs.guard.Read(p); err != nil {
			return err
		}
	}
	pathFD, err := fs.openPath(n, st)
	if err != nil {
		return err
	}
	if pathFD == noFD {
		return fs.newHandle(n, noFD, flags, out)
	}
	defer fs.closeLater(pathFD)
	fd, err := fs.meter.open(op, func() (int, error) { return fs.proc.reopen(pathFD, flags) })
	if err != nil {
		return err
	}
	// A write through a mapping would leave the bits on the script's own code.
	if access != unix.O_RDONLY && st.Mode&setID != 0 {
		if err := unix.Fchmod(fd, st.Mode&^setID); err != nil {
			fs.meter.close(fd)
			return err
		}
	}
	if fs.changed(n, st) {
		fs.dropAttributes(n)
	}
	return fs.newHandle(n, fd, flags, out)
}

func (fs *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	e, err := fs.entry(in.NodeId, name)
	if err != nil {
		return status(err)
	}
	defer fs.closeLater(e.dir)
	flags := int(in.Flags) & openFlags
	if err = fs.guard.Create(e.path, false); err == nil && flags&unix.O_ACCMODE != unix.O_WRONLY {
		err = fs.guard.Read(e.path)
	}
	if err != nil {
		return status(err)
	}
	if in.Mode&setID != 0 {
		return fuse.EPERM
	}
	if err := fs.meter.growNodes(policy.Write, len(fs.nodes)+1); err != nil {
		return status(err)
	}
	// O_EXCL follows no symlink and opens nothing that was there.
	fd, err := fs.meter.open(policy.Write, func() (int, error) {
		return unix.Openat(e.dir, name, flags|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, in.Mode&0o1777)
	})
	if errors.Is(err, unix.EEXIST) && in.Flags&unix.O_EXCL == 0 {
		err = unix.ESTALE // someone else was first, so the kernel should open theirs
	}
	if err != nil {
		return status(err)
	}
	var st unix.Stat_t
	if err := fs.restoreMode(fd, in.Mode, &st); err != nil {
		fs.meter.close(fd)
		return status(err)
	}
	n := fs.register(e, &st, &out.EntryOut)
	if err := fs.newHandle(n, fd, flags, &out.OpenOut); err != nil {
		fs.Forget(n.id, 1)
		return status(err)
	}
	return fuse.OK
}

// newHandle takes over fd.
func (fs *fileSystem) newHandle(n *node, fd, flags int, out *fuse.OpenOut) error {
	if len(n.handles) == 0 && n.file.kind == unix.S_IFREG {
		if fs.passthrough {
			n.backing = fs.dev.openBacking(fd)
		}
		if err := fs.lockSharedMemory(n, fd); err != nil {
			fs.meter.close(fd)
			return err
		}
	}
	if n.handles == nil {
		n.handles = map[uint64]*handle{}
	}
	fs.lastID++
	h := &handle{id: fs.lastID, node: n, fd: fd, flags: flags}
	fs.handles[h.id], n.handles[h.id] = h, h
	out.Fh = h.id
	// A flush only ends record locks. Those taken later through this handle end with its release.
	if n.file.kind == unix.S_IFREG && !h.writable() && len(fs.locks) == 0 {
		out.OpenFlags |= fuse.FOPEN_NOFLUSH
	}
	if n.backing != 0 {
		out.BackingID = n.backing
		out.OpenFlags |= fuse.FOPEN_PASSTHROUGH
	} else if fs.directWrites && flags&unix.O_ACCMODE == unix.O_WRONLY {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO // saves a copy into a second page cache
	}
	return nil
}

// lockSharedMemory keeps a second gate out of the file that SQLite maps for a
// database in WAL mode. Without passthrough each would map its own copy, and
// between them they would corrupt the database.
func (fs *fileSystem) lockSharedMemory(n *node, fd int) error {
	if n.backing != 0 || !fs.hostLocks || !strings.HasSuffix(n.name, "-shm") {
		return nil
	}
	lock, err := fs.meter.open(policy.Read, func() (int, error) { return fs.proc.reopen(fd, unix.O_RDONLY) })
	if err != nil {
		return err
	}
	if unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB) != nil {
		fs.meter.close(lock)
		return unix.EBUSY
	}
	n.shmLock = lock
	return nil
}

func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) { fs.release(in.Fh) }

func (fs *fileSystem) release(id uint64) {
	h := fs.handles[id]
	n := h.node
	fs.unlockHandle(h)
	if h.fd != noFD {
		fs.meter.descriptors.Give(1)
	}
	fs.closeLater(h.fd)
	delete(fs.handles, id)
	delete(n.handles, id)
	if len(n.handles) > 0 {
		return
	}
	if n.backing != 0 {
		fs.chores.backings = append(fs.chores.backings, n.backing)
	}
	if n.shmLock != 0 {
		_ = unix.Flock(n.shmLock, unix.LOCK_UN)
		fs.meter.close(n.shmLock)
	}
	n.handles, n.backing, n.shmLock = nil, 0, 0
}

func (fs *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	return fuse.ReadResultFd(uintptr(fs.handles[in.Fh].fd), int64(in.Offset), len(buffer)), fuse.OK
}

func (fs *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	flags := 0
	// The kernel's idea of the end is old if someone else appends too.
	if in.Flags&unix.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		flags = unix.RWF_APPEND
	}
	n, err := unix.Pwritev2(fs.handles[in.Fh].fd, [][]byte{data}, int64(in.Offset), flags)
	return uint32(max(n, 0)), status(err)
}

func (fs *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	const dataOnly = 1
	if in.FsyncFlags&dataOnly != 0 {
		return status(unix.Fdatasync(fs.handles[in.Fh].fd))
	}
	return status(unix.Fsync(fs.handles[in.Fh].fd))
}

func (fs *fileSystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return status(unix.Fallocate(fs.handles[in.Fh].fd, in.Mode, int64(in.Offset), int64(in.Length)))
}

func (fs *fileSystem) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	offset, err := unix.Seek(fs.handles[in.Fh].fd, int64(in.Offset), int(in.Whence))
	out.Offset = uint64(offset)
	return status(err)
}
