package rootfs

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"skilld/sandbox"
)

const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// Apply puts the next layer, an uncompressed tar, on top of the tree.
func (t *Tree) Apply(layer io.Reader) error {
	t.layer++
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = t.apply(header, archive)
		}
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
			return invalid("the tar is damaged or cut short: %w", err)
		}
		if err != nil {
			return err
		}
	}
}

// split returns the folder and the last name of an entry's path.
func split(name string) (dir, base string, err error) {
	if len(name) > maxPath {
		return "", "", invalid("%.200q is longer than %d bytes", name, maxPath)
	}
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", "", invalid("%.200q could point outside the image", name)
	}
	dir, base = path.Split(path.Clean("/" + name))
	if len(base) > maxName {
		return "", "", invalid("%.200q has a name longer than %d bytes", name, maxName)
	}
	return dir, strings.Clone(base), nil
}

func (t *Tree) apply(header *tar.Header, content io.Reader) error {
	dir, base, err := split(header.Name)
	if err != nil {
		return err
	}
	if err := t.count(len(base) + len(header.Linkname)); err != nil {
		return err
	}
	if base == "" || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	target, isWhiteout := strings.CutPrefix(base, whiteout)
	if isWhiteout && base != opaque {
		if parent := t.find(dir); parent.isDir() {
			t.dropLower(parent, target)
		}
		return nil
	}
	parent, err := t.folder(dir)
	if err != nil {
		return err
	}
	if isWhiteout {
		t.clear(parent)
		return nil
	}
	item := &node{layer: t.layer}
	if item.inode, err = t.inode(header, content); err != nil {
		return err
	}
	if item.isDir() {
		item.children = map[string]*node{}
		if old := parent.children[base]; old.isDir() {
			item.children, item.cleared = old.children, old.cleared
		}
	}
	parent.children[base] = item
	return nil
}

// dropLower removes what lower layers put at a name. A whiteout spares its own
// layer's files, whichever comes first in the tar.
func (t *Tree) dropLower(parent *node, name string) {
	switch item := parent.children[name]; {
	case item == nil:
	case item.layer < t.layer:
		delete(parent.children, name)
	default:
		t.clear(item)
	}
}

func (t *Tree) clear(dir *node) {
	if dir.cleared == t.layer {
		return
	}
	dir.cleared = t.layer
	for name := range dir.children {
		t.dropLower(dir, name)
	}
}

func (t *Tree) inode(header *tar.Header, content io.Reader) (*inode, error) {
	// Python compares whole seconds with those in its compiled files.
	item := &inode{kind: header.Typeflag, mode: modeOf(header), modified: time.Unix(header.ModTime.Unix(), 0)}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		item.kind = tar.TypeReg
		return item, t.store(item, header.Size, content)
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > maxPath {
			return nil, invalid("the symlink %.200q has an empty or overlong target", header.Name)
		}
		item.link, item.mode = strings.Clone(header.Linkname), 0o777
	case tar.TypeLink:
		dir, base, err := split(header.Linkname)
		if err != nil {
			return nil, err
		}
		parent := t.find(dir)
		if !parent.isDir() || parent.children[base] == nil || parent.children[base].isDir() {
			return nil, invalid("%.200q is a hard link to %.200q, which is no file of the image", header.Name, header.Linkname)
		}
		return parent.children[base].inode, nil
	}
	return item, nil
}

// modeOf gives everyone the access that the sandbox's user has in the image.
// Which host user runs the sandbox, and who owns the files, then do not matter.
// Setuid and the like are dropped.
func modeOf(header *tar.Header) int64 {
	const read, execute, ownerWrite = 4, 1, 0o200
	access := header.Mode
	switch {
	case header.Uid == sandbox.UID:
		access >>= 6
	case header.Gid == sandbox.GID:
		access >>= 3
	}
	access &= read | execute
	switch {
	case access&execute != 0:
		access |= read // skilld itself must read it, to export or remove it
	case header.Typeflag == tar.TypeDir || access == 0:
		return 0
	}
	if header.Typeflag == tar.TypeDir {
		return access*0o111 | ownerWrite
	}
	return access*0o111 | header.Mode&ownerWrite
}

// store keeps a file's content, unless the sandbox may not read it.
func (t *Tree) store(item *inode, size int64, content io.Reader) error {
	if size > t.limits.Bytes-t.bytes {
		return tooLarge("the image's files take more than %d MiB", t.limits.Bytes>>20)
	}
	t.bytes += size
	item.content = contentDir + "/" + strconv.Itoa(t.entries)
	file, err := t.work.OpenFile(item.content, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if item.mode != 0 {
		item.size, err = io.Copy(file, content)
	}
	return errors.Join(err, file.Chmod(fs.FileMode(item.mode)), file.Close())
}
