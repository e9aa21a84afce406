package fileapi

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/mounts/internal/hostfs"
	"skilld/mounts/internal/paths"
)

// Bounds on one request. A result that reaches one is reported as truncated.
const (
	maxResults = 10_000
	maxVisits  = 100_000
	maxSearch  = 10 * time.Second
)

// walker visits a bounded number of items, in order, and follows no symlink.
type walker struct {
	*API
	ctx       context.Context
	left      int
	strict    bool // skip no folder
	anyMode   bool // enter a folder that its mode closes to a script, where the daemon can
	truncated bool // something was left out
}

// skip returns nil if a walk can go on without an item that failed with err.
func (w *walker) skip(err error) error {
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EWOULDBLOCK): // too deep, or leased
		w.truncated = true
	case regular.Absent(err), errors.Is(err, syscall.ENXIO): // gone, or replaced
	case errors.Is(err, fs.ErrPermission), errors.Is(err, ErrOutside): // not the caller's to see
	default:
		return err
	}
	return nil
}

// children returns what a folder holds, readable or not, but nothing hidden.
func (w *walker) children(dir item) (iter.Seq[item], error) {
	if !w.anyMode {
		if err := dir.permits(modeRead | modeSearch); err != nil {
			return nil, err
		}
	}
	found, branches := map[string]hostfs.Info{}, w.Mounts.Branches(dir.path)
	if dir.Source != "" {
		var more bool
		var err error
		if found, more, err = hostfs.ReadDir(dir.host(), w.left); err != nil {
			return nil, err
		}
		w.left -= len(found)
		w.truncated = w.truncated || more
	}
	mounted := map[string]item{}
	for _, name := range branches {
		if _, listed := found[name]; !listed && dir.Source != "" {
			continue
		}
		it, err := w.locate(path.Join(dir.path, name))
		if err == nil && it.Source != "" {
			it.info, _, err = hostfs.Lstat(it.host())
		}
		if err == nil {
			mounted[name], found[name] = it, it.info
		} else if delete(found, name); w.skip(err) != nil {
			return nil, err
		}
	}
	return func(yield func(item) bool) {
		for _, name := range slices.Sorted(maps.Keys(found)) {
			it, ok := mounted[name]
			if !ok {
				it = item{Location: dir.Location, path: path.Join(dir.path, name), info: found[name]}
			}
			if !yield(it) {
				return
			}
		}
	}, nil
}

// A visitor says whether to enter a folder. It returns fs.SkipAll to end the walk
// with a truncated result.
type visitor func(item) (enter bool, err error)

// walk calls visit for everything beneath dir, parents first.
func (w *walker) walk(dir item, visit visitor) error {
	items, err := w.children(dir)
	if err == nil {
		err = w.visitAll(items, visit)
	}
	if errors.Is(err, fs.SkipAll) {
		w.truncated, err = true, nil
	}
	return err
}

func (w *walker) visitAll(items iter.Seq[item], visit visitor) error {
	for it := range items {
		enter, err := false, context.Cause(w.ctx)
		if err == nil {
			enter, err = visit(it)
		}
		if err == nil && enter && it.isDir() {
			var inner iter.Seq[item]
			if inner, err = w.children(it); err == nil {
				err = w.visitAll(inner, visit)
			} else if !w.strict {
				err = w.skip(err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// search returns a walker whose time is bounded too.
func (a *API) search(ctx context.Context) (*walker, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSearch, fs.SkipAll)
	return &walker{API: a, ctx: ctx, left: maxVisits}, cancel
}

// List describes the items of a folder that may be read.
func (a *API) List(ctx context.Context, dir string) (files []File, truncated bool, err error) {
	return a.collect(ctx, dir, func(string) (match, enter bool) { return true, false })
}

// Glob describes what matches a doublestar pattern.
func (a *API) Glob(ctx context.Context, dir, pattern string) (files []File, truncated bool, err error) {
	if err := checkGlob(pattern); err != nil {
		return nil, false, err
	}
	if _, err := a.Stat(dir + "/"); err != nil && !path.IsAbs(pattern) {
		return nil, false, err
	}
	base, rest := doublestar.SplitPattern(pattern)
	if !path.IsAbs(base) {
		base = dir + "/" + base
	}
	deep, depth := strings.Contains(rest, "**"), strings.Count(rest, "/")
	files, truncated, err = a.collect(ctx, base, func(rel string) (match, enter bool) {
		return doublestar.MatchUnvalidated(rest, rel), deep || strings.Count(rel, "/") < depth
	})
	if class, _ := refusal.Of(err); class == refusal.NotFound {
		return nil, false, nil
	}
	return files, truncated, err
}

func checkGlob(pattern string) error {
	// Matching tries every combination of alternatives.
	if len(pattern) > 1024 || strings.Count(pattern, "{") > 3 || strings.Count(pattern, ",") > 32 {
		return refusal.Invalid.Errorf("invalid_pattern", "a glob is limited to 1024 bytes, 3 pairs of braces and 32 commas")
	}
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return refusal.Invalid.Errorf("invalid_pattern", "%q is not a valid glob", pattern)
	}
	return nil
}

// collect describes the readable items beneath dir whose relative path is picked.
func (a *API) collect(ctx context.Context, dir string, pick func(rel string) (match, enter bool)) ([]File, bool, error) {
	done, err := a.admit()
	if err != nil {
		return nil, false, err
	}
	defer done()
	top, err := a.find(dir)
	if err == nil && !top.isDir() {
		err = syscall.ENOTDIR
	}
	if err == nil {
		err = top.Guard.Read(top.path)
	}
	if err != nil {
		return nil, false, refuse(dir, err)
	}
	w, cancel := a.search(ctx)
	defer cancel()
	var files []File
	err = w.walk(top, func(it item) (bool, error) {
		if !it.Guard.Shows(it.path) {
			return false, nil
		}
		match, enter := pick(paths.Rebase(it.path, top.path, "."))
		if match && len(files) == maxResults {
			return false, fs.SkipAll
		}
		if match {
			files = append(files, it.file())
		}
		return enter && it.listable(), nil
	})
	return files, w.truncated, refuse(dir, err)
}

// listable reports whether a search may enter a folder. It asks no approver.
func (it item) listable() bool { return it.Guard.Quiet().Read(it.path) == nil }
