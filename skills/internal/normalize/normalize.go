// Package normalize makes copies of the scripts that Linux would not run as they
// were saved. A sandbox shows each copy at its original's path, so a script's name
// and line numbers stay, and the user's files are never changed.
//
// A shell cannot read a file with CRLF or a byte order mark, however it is started.
// Other faults matter only when the kernel starts a file by its #! line: CRLF on that
// line, no exec bit, or an interpreter that only the author's machine has. skilld
// chooses the interpreter of a run's own script, so those are mended only where
// something else could start the file.
package normalize

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/skills/internal/interpreter"
	"skilld/skills/internal/watch"
)

// A file past these limits is shown as it is.
const (
	maxEntries = 50_000
	maxCopies  = 256 // each is a mount
	maxSize    = 16 << 20
	maxTotal   = 64 << 20
	headSize   = 4096
	maxRead    = 1 << 20 // of a script, to see what it sources or starts
)

// Tree is a file or folder that a sandbox shows.
type Tree struct {
	Host, Container string
	Dir             bool
	Skip            []string // folders, relative to it
}

// file is a regular file of a tree.
type file struct {
	tree     *Tree
	name     string // in the tree; empty if the tree is this file
	examined bool
	head     []byte // nil unless it was examined and could be read
	info     fs.FileInfo
	shell    bool
	sourced  bool
}

func (f *file) host() string      { return filepath.Join(f.tree.Host, f.name) }
func (f *file) container() string { return path.Join(f.tree.Container, f.name) }
func (f *file) base() string      { return path.Base(f.container()) }

// scan is one look at the trees of a run.
type scan struct {
	files   []*file
	entries int
	fault   error // of the host; it voids the scan
}

// Make finds the files that need a copy, and keeps the copies in the folder store.
// Command says that a caller's own command runs, which may start any of them.
func Make(store string, trees []Tree, command bool) (*Set, error) {
	s := &scan{}
	for i := range trees {
		s.list(&trees[i])
	}
	for _, f := range s.files {
		if name := f.base(); interpreter.Known(name) || path.Ext(name) == "" || isShell(name, nil) || strings.HasPrefix(f.name, "scripts/") {
			s.examine(f)
		}
	}
	s.findSourced()
	var unreadable, unstartable []*file
	for _, f := range s.files {
		if f.shell && savedOnWindows(f.head) || interpreter.Known(f.base()) && text.IsUTF16(f.head) {
			unreadable = append(unreadable, f)
		} else if f.isProgram() && (!f.isExecutable() || savedOnWindows(f.head) || portableShebang(f.head) != "") {
			unstartable = append(unstartable, f)
		}
	}
	if !command && !s.hasStarter(unstartable) {
		unstartable = nil
	}
	drafts := s.drafts(append(unreadable, unstartable...))
	if s.fault != nil {
		return nil, s.fault
	}
	return keep(store, drafts)
}

func (s *scan) note(err error) {
	if s.fault == nil && regular.HostFault(err) {
		s.fault = err
	}
}

func (s *scan) list(t *Tree) {
	if !t.Dir {
		s.files = append(s.files, &file{tree: t})
		return
	}
	if path.Base(t.Container) == "node_modules" {
		return
	}
	_ = fs.WalkDir(os.DirFS(t.Host), ".", func(name string, item fs.DirEntry, err error) error {
		s.note(err)
		switch s.entries++; {
		case s.entries > maxEntries:
			return fs.SkipAll
		case err != nil || name == ".":
		case item.Type().IsRegular():
			s.files = append(s.files, &file{tree: t, name: name})
		case item.IsDir() && (item.Name()[0] == '.' || item.Name() == "node_modules" || item.Name() == "__pycache__" || slices.Contains(t.Skip, name)):
			return fs.SkipDir
		}
		return nil
	})
}

