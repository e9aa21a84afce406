package gate

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/mounts/internal/guard"
	"skilld/policy"
)

// cacheTime is how long the kernel may remember that a name exists, and its
// attributes. An open or a lock always sees the present.
const cacheTime = time.Second

// fileSystem is the state of one mount. Only the loop's goroutine uses it.
type fileSystem struct {
	fuse.RawFileSystem // answers ENOSYS to all that is not implemented here
	loop

	host        *host
	guard       *guard.Guard
	target      string
	process     fuse.Owner
	passthrough bool

	lastID  uint64 // of nodes and handles; none is used twice
	nodes   map[uint64]*node
	names   map[nameKey]*node
	handles map[uint64]*handle
	locks   map[lockKey]*lockHolder
	meter   meter
}

// node is a name that the kernel knows. Each hard link has its own.
type node struct {
	nameKey
	id      uint64
	lookups uint64
	file    identity
	attr    fuse.Attr // as last told to the kernel
	// unlinked holds a file that the script removed or replaced, for as long as
	// the kernel can ask about it; 0 if none. A later rename of its folder could
	// not see it, so it is judged by the path that it had.
	unlinked int
	lastPath string

	handles map[uint64]*handle
	backing int32 // shared by all handles; 0 without passthrough
	shmLock int   // see lockSharedMemory; 0 if none
}

type nameKey struct {
	parent *node
	name   string
}

func newFileSystem(g *Gate, dev device, process fuse.Owner) (*fileSystem, error) {
	h, err := openHost(g.Source)
	if err != nil {
		return nil, err
	}
	if g.InShared {
		if err := h.lockWithParent(); err != nil {
			h.close()
			return nil, err
		}
	}
	root := &node{id: fuse.FUSE_ROOT_ID, file: identify(&h.stat)}
	return &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		loop:          loop{dev: dev, held: held{approvals: g.Guard.Approvals}},
		host:          h,
		guard:         g.Guard,
		target:        g.Target,
		process:       process,
		passthrough:   !g.noPassthrough && unix.Geteuid() == 0,
		lastID:        root.id,
		nodes:         map[uint64]*node{root.id: root},
		names:         map[nameKey]*node{},
		handles:       map[uint64]*handle{},
		locks:         map[lockKey]*lockHolder{},
		meter:         meter{Budget: g.Budget, target: g.Target, guard: g.Guard},
	}, nil
}

func (fs *fileSystem) close() {
	for id := range fs.handles {
		fs.release(id)
	}
	for id, n := range fs.nodes {
		fs.Forget(id, n.lookups)
	}
	fs.meter.shrinkNodes(0)
	fs.host.close()
}

// status turns an error of the host or the guard into the kernel's answer.
func status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fuse.Status(errno)
	}
	return fuse.EIO
}

