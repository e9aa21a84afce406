package mounts

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"skilld/internal/refusal"
	"skilld/mounts/internal/hostfs"
)

// Bounds on one request. A result that reaches one is reported as truncated.
const (
	maxResults = 10_000
	maxVisits  = 100_000
	maxSearch  = 10 * time.Second
)

// walker visits a bounded number of items, in order, and follows no symlink.
type walker struct {
	*Plan
	ctx    context.Context
	left   int
	strict bool // fail on a folder that cannot be listed
	cut    bool // something was left out
}

// children returns what a folder holds, readable or not, but nothing hidden.
func (w *walker) children(dir item) ([]item, error) {
	found := map[string]hostfs.Info{}
	if dir.mount == nil {
		for _, name := range w.skeleton()[dir.path] {
			found[name] = hostfs.Info{}
		}
	} else {
		var more bool
		var err error
		if found, more, err = hostfs.ReadDir(dir.host(), w.left); err != nil {
			return nil, err
		}
		w.left -= len(found)
		w.cut = w.cut || more
	}
	items := make([]item, 0, len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		it := item{path: path.Join(dir.path, name), mount: dir.mount, guard: dir.guard, info: found[name]}
		if dir.mount == nil || w.entries[it.path] != nil {
			var err error
			if it, err = w.locate(it.path); err == nil && it.mount != nil {
				it.info, _, err = hostfs.Lstat(it.host())
			}
			if err != nil {
				continue
			}
		}
		items = append(items, it)
	}
	return items, nil
}

// walk calls visit for all beneath dir, parents first. visit says whether to
// enter a folder; fs.SkipAll from it cuts the walk short.
func (w *walker) walk(dir item, visit func(item) (enter bool, err error)) error {
	todo, err := w.children(dir)
	if err != nil {
		return err
	}
	slices.Reverse(todo)
	for len(todo) > 0 {
		it := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		enter, err := false, context.Cause(w.ctx)
		if err == nil {
			enter, err = visit(it)
		}
		if errors.Is(err, fs.SkipAll) {
			w.cut = true
			return nil
		}
		if err != nil {
			return err
		}
		if !enter || !it.isDir() {
			continue
		}
		items, err := w.children(it)
		if err != nil && w.strict {
			return err
		}
		w.cut = w.cut || errors.Is(err, syscall.ENAMETOOLONG)
		slices.Reverse(items)
		todo = append(todo, items...)
	}
	return nil
}

// search returns a walker whose time is bounded too.
func (p *Plan) search(ctx context.Context) (*walker, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSearch, fs.SkipAll)
	return &walker{Plan: p, ctx: ctx, left: maxVisits}, cancel
}

// List describes the items of a folder that may be read, by name. A symlink
// among them is not followed.
func (p *Plan) List(ctx context.Context, dir string) (files []File, truncated bool, err error) {
	return p.collect(ctx, dir, func(string) (match, enter bool) { return true, false })
}

// Glob describes what matches a doublestar pattern, which starts at the folder
// dir unless it is absolute. Wildcards do not lead through symlinks.
func (p *Plan) Glob(ctx context.Context, dir, pattern string) (files []File, truncated bool, err error) {
	if err := checkGlob(pattern); err != nil {
		return nil, false, err
	}
	if _, err := p.Stat(dir + "/"); err != nil && !path.IsAbs(pattern) {
		return nil, false, err
	}
	base, rest := doublestar.SplitPattern(pattern)
	if !path.IsAbs(base) {
		base = dir + "/" + base
	}
	deep, depth := strings.Contains(rest, "**"), strings.Count(rest, "/")
	files, truncated, err = p.collect(ctx, base, func(rel string) (match, enter bool) {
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
func (p *Plan) collect(ctx context.Context, dir string, pick func(rel string) (match, enter bool)) ([]File, bool, error) {
	top, err := p.find(dir)
	if err == nil && !top.isDir() {
		err = syscall.ENOTDIR
	}
	if err == nil {
		err = top.guard.Read(top.path)
	}
	if err != nil {
		return nil, false, refuse(dir, err)
	}
	w, cancel := p.search(ctx)
	defer cancel()
	var files []File
	err = w.walk(top, func(it item) (bool, error) {
		if !it.guard.Shows(it.path) {
			return false, nil
		}
		match, enter := pick(rebase(it.path, top.path, "."))
		if match && len(files) == maxResults {
			return false, fs.SkipAll
		}
		if match {
			files = append(files, it.file())
		}
		return enter, nil
	})
	return files, w.cut, refuse(dir, err)
}
