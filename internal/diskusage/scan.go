package diskusage

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// folder is a folder as it was last seen.
type folder struct {
	parent   *folder
	name     string
	depth    int
	id       fileID
	owner    uint32
	files    map[uint64]fileID // all but folders, by the hash of their name
	children map[string]*folder
	watch    int32
	removed  bool
}

// task is a folder to look at: at the names that changed in it, or else at all
// that is beneath it.
type task struct {
	folder  *folder
	changes map[string]change
}

// change is what events said of a name.
type change uint8

const (
	written  change = 1 << iota
	appeared        // made, or moved here
	deleted
	movedAway
)

// scan is one pass that brings a part of an index up to date.
type scan struct {
	*index
	ctx    context.Context
	cursor cursor
	tasks  []task
	// stopAbove ends the scan with errLarge at so many entries, unless it is zero.
	stopAbove int
}

var errLarge = errors.New("the folder is worth watching")

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// run leaves what is still to do in the tasks, if it fails.
func (s *scan) run() error {
	s.cursor.root = s.fd
	defer s.cursor.close()
	for len(s.tasks) > 0 {
		next := s.tasks[len(s.tasks)-1]
		s.tasks = s.tasks[:len(s.tasks)-1]
		if next.folder.removed {
			continue
		}
		if err := s.visit(next); err != nil {
			s.tasks = append(s.tasks, next)
			return err
		}
	}
	return s.proceed()
}

// proceed is called between steps, so that a scan can be stopped in any folder.
func (s *scan) proceed() error {
	switch {
	case s.stopAbove > 0 && s.ledger.names > s.stopAbove:
		return errLarge
	case s.entries() > s.cache.maxEntries:
		return ErrTooMany
	}
	return s.ctx.Err()
}

func (s *scan) visit(t task) error {
	if err := s.proceed(); err != nil {
		return err
	}
	f := t.folder
	info, failed, err := s.cursor.moveTo(f)
	if err == nil {
		failed = f
		s.describe(f, info)
		if t.changes == nil {
			err = s.list(f)
		}
		for name, c := range t.changes {
			if err = s.update(f, name, c); err != nil {
				break
			}
		}
	}
	switch {
	case errors.Is(err, os.ErrPermission):
		// What was known of it stays counted.
		s.unreadable[failed] = s.fillable(failed)
	case isGone(err) && failed.parent != nil:
		// If it was moved, an event or the next walk finds it again.
		s.remove(failed)
	default:
		return err
	}
	return nil
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE)
}

// fillable reports whether a script could enter a folder that we cannot read.
// A script acts as the owner of its mount, who can change the folder's mode.
func (s *scan) fillable(f *folder) bool {
	return f.owner == s.root.owner || int(f.owner) == os.Geteuid() ||
		!errors.Is(unix.Faccessat(s.cursor.dir(), f.name, unix.X_OK, 0), unix.EACCES)
}

// list reads the cursor's folder whole, and queues the folders in it.
func (s *scan) list(f *folder) error {
	// The watch comes first, so that no change falls between the two.
	s.watchFolder(f, s.cursor.fd)
	delete(s.unreadable, f)
	files, children := maps.Clone(f.files), maps.Clone(f.children)
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	var names []string
	for {
		n, err := retry(func() (int, error) { return unix.ReadDirent(s.cursor.fd, buffer[:]) })
		if n == 0 && err == nil || errors.Is(err, unix.ENOENT) { // a deleted folder is empty
			break
		}
		if err != nil {
			return err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names[:0])
		for _, name := range names {
			if err := s.update(f, name, appeared); err != nil {
				return err
			}
			delete(files, maphash.String(seed, name))
			delete(children, name)
		}
		if err := s.proceed(); err != nil {
			return err
		}
	}
	for key := range files {
		s.setFile(f, key, fileInfo{})
	}
	for _, child := range children {
		s.remove(child)
	}
	return nil
}

// update looks at one name in the cursor's folder.
func (s *scan) update(f *folder, name string, c change) error {
	info, err := stat(s.cursor.fd, name)
	if errors.Is(err, os.ErrPermission) {
		s.unreadable[f] = true
		return nil
	}
	if err != nil && !isGone(err) {
		return err
	}
	key, child := maphash.String(seed, name), f.children[name]
	// A file with no name here was written, as after O_TMPFILE. It may have one elsewhere.
	if c == written && f.files[key] == 0 && info.id == 0 {
		s.stale = true
	}
	if !info.isDir {
		if child != nil {
			s.remove(child)
		}
		s.setFile(f, key, info)
		return nil
	}
	s.setFile(f, key, fileInfo{})
	if child == nil {
		child, c = &folder{parent: f, name: name, depth: f.depth + 1}, appeared
		if f.children == nil {
			f.children = map[string]*folder{}
		}
		f.children[name] = child
		s.folders++
	}
	s.describe(child, info)
	// Even a known folder is read again if it came back: while it was away, its
	// path led elsewhere.
	if c&appeared != 0 {
		s.tasks = append(s.tasks, task{folder: child})
	}
	return nil
}

func (x *index) describe(f *folder, info fileInfo) {
	x.ledger.replace(f.id, info.id, info.size)
	f.id, f.owner = info.id, info.owner
}

// setFile records what a name leads to, which may be nothing.
func (x *index) setFile(f *folder, key uint64, info fileInfo) {
	x.ledger.replace(f.files[key], info.id, info.size)
	switch {
	case info.id == 0:
		delete(f.files, key)
	case f.files == nil:
		f.files = map[uint64]fileID{key: info.id}
	default:
		f.files[key] = info.id
	}
}

// remove takes a folder out of the index, with all beneath it.
func (x *index) remove(top *folder) {
	delete(top.parent.children, top.name)
	for rest := []*folder{top}; len(rest) > 0; {
		f := rest[len(rest)-1]
		rest = rest[:len(rest)-1]
		for _, child := range f.children {
			rest = append(rest, child)
		}
		for _, id := range f.files {
			x.ledger.replace(id, 0, 0)
		}
		x.ledger.replace(f.id, 0, 0)
		if x.watcher != nil {
			x.watcher.remove(f)
		}
		delete(x.unreadable, f)
		f.removed, f.files, f.children = true, nil, nil
		x.folders--
	}
}
