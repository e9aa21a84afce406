package diskusage

import (
	"context"
	"path"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// Fewer entries than this are walked as quickly as they are followed.
	followAbove = 64
	maxNoted    = 100_000
	// No path that a system call takes leads deeper.
	maxNotedDepth = 2048
)

// Journal collects the files beneath a folder that are made or changed, as the index
// that holds the folder comes across them. So it costs what changed, and no walk.
type Journal struct {
	index *index
	top   string // the folder's name in the index's root; empty for the root
	since int64
	ended atomic.Bool

	// The index's lock guards the rest.
	noted      map[notedFile]bool
	incomplete bool
	// doubtful says that a file may have been changed through a name outside the folder.
	doubtful, relisting bool
}

type notedFile struct {
	folder *folder
	name   string
}

// Follow starts a journal, which is to be closed. Since is the earliest time that a change
// made from now on can have. It returns nil unless the folder is large and watched already.
func Follow(ctx context.Context, dir string, since time.Time) *Journal {
	return shared.follow(ctx, dir, since)
}

func (c *cache) follow(ctx context.Context, dir string, since time.Time) *Journal {
	j, root := &Journal{since: since.UnixNano(), noted: map[notedFile]bool{}}, c.watchedAt(dir)
	if root == nil {
		j.top, root = path.Base(dir), c.watchedAt(path.Dir(dir))
	}
	if root == nil || !j.isLargeIn(root) {
		return nil
	}
	var err error
	if j.index, err = c.open(root.key.path); err != nil {
		return nil
	}
	if j.index != root || root.use(ctx, exact, 0, func() error { root.journals = append(root.journals, j); return nil }) != nil {
		j.Close()
		return nil
	}
	return j
}

func (c *cache) watchedAt(dir string) *index {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, x := range c.indexes {
		if x.cost > 0 && key.path == dir {
			return x
		}
	}
	return nil
}

// topIn returns nil while the folder is not there.
func (j *Journal) topIn(x *index) *folder {
	if j.top == "" {
		return x.root
	}
	return x.root.children[j.top]
}

func (j *Journal) isLargeIn(x *index) bool {
	x.lock <- struct{}{}
	defer func() { <-x.lock }()
	entries := 0
	for rest := []*folder{j.topIn(x)}; len(rest) > 0 && rest[0] != nil; rest = rest[1:] {
		if entries += len(rest[0].files) + len(rest[0].children); entries > followAbove {
			return true
		}
		for _, child := range rest[0].children {
			rest = append(rest, child)
		}
	}
	return false
}

// note is called with what an entry leads to now, before the index takes that in.
func (j *Journal) note(f *folder, e entry, info fileInfo) {
	x, file := j.index, notedFile{f, e.name}
	if info.id == 0 || info.isDir {
		delete(j.noted, file)
		return
	}
	// The clock moves in steps, so a time alone counts only where an event may have told of a change.
	touched := info.changed >= j.since && (e.change&listed == 0 || !x.current() || j.relisting)
	old := f.files[nameKey(e.name)]
	if !touched && old == info.id {
		return
	}
	if names := x.ledger.files[info.id].names; names > 1 || names == 1 && old != info.id {
		j.doubtful = true
	}
	if f.depth > maxNotedDepth {
		j.incomplete = true
		return
	}
	for f.depth > 1 {
		f = f.parent
	}
	switch {
	case j.top != "" && (f.parent == nil || f.name != j.top):
	case len(j.noted) == maxNoted:
		j.incomplete = true
	default:
		j.noted[file] = true
	}
}

// Changed returns the paths from the folder of all but folders that were made or changed,
// in the order of a walk. If that could not be found out for all, it says so.
func (j *Journal) Changed(ctx context.Context) (paths []string, complete bool) {
	x := j.index
	err := x.use(ctx, exact, 0, func() (err error) {
		if top := j.topIn(x); j.doubtful && top != nil {
			j.relisting = true
			err = (&scan{index: x, ctx: ctx, tasks: []task{{folder: top, whole: true}}}).run()
			j.relisting, j.doubtful = false, err != nil
			// What a failed scan left undone is for a walk to find.
			x.stale = x.stale || err != nil
		}
		for file := range j.noted {
			if !file.folder.removed {
				name := path.Join(file.folder.path(), file.name)
				if j.top != "" {
					name = name[len(j.top)+1:]
				}
				paths = append(paths, name)
			}
		}
		complete = !j.incomplete
		return err
	})
	slices.SortFunc(paths, walkOrder)
	return paths, complete && err == nil
}

// walkOrder compares paths name by name.
func walkOrder(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/' || b[i] != '/' && a[i] < b[i]:
			return -1
		default:
			return 1
		}
	}
	return len(a) - len(b)
}

// Close does not wait for the index: its next use drops the journal.
func (j *Journal) Close() {
	if !j.ended.Swap(true) {
		j.index.tidy()
		j.index.cache.release(j.index)
	}
}
