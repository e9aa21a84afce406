// Package watch tells whether anything that a walk of the file system looked at
// has changed since, without walking again.
//
// The walk announces each folder and file before it reads it. Those get a kernel
// watch, whose events are queued before the changing call returns. The ways that
// lead to them from outside, through parents and symlinks, are checked by lstat.
// When in doubt, the answer is that something changed.
package watch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const maxLinks = 40 // as in Linux

var errUnwatchable = errors.New("the kernel does not see all changes to this file system")

// Watcher follows one walk at a time. It is not safe for concurrent use.
type Watcher struct {
	kernel  *notifier // nil when not watching
	trusted bool      // no change to the last walk's files can go unseen
	written bool
	dirs    map[string]bool
	steps   map[string]step // all that this walk has resolved
	probes  map[string]step // those that no watch covers
	roots   map[string]bool
}

// step is what one part of a path was.
type step struct {
	stamp Stamp
	link  string
	err   syscall.Errno
}

// New returns a watcher. One that is not enabled, or that the kernel cannot
// serve, always reports a change.
func New(enabled bool) *Watcher {
	w := &Watcher{}
	if enabled {
		w.kernel = newNotifier()
	}
	return w
}

// Changed reports whether another walk could see something new.
func (w *Watcher) Changed() bool {
	if w.kernel == nil {
		return true
	}
	changed, written := w.kernel.drain()
	w.trusted, w.written = w.trusted && !changed, written
	for name, was := range w.probes {
		w.trusted = w.trusted && look(name) == was
	}
	return !w.trusted
}

// Written reports whether the last call of Changed learned of a write to any file in
// an announced folder.
func (w *Watcher) Written() bool { return w.written }

// Begin starts a walk.
func (w *Watcher) Begin() {
	w.trusted = true
	w.dirs, w.roots = map[string]bool{}, map[string]bool{}
	w.steps, w.probes = map[string]step{}, map[string]step{}
}

// End drops the watches of earlier walks that this one did not ask for.
func (w *Watcher) End() {
	if w.kernel != nil {
		w.kernel.sweep()
	}
	w.dirs, w.steps = nil, nil
}

// Distrust makes the next Changed true.
func (w *Watcher) Distrust() { w.trusted = false }

// Dir announces a folder, whose path has no symlink in it.
func (w *Watcher) Dir(name string) {
	w.dirs[name] = w.add(name, true)
}

// File announces a file in an announced folder. It gets a watch of its own,
// because an edit through a hard link or a bind mount bypasses the folder.
func (w *Watcher) File(name string) {
	if w.kernel == nil {
		return
	}
	if target, isDir, err := w.Resolve(name); err == nil && !isDir {
		w.add(target, false)
	}
	// A folder with a file in it cannot go without an event, which spares each
	// linked skill a probe. A root keeps its own: it may be mounted over.
	if dir := filepath.Dir(name); w.dirs[dir] && !w.roots[dir] {
		delete(w.probes, dir)
	}
}

func (w *Watcher) add(name string, isDir bool) bool {
	if w.kernel == nil {
		return false
	}
	err := w.kernel.add(name, isDir)
	switch {
	case err == nil:
		return true
	case errors.Is(err, syscall.EACCES):
		// The walk cannot read it either, until its mode or owner changes.
		w.probes[name] = look(name)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, errUnwatchable):
		_ = w.Close() // a partial set of watches is of no use, and others may need them
	default:
		w.trusted = false
	}
	return false
}

// Root resolves the folder where a walk starts.
func (w *Watcher) Root(name string) (string, error) {
	target, _, err := w.Resolve(name)
	if err == nil {
		w.roots[target] = true
		w.probes[target] = w.step(target)
	}
	return target, err
}

// Resolve is filepath.EvalSymlinks for an absolute path, and notes every step.
func (w *Watcher) Resolve(name string) (target string, isDir bool, err error) {
	target, isDir = "/", true
	links := 0
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if !isDir {
			return "", false, syscall.ENOTDIR
		}
		next := filepath.Join(target, part)
		if w.dirs[next] {
			target = next
			continue
		}
		s := w.step(next)
		if s.err != 0 {
			return "", false, s.err
		}
		if s.link == "" {
			target, isDir = next, s.stamp.mode.IsDir()
			continue
		}
		if links++; links > maxLinks {
			return "", false, syscall.ELOOP
		}
		if filepath.IsAbs(s.link) {
			target = "/"
		}
		rest = strings.TrimSuffix(s.link+"/"+rest, "/")
	}
	return target, isDir, nil
}

func (w *Watcher) step(name string) step {
	s, seen := w.steps[name]
	if !seen {
		s = look(name)
		w.steps[name] = s
		if !w.dirs[filepath.Dir(name)] {
			w.probes[name] = s
		}
	}
	return s
}

func look(name string) step {
	var s step
	info, err := os.Lstat(name)
	if err == nil {
		// Only identity and access matter on the way; /tmp's times change all day.
		s.stamp = StampOf(info)
		s.stamp.size, s.stamp.modified, s.stamp.changed = 0, 0, 0
		if info.Mode()&fs.ModeSymlink != 0 {
			s.link, err = os.Readlink(name)
		}
	}
	if err != nil && !errors.As(err, &s.err) {
		s.err = syscall.EIO
	}
	return s
}

// Close releases the watches. From then on Changed is always true.
func (w *Watcher) Close() error {
	if w.kernel == nil {
		return nil
	}
	kernel := w.kernel
	w.kernel = nil
	return kernel.close()
}
