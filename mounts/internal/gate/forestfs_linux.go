package gate

import (
	"math/bits"
	"path"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// forestFS is the state of a Forest's mount. It implements no write.
type forestFS struct {
	fuse.RawFileSystem
	*Forest
	process fuse.Owner
	madeUp  map[string]*madeUpFolder
	failure error

	tree    string // the current one, if any; see enter
	host    *host
	restore func() error
	kept    map[string]*host

	lastID uint64
	leaves map[uint64]*leaf
	byPath map[string]*leaf
	budget budget
}

type madeUpFolder struct {
	inode uint64
	names []string
}

// leaf is one file at one path. Nothing writes, so all who open it can share a
// descriptor or a listing.
type leaf struct {
	id, lookups uint64
	path        string
	file        identity
	opens       int
	fd          int // of a regular file, while it is open
	listing     []fuse.DirEntry
}

func newForestFS(f *Forest, process fuse.Owner) *forestFS {
	root := &leaf{id: fuse.FUSE_ROOT_ID, path: f.Target}
	fs := &forestFS{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		Forest:        f,
		process:       process,
		madeUp:        map[string]*madeUpFolder{},
		kept:          map[string]*host{},
		lastID:        root.id,
		leaves:        map[uint64]*leaf{root.id: root},
		byPath:        map[string]*leaf{},
		budget:        newBudget(),
	}
	for name := range f.Trees {
		for known := false; !known && len(name) > len(f.Target); name = path.Dir(name) {
			dir := path.Dir(name)
			if known = fs.madeUp[dir] != nil; !known {
				fs.madeUp[dir] = &madeUpFolder{inode: 1<<63 + uint64(len(fs.madeUp))}
			}
			fs.madeUp[dir].names = append(fs.madeUp[dir].names, path.Base(name))
		}
	}
	return fs
}

func (fs *forestFS) close() error {
	for _, n := range fs.leaves {
		if n.opens > 0 && n.file.kind == unix.S_IFREG {
			fs.budget.close(n.fd)
		}
	}
	for _, h := range fs.kept {
		defer h.close()
	}
	return fs.leave()
}

func (fs *forestFS) describe(st *unix.Stat_t, out *fuse.Attr) {
	*out = fuse.Attr{
		Ino:       st.Ino ^ bits.RotateLeft64(st.Dev, 40),
		Size:      uint64(st.Size),
		Blocks:    uint64(st.Blocks),
		Mtime:     uint64(st.Mtim.Sec),
		Mtimensec: uint32(st.Mtim.Nsec),
		Mode:      st.Mode,
		Nlink:     1,
		Owner:     fs.process,
	}
	out.Atime, out.Ctime = out.Mtime, out.Mtime
}

// holds refuses a file that has taken the leaf's place. ESTALE makes the kernel
// look the path up again.
func (n *leaf) holds(st *unix.Stat_t, err error) error {
	if err == nil && n.id != fuse.FUSE_ROOT_ID && identify(st) != n.file {
		return unix.ESTALE
	}
	return err
}

func (fs *forestFS) Lookup(_ <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	dir := fs.leaves[in.NodeId].path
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
		fs.lastID++
		n = &leaf{id: fs.lastID, path: name, file: identify(&st)}
		fs.leaves[n.id], fs.byPath[name] = n, n
	}
	n.lookups++
	out.NodeId = n.id
	fs.describe(&st, &out.Attr)
	out.SetEntryTimeout(cacheTime)
	out.SetAttrTimeout(cacheTime)
	return fuse.OK
}

func (fs *forestFS) Forget(id, lookups uint64) {
	if n := fs.leaves[id]; n != nil && id != fuse.FUSE_ROOT_ID {
		n.lookups -= lookups
		fs.drop(n)
	}
}

// drop forgets a leaf that is no longer in use. A release can follow the forget.
func (fs *forestFS) drop(n *leaf) {
	if n.lookups > 0 || n.opens > 0 || n.id == fuse.FUSE_ROOT_ID {
		return
	}
	delete(fs.leaves, n.id)
	if fs.byPath[n.path] == n {
		delete(fs.byPath, n.path)
	}
}

func (fs *forestFS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := fs.leaves[in.NodeId]
	var st unix.Stat_t
	var err error
	if n.opens > 0 && n.file.kind == unix.S_IFREG {
		err = unix.Fstat(n.fd, &st)
	} else {
		err = n.holds(&st, fs.stat(n.path, &st))
	}
	fs.describe(&st, &out.Attr)
	out.SetTimeout(cacheTime)
	return status(err)
}

// use calls do with a descriptor of the leaf's file.
func (fs *forestFS) use(n *leaf, do func(pinned int) error) error {
	var st unix.Stat_t
	pinned, err := fs.pin(n.path, &st)
	if err != nil {
		return err
	}
	defer unix.Close(pinned)
	if err := n.holds(&st, nil); err != nil {
		return err
	}
	return do(pinned)
}

func (fs *forestFS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	target := make([]byte, unix.PathMax)
	err := fs.use(fs.leaves[in.NodeId], func(pinned int) error {
		size, err := unix.Readlinkat(pinned, "", target)
		target = target[:max(size, 0)]
		return err
	})
	return target, status(err)
}

func (fs *forestFS) Open(_ <-chan struct{}, in *fuse.OpenIn, _ *fuse.OpenOut) fuse.Status {
	n := fs.leaves[in.NodeId]
	if in.Flags&unix.O_ACCMODE != unix.O_RDONLY {
		return fuse.EROFS
	}
	if n.file.kind != unix.S_IFREG {
		return fuse.EACCES
	}
	err := fs.Guard.Read(n.path)
	if err == nil && n.opens == 0 {
		err = fs.use(n, func(pinned int) (err error) {
			n.fd, err = fs.budget.open(func() (int, error) { return fs.host.reopen(pinned, unix.O_RDONLY) })
			return err
		})
	}
	if err == nil {
		n.opens++
	}
	return status(err)
}

func (fs *forestFS) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	return fuse.ReadResultFd(uintptr(fs.leaves[in.NodeId].fd), int64(in.Offset), len(buffer)), fuse.OK
}

func (fs *forestFS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	n := fs.leaves[in.NodeId]
	if n.opens--; n.opens > 0 {
		return
	}
	if n.file.kind == unix.S_IFREG {
		fs.budget.close(n.fd)
	}
	n.listing = nil
	fs.drop(n)
}

func (fs *forestFS) ReleaseDir(in *fuse.ReleaseIn) { fs.Release(nil, in) }

func (fs *forestFS) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, _ *fuse.OpenOut) fuse.Status {
	n := fs.leaves[in.NodeId]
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
func (fs *forestFS) list(n *leaf) (listing []fuse.DirEntry, err error) {
	var names []string
	if folder := fs.madeUp[n.path]; folder != nil {
		names = slices.Sorted(slices.Values(folder.names))
	} else {
		err = fs.use(n, func(pinned int) error {
			items, err := fs.host.list(pinned)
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

func (fs *forestFS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	listing := fs.leaves[in.NodeId].listing
	for i := in.Offset; i < uint64(len(listing)); i++ {
		item := listing[i]
		item.Off = i + 1
		if !out.AddDirEntry(item) {
			break
		}
	}
	return fuse.OK
}

func (fs *forestFS) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: 4096, Frsize: 4096, NameLen: unix.NAME_MAX}
	return fuse.OK
}
