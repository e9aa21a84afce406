package gate

import (
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (c *Composite) serve(dev device, process fuse.Owner) error {
	readOnly := *c.Guard
	readOnly.ReadOnly = true
	t := newTrees(c)
	fs, err := newFileSystem(&Gate{Target: c.Target, Guard: &readOnly, Budget: c.Budget, cacheTime: c.cacheTime}, t, dev, process)
	if err != nil {
		return err
	}
	err = fs.run(new(sync.RWMutex))
	fs.close()
	return errors.Join(err, t.close())
}

// trees is the source of a Composite. One tree is current at a time, and the
// thread has only the access of that tree's owner.
type trees struct {
	sources   map[string]string // host paths, by relative path
	synthetic map[string]*syntheticDir
	kept      map[string]*host

	host    *host // of the current tree, or nil
	top     string
	restore func() error
}

type syntheticDir struct {
	inode uint64
	names []string
}

func newTrees(c *Composite) *trees {
	t := &trees{sources: map[string]string{}, synthetic: map[string]*syntheticDir{}, kept: map[string]*host{}}
	for name, source := range c.Trees {
		t.sources[strings.TrimPrefix(name[len(c.Target):], "/")] = source
	}
	for rel := range t.sources {
		if _, nested := t.topOf(parentOf(rel)); nested {
			continue
		}
		for known := false; !known && rel != ""; rel = parentOf(rel) {
			dir := parentOf(rel)
			if known = t.synthetic[dir] != nil; !known {
				t.synthetic[dir] = &syntheticDir{inode: 1<<63 + uint64(len(t.synthetic))}
			}
			t.synthetic[dir].names = append(t.synthetic[dir].names, path.Base(rel))
		}
	}
	return t
}

func parentOf(rel string) string { return rel[:max(strings.LastIndexByte(rel, '/'), 0)] }

// topOf returns the top of the innermost tree that holds a path.
func (t *trees) topOf(rel string) (top string, ok bool) {
	for ; t.sources[rel] == ""; rel = parentOf(rel) {
		if rel == "" {
			return "", false
		}
	}
	return rel, true
}

func (t *trees) isTop(rel string) bool { return t.sources[rel] != "" || t.synthetic[rel] != nil }

func (t *trees) syntheticNames(rel string) []string {
	slices.Sort(t.synthetic[rel].names)
	return t.synthetic[rel].names
}

func (t *trees) openPath(rel string, st *unix.Stat_t) (int, error) {
	if folder := t.synthetic[rel]; folder != nil {
		*st = unix.Stat_t{Ino: folder.inode, Mode: unix.S_IFDIR | 0o755, Nlink: 1}
		return noFD, nil
	}
	top, ok := t.topOf(rel)
	if !ok {
		return noFD, unix.ENOENT
	}
	if t.host == nil || top != t.top {
		if err := t.enter(top); err != nil {
			return noFD, err
		}
	}
	return t.host.openPath(strings.TrimPrefix(rel[len(top):], "/"), st)
}

// maxKept bounds the descriptors of a run that reads every skill.
const maxKept = 16

// enter keeps the first trees open, the running skill's among them, so that they
// outlast a move of their folders as a bind mount would. It panics if the thread's
// identity cannot be changed, which fails the run.
func (t *trees) enter(top string) (err error) {
	if err := t.leave(); err != nil {
		panic(err)
	}
	h := t.kept[top]
	if h == nil {
		if h, err = openHost(t.sources[top]); err != nil {
			return err
		}
		if len(t.kept) < maxKept {
			t.kept[top] = h
		}
	}
	if t.restore, err = actAs(h.owner); err != nil {
		t.release(top, h)
		panic(err)
	}
	t.host, t.top = h, top
	return nil
}

func (t *trees) release(top string, h *host) {
	if t.kept[top] == nil {
		h.close()
	}
}

func (t *trees) leave() error {
	if t.host == nil {
		return nil
	}
	t.release(t.top, t.host)
	t.host = nil
	return t.restore()
}

func (t *trees) close() error {
	for _, h := range t.kept {
		defer h.close()
	}
	return t.leave()
}

func (t *trees) statFS(out *fuse.StatfsOut) error {
	*out = fuse.StatfsOut{Bsize: 4096, Frsize: 4096, NameLen: unix.NAME_MAX}
	return nil
}