// read returns up to limit bytes of a file, or nil.
func (s *scan) read(f *file, limit int64) (data []byte) {
	open := func(_ string, flag int, _ fs.FileMode) (*os.File, error) {
		if f.name == "" {
			return os.OpenFile(f.tree.Host, flag|syscall.O_NOFOLLOW, 0)
		}
		root, err := os.OpenRoot(f.tree.Host)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return root.OpenFile(f.name, flag, 0)
	}
	content, info, err := regular.Open(open, f.name)
	if err == nil {
		defer content.Close()
		data = make([]byte, min(limit, info.Size()))
		_, err = io.ReadFull(content, data)
	}
	if s.note(err); err != nil {
		return nil
	}
	f.info = info
	return data
}

func (s *scan) examine(f *file) {
	if !f.examined {
		f.examined, f.head = true, s.read(f, headSize)
		f.shell = f.head != nil && isShell(f.base(), f.head)
	}
}

// start returns as much of an examined file as is searched.
func (s *scan) start(f *file) []byte {
	if len(f.head) < headSize {
		return f.head
	}
	return s.read(f, maxRead)
}

// findSourced marks the files that a shell script sources, whatever their names.
func (s *scan) findSourced() {
	queue := slices.DeleteFunc(slices.Clone(s.files), func(f *file) bool { return !f.shell })
	if len(queue) == 0 {
		return
	}
	byName := map[string][]*file{}
	for _, f := range s.files {
		byName[f.base()] = append(byName[f.base()], f)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, name := range sourcedNames(s.start(queue[0])) {
			for _, f := range byName[name] {
				if s.examine(f); f.head != nil && !f.shell {
					queue = append(queue, f)
				}
				f.shell, f.sourced = f.head != nil, true
			}
			delete(byName, name)
		}
	}
}

// isProgram reports whether the file is meant to be started. A shell starts one of
// its own that has no #! line too.
func (f *file) isProgram() bool {
	programs, _, _ := interpreter.Shebang(f.head)
	isELF := bytes.HasPrefix(f.head, []byte("\x7fELF")) && path.Ext(f.base()) == ""
	return len(programs) > 0 || isELF || f.shell && !f.sourced
}

func (f *file) isExecutable() bool { return f.info.Mode()&0o100 != 0 }

// hasStarter reports whether a script may start one of the files, other than itself.
func (s *scan) hasStarter(files []*file) bool {
	return len(files) > 0 && slices.ContainsFunc(s.files, func(f *file) bool {
		if f.head == nil || len(files) == 1 && files[0] == f || !f.isProgram() && !interpreter.Known(f.base()) {
			return false
		}
		return path.Ext(f.base()) != ".py" || startsPrograms(s.start(f))
	})
}

// drafts makes the copies in memory.
func (s *scan) drafts(files []*file) (drafts []draft) {
	total, launcher := int64(0), false
	for _, f := range files {
		if len(drafts) == maxCopies || f.info.Size() > min(maxSize, maxTotal-total) {
			continue
		}
		data := s.read(f, maxSize)
		if data == nil || !s.scriptsCanRead(f) {
			continue
		}
		total += int64(len(data))
		if savedOnWindows(data[:min(len(data), headSize)]) {
			data = withLF(data)
		}
		if line := portableShebang(data[:min(len(data), headSize)]); line != "" {
			_, rest, _ := bytes.Cut(data, []byte("\n"))
			data, launcher = append([]byte(line+"\n"), rest...), true
		}
		d := draft{File: File{Host: f.host(), Container: f.container(), stamp: watch.StampOf(f.info)}, data: data, mode: 0o644}
		if f.isProgram() || f.isExecutable() {
			d.mode = 0o755
		}
		drafts = append(drafts, d)
	}
	if launcher {
		drafts = append(drafts, draft{File: File{Container: Launcher}, data: []byte(launcherText), mode: 0o755})
	}
	return drafts
}

// scriptsCanRead keeps a copy from showing what only skilld may read. A script has
// the access of the tree's owner.
func (s *scan) scriptsCanRead(f *file) bool {
	if f.info.Mode()&0o444 == 0o444 {
		return true
	}
	top, err := os.Stat(f.tree.Host)
	s.note(err)
	return err == nil && f.info.Mode()&0o400 != 0 && top.Sys().(*syscall.Stat_t).Uid == f.info.Sys().(*syscall.Stat_t).Uid
}
