package diskusage

import (
	"hash/maphash"
	"strings"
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

	fileDeletions, childDeletions int
}

// path leads to the folder from the root, whose own is empty.
func (f *folder) path() string {
	names := make([]string, f.depth)
	for ; f.parent != nil; f = f.parent {
		names[f.depth-1] = f.name
	}
	return strings.Join(names, "/")
}

func nameKey(name string) uint64 { return maphash.String(seed, name) }

// set records what a name in a folder leads to, which may be nothing. If that
// is a folder, it returns it, and whether the index has only now learned of it.
func (x *index) set(f *folder, name string, info fileInfo) (child *folder, isNew bool) {
	child = f.children[name]
	if !info.isDir {
		if child != nil {
			x.remove(child)
		}
		x.setFile(f, nameKey(name), info)
		return nil, false
	}
	x.setFile(f, nameKey(name), fileInfo{})
	if isNew = child == nil; isNew {
		child = &folder{parent: f, name: name, depth: f.depth + 1}
		if f.children == nil {
			f.children = map[string]*folder{}
		}
		f.children[name] = child
		x.folders++
	}
	x.describe(child, info)
	return child, isNew
}

func (x *index) describe(f *folder, info fileInfo) {
	x.ledger.replace(f.id, info.id, info.size)
	f.id, f.owner = info.id, info.owner
}

func (x *index) setFile(f *folder, key uint64, info fileInfo) {
	old := f.files[key]
	if old != 0 && old == info.id && x.current() && !x.ledger.outdated[old] {
		x.ledger.correct(old, info.size)
	}
	x.ledger.replace(old, info.id, info.size)
	switch {
	case info.id == old:
	case info.id == 0:
		f.files = deleteKey(f.files, key, &f.fileDeletions)
	case f.files == nil:
		f.files = map[uint64]fileID{key: info.id}
	default:
		f.files[key] = info.id
	}
}

// remove takes a folder out of the index, with all beneath it.
func (x *index) remove(top *folder) {
	if top.removed {
		return
	}
	top.parent.children = deleteKey(top.parent.children, top.name, &top.parent.childDeletions)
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
