// Package paths resolves symlinks in user space, one name at a time, so that the
// same walk serves host paths and container paths. It opens nothing, and its
// results can be outdated by a racing change.
package paths

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"syscall"

	"skilld/internal/refusal"
	"skilld/internal/regular"
)

// The kernel's bounds on a path.
const (
	MaxPath  = 4095
	MaxName  = 255
	maxLinks = 40
)

// Check refuses a path that no system call would take.
func Check(name string) error {
	if len(name) > MaxPath {
		return refusal.Invalid.Errorf("invalid_path", "the path is longer than %d bytes", MaxPath)
	}
	if strings.ContainsRune(name, 0) {
		return refusal.Invalid.Errorf("invalid_path", "the path %q holds a NUL byte", name)
	}
	return nil
}

// Rebase moves name, which is within from, to the same place within to.
func Rebase(name, from, to string) string { return path.Join(to, name[len(from):]) }

// Upwards yields a clean absolute path and then each of its parents.
func Upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(name) && len(name) > 1 {
			name = name[:max(strings.LastIndexByte(name, '/'), 1)]
		}
	}
}

// Node is what [Resolve] needs to know of one name.
type Node struct {
	Dir  bool
	Link string // the target, if the name is a symlink
}

// Resolution tells how a path resolves.
type Resolution struct {
	End     string   // where the path leads, or would lead if it existed
	Visited []string // each existing folder, symlink and file that it passes
	Dir     bool
	Failed  string // the first name that could not be looked up
	Err     error
}

// Fault returns Err if the host failed, so that nothing is known of the path. A
// path that is absent, closed or malformed is no fault.
func (r Resolution) Fault() error {
	if regular.Absent(r.Err) || errors.Is(r.Err, fs.ErrPermission) || errors.Is(r.Err, syscall.EINVAL) {
		return nil
	}
	return r.Err
}

// Resolve follows an absolute path as the kernel would, with lstat for each name.
func Resolve(name string, lstat func(string) (Node, error)) Resolution {
	r := Resolution{End: "/", Dir: true}
	todo := strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		segment := todo[0]
		todo = todo[1:]
		next := path.Join(r.End, segment)
		if segment == "" || segment == "." {
			continue
		}
		if segment == ".." {
			r.End, r.Dir = next, true
			continue
		}
		n, err := lstat(next)
		if err == nil && n.Link != "" && links == maxLinks {
			err = syscall.ELOOP
		}
		if err != nil {
			r.Failed, r.Err, r.Dir = next, err, false
			r.End = path.Join(next, path.Join(todo...))
			return r
		}
		r.Visited = append(r.Visited, next)
		if n.Link == "" {
			r.End, r.Dir = next, n.Dir
			continue
		}
		links++
		if path.IsAbs(n.Link) {
			r.End = "/"
		}
		todo = append(strings.Split(n.Link, "/"), todo...)
	}
	return r
}

// Lstat describes a name on the host. Its errors hold no path.
func Lstat(name string) (Node, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return Node{}, regular.Cause(err)
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		return Node{Dir: info.IsDir()}, nil
	}
	link, err := os.Readlink(name)
	return Node{Link: link}, regular.Cause(err)
}

// Host resolves host paths, and looks at each name once.
type Host map[string]Node

// Resolve follows a host path, which may be relative to the working folder.
func (seen Host) Resolve(name string) Resolution {
	if !path.IsAbs(name) {
		cwd, err := os.Getwd()
		if err != nil {
			return Resolution{Err: fmt.Errorf("find the working folder: %v", err)} //nolint:errorlint // its ENOENT is not the path's
		}
		name = cwd + "/" + name // not cleaned: link/.. is not lexical
	}
	return Resolve(name, func(name string) (Node, error) {
		if n, ok := seen[name]; ok {
			return n, nil
		}
		n, err := Lstat(name)
		if err == nil {
			seen[name] = n
		}
		return n, err
	})
}
