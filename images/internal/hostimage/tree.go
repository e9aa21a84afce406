package hostimage

import (
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/sandbox"
)

// tree reads the host's files. What cannot be read counts as absent, and so
// stays out of the image, unless the host itself failed.
type tree struct {
	fault     error // the last that was the host's own
	root      string
	otherUser bool
	infos     map[string]fs.FileInfo
}

func newTree(root string, otherUser bool) *tree {
	return &tree{root: root, otherUser: otherUser, infos: make(map[string]fs.FileInfo, 128)}
}

func (t *tree) note(err error) {
	if regular.HostFault(err) {
		t.fault = err
	}
}

func (t *tree) lstat(name string) fs.FileInfo {
	info, ok := t.infos[name]
	if !ok {
		var err error
		info, err = os.Lstat(t.root + name)
		t.note(err)
		t.infos[name] = info
	}
	return info
}

func (t *tree) isDir(name string) bool {
	info := t.lstat(name)
	return info != nil && info.IsDir()
}

func (t *tree) readlink(name string) string {
	target, err := os.Readlink(t.root + name)
	t.note(err)
	return target
}

// open never blocks, even on a named pipe.
func (t *tree) open(name string) (*os.File, error) {
	file, err := os.OpenFile(t.root+name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	t.note(err)
	return file, err
}

// read returns the start of a regular file.
func (t *tree) read(name string) string {
	name, _ = t.resolve(name)
	if name == "" || !t.lstat(name).Mode().IsRegular() {
		return ""
	}
	file, err := t.open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data := make([]byte, min(t.lstat(name).Size(), smallFile))
	n, err := io.ReadFull(file, data)
	t.note(err)
	return string(data[:n])
}

func (t *tree) readText(name string) string {
	return string(text.Decode([]byte(t.read(name))))
}

func (t *tree) list(dir string) []string {
	entries, err := os.ReadDir(t.root + dir)
	t.note(err)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// resolve returns an absolute path with no symlink in it, and the symlinks on
// the way. The path is empty if name is relative or leads nowhere.
func (t *tree) resolve(name string) (string, []sandbox.Entry) {
	const maxLinks = 40
	if !path.IsAbs(name) {
		return "", nil
	}
	var links []sandbox.Entry
	at := "/"
	for name != "" {
		var part string
		part, name, _ = strings.Cut(name, "/")
		if part == "" {
			continue
		}
		next := path.Join(at, part)
		info := t.lstat(next)
		if info == nil || len(links) > maxLinks {
			return "", nil
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target := t.readlink(next)
		links = append(links, sandbox.Entry{Path: next, Link: target})
		if path.IsAbs(target) {
			at = "/"
		}
		name = target + "/" + name
	}
	return at, links
}

func (t *tree) exists(name string) bool {
	resolved, _ := t.resolve(name)
	return resolved != ""
}

// Kinds of access, as access(2) and the last digit of a mode count them.
const (
	search = 1
	read   = 4
)

// allows reports whether the sandbox would have this access to the item.
func (t *tree) allows(name string, access uint32) bool {
	if !t.otherUser {
		err := syscall.Access(t.root+name, access)
		t.note(err)
		return err == nil
	}
	info := t.lstat(name)
	return info != nil && uint32(info.Mode())&access == access
}

func (t *tree) readable(name string) bool {
	if t.isDir(name) {
		return t.allows(name, read|search)
	}
	return t.allows(name, read)
}
