package mounts

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"syscall"

	"skilld/internal/refusal"
)

// The kernel's bounds on a path.
const (
	maxPath  = 4095
	maxName  = 255
	maxLinks = 40
)

func checkText(name string) error {
	if len(name) > maxPath {
		return refusal.Invalid.Errorf("invalid_path", "the path is longer than %d bytes", maxPath)
	}
	if strings.ContainsRune(name, 0) {
		return refusal.Invalid.Errorf("invalid_path", "the path %q holds a NUL byte", name)
	}
	return nil
}

// within reports whether name is dir or lies beneath it. Both are clean.
func within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// rebase moves name, which is within from, to the same place within to.
func rebase(name, from, to string) string { return path.Join(to, name[len(from):]) }

// upwards yields a clean absolute path and then each of its parents.
func upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(name) && len(name) > 1 {
			name = name[:max(strings.LastIndexByte(name, '/'), 1)]
		}
	}
}

// node is what a trace needs to know of one name.
type node struct {
	dir  bool
	link string
}

// route is how a path resolves.
type route struct {
	end    string   // where it leads, or would if it existed
	way    []string // each existing folder, symlink and file that is passed
	dir    bool
	absent string // the first name that could not be looked up, and why
	err    error
}

// trace resolves an absolute path as the kernel would, asking look about each
// name. It is not safe against a racing swap, and so opens nothing.
func trace(name string, look func(string) (node, error)) route {
	r := route{end: "/", dir: true}
	todo := strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		segment := todo[0]
		todo = todo[1:]
		next := path.Join(r.end, segment)
		if segment == "" || segment == "." {
			continue
		}
		if segment == ".." {
			r.end, r.dir = next, true
			continue
		}
		n, err := look(next)
		if err == nil && n.link != "" && links == maxLinks {
			err = syscall.ELOOP
		}
		if err != nil {
			r.absent, r.err, r.dir = next, err, false
			r.end = path.Join(next, path.Join(todo...))
			return r
		}
		r.way = append(r.way, next)
		if n.link == "" {
			r.end, r.dir = next, n.dir
			continue
		}
		links++
		if path.IsAbs(n.link) {
			r.end = "/"
		}
		todo = append(strings.Split(n.link, "/"), todo...)
	}
	return r
}

func lookOnHost(name string) (node, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return node{}, cause(err)
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		return node{dir: info.IsDir()}, nil
	}
	link, err := os.Readlink(name)
	return node{link: link}, cause(err)
}

// cause strips the host path from an error.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// hostTracer traces host paths, and looks at each name once.
type hostTracer map[string]node

func (seen hostTracer) trace(name string) route {
	if !path.IsAbs(name) {
		cwd, err := os.Getwd()
		if err != nil {
			return route{err: err}
		}
		name = cwd + "/" + name // not cleaned: link/.. is not lexical
	}
	return trace(name, func(name string) (node, error) {
		if n, ok := seen[name]; ok {
			return n, nil
		}
		n, err := lookOnHost(name)
		if err == nil {
			seen[name] = n
		}
		return n, err
	})
}
