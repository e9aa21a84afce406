package gate

import (
	"path"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/policy"
)

// compositeFS is the state of a Composite's mount. It implements no write.
type compositeFS struct {
	fuse.RawFileSystem
	*Composite
	loop
	process   fuse.Owner
	synthetic map[string]*syntheticDir

	tree    string // the current one, if any; see enter
	host    *host
	restore func() error
	kept    map[string]*host

	lastID uint64
	nodes  map[uint64]*sharedNode
	byPath map[string]*sharedNode
	meter  meter
}

type syntheticDir struct {
	inode uint64
	names []string
}

// sharedNode is one file at one path. Nothing writes, so all who open it can share a
// descriptor or a listing.
type sharedNode struct {
	id, lookups uint64
	path        string
	file        identity
	opens       int
	fd          int // of a regular file, while it is open
	listing     []fuse.DirEntry
}

func newCompositeFS(c *Composite, dev device, process fuse.Owner) *compositeFS {
	root := &sharedNode{id: fuse.FUSE_ROOT_ID, path: c.Target}
	fs := &compositeFS{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		Composite:     c,
		loop:          loop{dev: dev, held: held{approvals: c.Guard.Approvals}},
		process:       process,
		synthetic:     map[string]*syntheticDir{},
		kept:          map[string]*host{},
		lastID:        root.id,
		nodes:         map[uint64]*sharedNode{root.id: root},
		byPath:        map[string]*sharedNode{},
		meter:         meter{Budget: c.Budget, target: c.Target, guard: c.Guard},
	}
	for name := range c.Trees {
		if name != c.Target && c.treeOf(path.Dir(name)) != "" {
			continue
		}
		for known := false; !known && len(name) > len(c.Target); name = path.Dir(name) {
			dir := path.Dir(name)
			if known = fs.synthetic[dir] != nil; !known {
				fs.synthetic[dir] = &syntheticDir{inode: 1<<63 + uint64(len(fs.synthetic))}
			}
			fs.synthetic[dir].names = append(fs.synthetic[dir].names, path.Base(name))
		}
	}
	return fs
}

func (fs *compositeFS) close() error {
	for _, n := range fs.nodes {
		if n.opens > 0 && n.file.kind == unix.S_IFREG {
			fs.meter.close(n.fd)
		}
	}
	fs.meter.shrinkNodes(0)
	for _, h := range fs.kept {
		defer h.close()
	}
	return fs.leave()
}

func (fs *compositeFS) describe(st *unix.Stat_t, out *fuse.Attr) {
	*out = attributes(st, 0, fs.process)
	out.Atime, out.Atimensec, out.Ctime, out.Ctimensec, out.Nlink, out.Blksize = out.Mtime, 0, out.Mtime, 0, 1, 0
}

// verify refuses a file that has taken the node's place. ESTALE makes the kernel
// look the path up again.
func (n *sharedNode) verify(st *unix.Stat_t, err error) error {
	if err == nil && n.id != fuse.FUSE_ROOT_ID && identify(st) != n.file {
		return unix.ESTALE
	}
	return err
}

func (fs *compositeFS) Lookup(_ <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	dir := fs.nodes[in.NodeId].path
	name := path.Join(dir, base)
	if base == "." || base == ".." || fs.Guard.Hides(name) {
		return fuse.ENOENT
	}
	var st unix.Stat_t
	if err := fs.stat(name, &st); err != nil {
		return status(err)
	}
	if err := fs.Guard.Lookup(name); err != nil {
		return status(err)
	}
	if err := fs.checkSpelling(dir, base); err != nil {
		return status(err)
	}
	n := fs.byPath[name]
	if n == nil || n.file != identify(&st) {
		if err := fs.meter.growNodes(policy.Read, len(fs.nodes)+1); err != nil {
			return status(err)
		}
		fs.lastID++
		n = &sharedNode{id: fs.lastID, path: name, file: identify(&st)}
		fs.nodes[n.id], fs.byPath[name] = n, n
	}
	n.lookups++
	out.NodeId = n.id
	fs.describe(&st, &out.Attr)
	out.SetEntryTimeout(cacheTime)
	out.SetAttrTimeout(cacheTime)
	return fuse.OK
}

func (fs *compositeFS) Forget(id, lookups uint64) {
	if n := fs.nodes[id]; n != nil && id != fuse.FUSE_ROOT_ID {
		n.lookups -= lookups
		fs.drop(n)
	}
}