// rel returns the name's path beneath the source. Renames can nest folders
// without bound, so it stops at a length that the host refuses to resolve.
func (k nameKey) rel() string {
	names := make([]string, 0, 8)
	for length := 0; k.parent != nil && length <= unix.PathMax; k = k.parent.nameKey {
		names = append(names, k.name)
		length += len(k.name) + 1
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// path returns the container path by which a node is judged.
func (fs *fileSystem) path(n *node) string {
	if n.unlinked != 0 {
		return n.lastPath
	}
	return path.Join(fs.target, n.rel())
}

func (fs *fileSystem) attached(n *node) bool { return n.parent == nil || fs.names[n.nameKey] == n }

// openPath returns a descriptor, for the caller to close, of the file at a node's
// path. ESTALE makes the kernel look the path up again.
func (fs *fileSystem) openPath(n *node, st *unix.Stat_t) (int, error) {
	if n.unlinked != 0 && unix.Fstat(n.unlinked, st) == nil {
		return dup(n.unlinked)
	}
	if !fs.attached(n) {
		return -1, unix.ESTALE // someone else moved it, so its verdict is unknown
	}
	fd, err := fs.host.openPath(n.rel(), st)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return -1, unix.ESTALE
	}
	if err == nil && !n.follow(st) {
		_ = unix.Close(fd)
		return -1, unix.ESTALE
	}
	return fd, err
}

// unlinkNode runs change, which takes a name from its file, and keeps that file
// within reach: an open may be on its way, or a process may hold it.
func (fs *fileSystem) unlinkNode(key nameKey, change func() error) error {
	n := fs.names[key]
	if n == nil {
		return change()
	}
	var st unix.Stat_t
	fd, openErr := fs.meter.openIfFree(func() (int, error) { return fs.openPath(n, &st) })
	err := change()
	if err == nil {
		delete(fs.names, key)
	}
	switch {
	case openErr != nil:
	case err != nil:
		fs.meter.close(fd)
	default:
		n.lastPath = fs.path(n)
		n.unlinked = fd
	}
	return err
}

// stat describes a node's open file, or else the one at its path.
func (fs *fileSystem) stat(n *node, st *unix.Stat_t) error {
	for _, h := range n.handles {
		return unix.Fstat(h.fd, st)
	}
	fd, err := fs.openPath(n, st)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}

// follow reports whether the node can stand for st, the file now at its path.
// An open node stays with the file that was opened.
func (n *node) follow(st *unix.Stat_t) bool {
	file := identify(st)
	if len(n.handles) == 0 && file.kind == n.file.kind {
		n.file = file
	}
	return file == n.file
}

// entry is a name in a host folder, which stays open until close.
type entry struct {
	nameKey
	dir  int
	path string // in the container
}

func (fs *fileSystem) entry(parent uint64, name string) (entry, error) {
	// The kernel sends neither, but would be led out of the source by one.
	if name == "." || name == ".." {
		return entry{}, unix.EINVAL
	}
	key := nameKey{fs.nodes[parent], name}
	if key.parent.unlinked != 0 {
		return entry{}, unix.ENOENT
	}
	var st unix.Stat_t
	dir, err := fs.openPath(key.parent, &st)
	return entry{key, dir, path.Join(fs.path(key.parent), name)}, err
}

func (e entry) close() { _ = unix.Close(e.dir) }

func (e entry) stat(st *unix.Stat_t) error {
	return unix.Fstatat(e.dir, e.name, st, unix.AT_SYMLINK_NOFOLLOW)
}

// register tells the kernel of the file st at a name.
func (fs *fileSystem) register(key nameKey, st *unix.Stat_t, out *fuse.EntryOut) *node {
	n := fs.names[key]
	if n == nil || !n.follow(st) {
		fs.lastID++
		n = &node{nameKey: key, id: fs.lastID, file: identify(st)}
		fs.nodes[n.id], fs.names[key] = n, n
	}
	n.lookups++
	out.NodeId = n.id
	out.SetEntryTimeout(cacheTime)
	out.SetAttrTimeout(fs.describe(n, st, &out.Attr))
	return n
}

func (fs *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	e, err := fs.entry(in.NodeId, name)
	if err != nil {
		return status(err)
	}
	defer e.close()
	if fs.guard.Hides(e.path) {
		return fuse.ENOENT
	}
	var st unix.Stat_t
	if err := e.stat(&st); err != nil {
		if errors.Is(err, unix.ENOENT) {
			delete(fs.names, e.nameKey)
		}
		return status(err)
	}
	if err := fs.guard.Lookup(e.path); err != nil {
		return status(err)
	}
	if err := fs.host.checkSpelling(e.dir, name); err != nil {
		return status(err)
	}
	if fs.names[e.nameKey] == nil {
		if err := fs.meter.growNodes(policy.Read, len(fs.nodes)+1); err != nil {
			return status(err)
		}
	}
	fs.register(e.nameKey, &st, out)
	return fuse.OK
}

func (fs *fileSystem) Forget(id, lookups uint64) {
	n := fs.nodes[id]
	if n == nil || n.parent == nil {
		return
	}
	if n.lookups -= lookups; n.lookups == 0 {
		delete(fs.nodes, id)
		fs.meter.shrinkNodes(len(fs.nodes))
		if n.unlinked != 0 {
			fs.meter.close(n.unlinked)
		}
		if fs.attached(n) {
			delete(fs.names, n.nameKey)
		}
	}
}
