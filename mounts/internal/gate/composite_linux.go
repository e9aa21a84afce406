package gate

import (
	"errors"
	"path"
	"strings"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (c *Composite) serve(dev device, process fuse.Owner) error {
	// On a blocking device the loop never spins.
	if err := unix.SetNonblock(int(dev), false); err != nil {
		return err
	}
	fs := newCompositeFS(c, dev, process)
	return errors.Join(fs.run(fs, new(sync.RWMutex), false), fs.close())
}

// treeOf returns the innermost tree that holds a container path, or "".
func (c *Composite) treeOf(name string) string {
	for ; c.Trees[name] == ""; name = path.Dir(name) {
		if name == "/" {
			return ""
		}
	}
	return name
}

// enter makes the tree that holds a container path the current one, and returns
// the path within it. The thread then has only the access of that tree's owner.
func (fs *compositeFS) enter(name string) (rel string, err error) {
	tree := fs.treeOf(name)
	if tree == "" {
		return "", unix.ENOENT
	}
	if tree != fs.tree {
		if fs.failure = fs.leave(); fs.failure != nil {
			return "", unix.EIO
		}
		h, err := fs.open(tree)
		if err != nil {
			return "", err
		}
		if fs.restore, fs.failure = actAs(h.owner); fs.failure != nil {
			fs.release(tree, h)
			return "", unix.EIO
		}
		fs.host, fs.tree = h, tree
	}
	return strings.TrimPrefix(name[len(tree):], "/"), nil
}

// maxKept bounds the descriptors of a run that reads every skill.
const maxKept = 16

// open keeps the first trees open, the running skill's among them, so that they
// outlast a move of their folders as a bind mount would.
func (fs *compositeFS) open(tree string) (*host, error) {
	if h := fs.kept[tree]; h != nil {
		return h, nil
	}
	h, err := openHost(fs.Trees[tree])
	if err == nil && len(fs.kept) < maxKept {
		fs.kept[tree] = h
	}
	return h, err
}

func (fs *compositeFS) release(tree string, h *host) {
	if fs.kept[tree] == nil {
		h.close()
	}
}

func (fs *compositeFS) leave() error {
	if fs.tree == "" {
		return nil
	}
	fs.release(fs.tree, fs.host)
	fs.tree = ""
	return fs.restore()
}

// openPath returns a descriptor, for the caller to close, of what is at a container
// path within a tree.
func (fs *compositeFS) openPath(name string, st *unix.Stat_t) (int, error) {
	rel, err := fs.enter(name)
	if err != nil {
		return -1, err
	}
	return fs.host.openPath(rel, st)
}

func (fs *compositeFS) stat(name string, st *unix.Stat_t) error {
	if folder := fs.synthetic[name]; folder != nil {
		*st = unix.Stat_t{Ino: folder.inode, Mode: unix.S_IFDIR | 0o755, Nlink: 1}
		return nil
	}
	fd, err := fs.openPath(name, st)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func (fs *compositeFS) checkSpelling(dir, name string) error {
	if fs.synthetic[dir] != nil {
		return nil
	}
	var st unix.Stat_t
	fd, err := fs.openPath(dir, &st)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fs.host.checkSpelling(fd, name)
}