// drop forgets a node that is no longer in use. A release can follow the forget.
func (fs *compositeFS) drop(n *sharedNode) {
	if n.lookups > 0 || n.opens > 0 || n.id == fuse.FUSE_ROOT_ID {
		return
	}
	delete(fs.nodes, n.id)
	fs.meter.shrinkNodes(len(fs.nodes))
	if fs.byPath[n.path] == n {
		delete(fs.byPath, n.path)
	}
}

func (fs *compositeFS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	var st unix.Stat_t
	var err error
	if n.opens > 0 && n.file.kind == unix.S_IFREG {
		err = unix.Fstat(n.fd, &st)
	} else {
		err = n.verify(&st, fs.stat(n.path, &st))
	}
	fs.describe(&st, &out.Attr)
	out.SetTimeout(cacheTime)
	return status(err)
}

// use calls do with a descriptor of the node's file.
func (fs *compositeFS) use(n *sharedNode, do func(pathFD int) error) error {
	var st unix.Stat_t
	pathFD, err := fs.openPath(n.path, &st)
	if err != nil {
		return err
	}
	defer unix.Close(pathFD)
	if err := n.verify(&st, nil); err != nil {
		return err
	}
	return do(pathFD)
}

func (fs *compositeFS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	var target []byte
	err := fs.use(fs.nodes[in.NodeId], func(pathFD int) (err error) {
		target, err = readlink(pathFD)
		return err
	})
	return target, status(err)
}

func (fs *compositeFS) Open(_ <-chan struct{}, in *fuse.OpenIn, _ *fuse.OpenOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	if in.Flags&unix.O_ACCMODE != unix.O_RDONLY {
		return fuse.EROFS
	}
	if n.file.kind != unix.S_IFREG {
		return fuse.EACCES
	}
	err := fs.Guard.Read(n.path)
	if err == nil && n.opens == 0 {
		err = fs.use(n, func(pathFD int) (err error) {
			n.fd, err = fs.meter.open(policy.Read, func() (int, error) { return fs.host.reopen(pathFD, unix.O_RDONLY) })
			return err
		})
	}
	if err == nil {
		n.opens++
	}
	return status(err)
}

func (fs *compositeFS) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	return fuse.ReadResultFd(uintptr(fs.nodes[in.NodeId].fd), int64(in.Offset), len(buffer)), fuse.OK
}

func (fs *compositeFS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	n := fs.nodes[in.NodeId]
	if n.opens--; n.opens > 0 {
		return
	}
	if n.file.kind == unix.S_IFREG {
		fs.meter.close(n.fd)
	}
	n.listing = nil
	fs.drop(n)
}

func (fs *compositeFS) ReleaseDir(in *fuse.ReleaseIn) { fs.Release(nil, in) }

func (fs *compositeFS) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, _ *fuse.OpenOut) fuse.Status {
	n := fs.nodes[in.NodeId]
	err := fs.Guard.Read(n.path)
	if err == nil && n.opens == 0 {
		n.listing, err = fs.list(n)
	}
	if err == nil {
		n.opens++
	}
	return status(err)
}

// list leaves the types and inode numbers of the items for a lookup to tell.
func (fs *compositeFS) list(n *sharedNode) (listing []fuse.DirEntry, err error) {
	var names []string
	if folder := fs.synthetic[n.path]; folder != nil {
		names = slices.Sorted(slices.Values(folder.names))
	} else {
		err = fs.use(n, func(pathFD int) error {
			items, err := fs.host.list(pathFD)
			for _, item := range items {
				names = append(names, item.Name())
			}
			return err
		})
	}
	listing = []fuse.DirEntry{{Name: ".", Mode: unix.S_IFDIR}, {Name: "..", Mode: unix.S_IFDIR}}
	for _, name := range names {
		if fs.Guard.Shows(path.Join(n.path, name)) {
			listing = append(listing, fuse.DirEntry{Name: name})
		}
	}
	return listing, err
}

func (fs *compositeFS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	listing := fs.nodes[in.NodeId].listing
	for i := in.Offset; i < uint64(len(listing)); i++ {
		item := listing[i]
		item.Off = i + 1
		if !out.AddDirEntry(item) {
			break
		}
	}
	return fuse.OK
}

func (fs *compositeFS) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: 4096, Frsize: 4096, NameLen: unix.NAME_MAX}
	return fuse.OK
}
