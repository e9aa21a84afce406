package gate

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/policy"
)

// entry is a name in a host folder, whose descriptor is for the caller to close.
type entry struct {
	nameKey
	dir      int
	dirCtime unix.Timespec // zero unless any change to the folder must give it another
	path     string        // in the container
	top      bool          // see [source]
}

func (fs *fileSystem) entry(parent uint64, name string) (entry, error) {
	// The kernel sends neither, but would be led out of the source by one.
	if name == "." || name == ".." {
		return entry{}, unix.EINVAL
	}
	n := fs.nodes[parent]
	if n.unlinked != 0 {
		return entry{}, unix.ENOENT
	}
	var st unix.Stat_t
	dir, err := fs.openPath(n, &st)
	e := fs.entryIn(n, dir, fs.path(n), name)
	if n.watch != 0 && fs.settled(&st) {
		e.dirCtime = st.Ctim
	}
	return e, err
}

func (fs *fileSystem) entryIn(parent *node, dir int, dirPath, name string) entry {
	p := dirPath + "/" + name
	return entry{nameKey: nameKey{parent, name}, dir: dir, path: p, top: fs.source.isTop(p[len(fs.target)+1:])}
}

func (e entry) stat(st *unix.Stat_t) error {
	if e.dir == noFD {
		return unix.ENOENT
	}
	return unix.Fstatat(e.dir, e.name, st, unix.AT_SYMLINK_NOFOLLOW)
}

// checkSpelling asks the host only until the folder has proved to tell cases apart.
func (e entry) checkSpelling() error {
	if e.top || e.dirCtime != (unix.Timespec{}) && e.dirCtime == e.parent.caseSensitiveAt {
		return nil
	}
	caseSensitive, err := checkSpelling(e.dir, e.name)
	if caseSensitive {
		e.parent.caseSensitiveAt = e.dirCtime
	}
	return err
}

// register tells the kernel of the file st at a name.
func (fs *fileSystem) register(e entry, st *unix.Stat_t, out *fuse.EntryOut) *node {
	n := e.node()
	if n == nil || !n.follow(st) {
		if n != nil {
			fs.displace(n)
		}
		fs.lastID++
		n = &node{id: fs.lastID, file: identify(st), top: e.top}
		fs.nodes[n.id] = n
		e.attach(n)
	}
	if n.watch == 0 && e.parent.watch != 0 && n.needsWatch() {
		var now unix.Stat_t
		if fd, err := fs.openPath(n, &now); err == nil {
			*st = now
			_ = unix.Close(fd)
		}
	}
	n.lookups++
	out.NodeId = n.id
	out.SetEntryTimeout(fs.entryTime(n))
	out.SetAttrTimeout(fs.describe(n, st, &out.Attr))
	return n
}

func (fs *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	e, err := fs.entry(in.NodeId, name)
	if err != nil {
		return status(err)
	}
	defer fs.closeLater(e.dir)
	if fs.guard.Hides(e.path) {
		return fuse.ENOENT
	}
	var st unix.Stat_t
	if e.top {
		err = fs.statPath(e.nameKey, &st)
	} else {
		err = e.stat(&st)
	}
	if n := e.node(); n != nil && errors.Is(err, unix.ENOENT) {
		e.attach(nil)
		fs.displace(n)
	}
	if err != nil {
		return status(err)
	}
	if err := fs.guard.Lookup(e.path); err != nil {
		return status(err)
	}
	if err := e.checkSpelling(); err != nil {
		return status(err)
	}
	if e.node() == nil {
		if err := fs.meter.growNodes(policy.Read, len(fs.nodes)+1); err != nil {
			return status(err)
		}
	}
	fs.register(e, &st, out)
	return fuse.OK
}

// statPath describes whatever is at a name now.
func (fs *fileSystem) statPath(key nameKey, st *unix.Stat_t) error {
	fd, err := fs.source.openPath(key.rel(), st)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}

func (fs *fileSystem) Forget(id, lookups uint64) {
	n := fs.nodes[id]
	if n == nil || n.parent == nil {
		return
	}
	if n.lookups -= lookups; n.lookups == 0 {
		delete(fs.nodes, id)
		delete(fs.early, n)
		fs.meter.shrinkNodes(len(fs.nodes))
		fs.watcher.remove(n)
		if n.unlinked != 0 {
			fs.meter.close(n.unlinked)
		}
		if n.attached() {
			n.attach(nil)
		}
	}
}
