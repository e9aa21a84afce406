// Package hostimage owns the choice of what a sandbox sees of the host: its
// programs and libraries, and nothing of its users, services or secrets.
//
// The result is a list of entries, of which a later one overrides an earlier. To
// show a path is to mount or copy it at its own place. To cover one is to put an
// empty file or folder over it, inside something that is shown. Interpreters are
// taken from PATH, each with the parts of its installation that it needs.
//
// The image is built for every cold run, so that starts no process and reads few
// files.
package hostimage

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/subpath"
	"skilld/sandbox"
)

// Host describes the machine to look at.
type Host struct {
	// Root is the folder that stands for "/". It is empty for the real host.
	Root   string
	Getenv func(string) string
	// OtherUser says that the sandbox has only the access that a file's mode
	// gives to others, rather than this process's.
	OtherUser bool
	// Hidden paths stay out of the image.
	Hidden []string
}

// Image is a root file system made of parts of a [Host].
type Image struct {
	Entries  []sandbox.Entry
	Env      []string
	Programs []Program
}

// Program is the outcome of the search for one interpreter.
type Program struct {
	Name, Path string
	PassedOver []string
}

type builder struct {
	Image
	*tree
	getenv func(string) string
	home   string
	hidden []string // with no symlink in them
}

// Build makes the image.
func Build(host Host) (*Image, error) {
	if host.Root == "" && runtime.GOOS != "linux" {
		return nil, refusal.Unavailable.Errorf("image_unavailable", "the host image needs Linux: choose an OCI image with --image")
	}
	b := &builder{tree: newTree(host.Root, host.OtherUser), getenv: host.Getenv}
	b.home, _ = b.resolve(host.Getenv("HOME"))
	for _, name := range host.Hidden {
		abs, err := filepath.Abs(name)
		if err != nil {
			return nil, fmt.Errorf("hide %s: %w", name, err)
		}
		if resolved, _ := b.resolve(abs); resolved != "" && name != "" {
			b.hidden = append(b.hidden, resolved)
		}
	}
	if err := b.addSystem(); err != nil {
		return nil, err
	}
	b.addEtc()
	b.addPrograms()
	for _, name := range b.hidden {
		b.cover(name)
	}
	b.openCovers()
	if b.fault != nil {
		return nil, refusal.Unavailable.Errorf("image_unavailable", "the host's programs cannot be read now: %w; try again", regular.Cause(b.fault))
	}
	return &b.Image, nil
}

// governing returns the last entry at or above name, which decides what the
// sandbox has there.
func (b *builder) governing(name string) (sandbox.Entry, bool) {
	for _, entry := range slices.Backward(b.Entries) {
		if subpath.Within(name, entry.Path) {
			return entry, true
		}
	}
	return sandbox.Entry{}, false
}

// shown reports whether the sandbox sees the host's own item at name.
func (b *builder) shown(name string) bool {
	entry, _ := b.governing(name)
	return entry.Source != ""
}

func (b *builder) isHidden(name string) bool {
	return withinAny(name, b.hidden...)
}

// add appends an entry unless the image has something at its path already.
func (b *builder) add(entry sandbox.Entry) {
	if above, _ := b.governing(entry.Path); above.Source == "" && above.Link == "" && above.Data == nil {
		b.Entries = append(b.Entries, entry)
	}
}

func (b *builder) addFile(name, text string) {
	b.add(sandbox.Entry{Path: name, Data: append([]byte{}, text...)})
}

// smallFile is the size up to which a copy is cheaper than a mount.
const smallFile = 16 << 10

// show puts the host's item in the image at its own path. A symlink is copied
// and never followed: whoever can write one must not choose what is exposed.
func (b *builder) show(name string) {
	info := b.lstat(name)
	switch {
	case info == nil || b.isHidden(name):
	case info.Mode()&fs.ModeSymlink != 0:
		if target := b.readlink(name); target != "" {
			b.add(sandbox.Entry{Path: name, Link: target})
		}
	case !b.readable(name):
	case info.Mode().IsRegular() && info.Size() <= smallFile && info.Mode()&0o111 == 0:
		b.addFile(name, b.read(name))
	case info.Mode().IsRegular() || info.IsDir():
		b.add(sandbox.Entry{Path: name, Source: b.root + name})
	}
}

// cover blanks the file or folder at name, if the image shows it.
func (b *builder) cover(name string) {
	if !b.shown(name) {
		return
	}
	if info := b.lstat(name); info != nil && info.Mode()&fs.ModeSymlink == 0 && b.reachable(path.Dir(name)) {
		b.Entries = append(b.Entries, sandbox.Entry{Path: name})
	}
}

// openCovers makes room for entries beneath a cover, such as a virtualenv in
// /usr/src. A cover is read-only, so each mount above it is replaced by mounts
// of its items, less the covered ones.
func (b *builder) openCovers() {
	var covers, wanted []string
	for _, entry := range b.Entries {
		if entry.Source == "" && entry.Link == "" && entry.Data == nil {
			covers = append(covers, entry.Path)
		} else if withinAny(entry.Path, covers...) {
			wanted = append(wanted, entry.Path)
		}
	}
	for i := 0; i < len(b.Entries); i++ {
		dir := b.Entries[i]
		if dir.Source == "" || !slices.ContainsFunc(wanted, func(name string) bool { return name != dir.Path && subpath.Within(name, dir.Path) }) {
			continue
		}
		items := []sandbox.Entry{{Path: dir.Path}}
		for _, name := range b.list(dir.Path) {
			name = dir.Path + "/" + name
			if link := b.readlink(name); link != "" {
				items = append(items, sandbox.Entry{Path: name, Link: link})
			} else if !slices.Contains(covers, name) {
				items = append(items, sandbox.Entry{Path: name, Source: b.root + name})
			}
		}
		b.Entries = slices.Replace(b.Entries, i, i+1, items...)
	}
}

// reachable reports whether the sandbox can enter each folder from the mount
// that shows dir down to dir.
func (b *builder) reachable(dir string) bool {
	for ; dir != "/" && b.shown(dir); dir = path.Dir(dir) {
		if !b.allows(dir, search) {
			return false
		}
	}
	return true
}

func withinAny(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return subpath.Within(name, dir) })
}
