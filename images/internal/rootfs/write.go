package rootfs

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// names returns what a folder passes on, in order. That leaves out devices and
// pipes, all in a folder that the sandbox may not enter, and names that an
// engine would take for whiteouts.
func (n *node) names() []string {
	if n.mode == 0 {
		return nil
	}
	var names []string
	for name, child := range n.children {
		wanted := child.kind == tar.TypeReg || child.kind == tar.TypeDir || child.kind == tar.TypeSymlink
		if wanted && !strings.HasPrefix(name, whiteout) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// walk visits all beneath a folder, parents first.
func (n *node) walk(ctx context.Context, dir string, visit func(string, *node) error) error {
	for _, name := range n.names() {
		if err := ctx.Err(); err != nil {
			return err
		}
		child, name := n.children[name], path.Join(dir, name)
		if err := visit(name, child); err != nil {
			return err
		}
		if err := child.walk(ctx, name, visit); err != nil {
			return err
		}
	}
	return nil
}

// WriteTar writes the tree as one layer, the same bytes for the same tree, and
// returns the size of its files.
func (t *Tree) WriteTar(ctx context.Context, w io.Writer) (int64, error) {
	archive := tar.NewWriter(w)
	written := map[*inode]string{}
	var size int64
	err := t.root.walk(ctx, "", func(name string, n *node) error {
		header := &tar.Header{Typeflag: n.kind, Name: name, Mode: n.mode, ModTime: n.modified, Linkname: n.link}
		switch {
		case n.isDir():
			header.Name += "/"
		case written[n.inode] != "":
			header.Typeflag, header.Linkname = tar.TypeLink, written[n.inode]
		case n.kind == tar.TypeReg:
			header.Size, written[n.inode] = n.size, name
		}
		if err := archive.WriteHeader(header); err != nil || header.Size == 0 {
			return err
		}
		size += n.size
		file, err := t.work.Open(n.content)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(archive, file)
		return err
	})
	if err != nil {
		return 0, err
	}
	return size, archive.Close()
}

// Unpack makes the tree at dir, a new folder in the work folder.
func (t *Tree) Unpack(ctx context.Context, dir string) error {
	if err := t.work.Mkdir(dir, 0o755); err != nil {
		return err
	}
	placed := map[*inode]string{}
	return t.root.walk(ctx, dir, func(name string, n *node) error {
		switch {
		case n.isDir():
			if err := t.work.Mkdir(name, 0o700); err != nil {
				return err
			}
			return t.work.Chmod(name, fs.FileMode(n.mode))
		case n.kind == tar.TypeSymlink:
			return t.work.Symlink(n.link, name)
		case placed[n.inode] != "":
			return t.work.Link(placed[n.inode], name)
		}
		placed[n.inode] = name
		if err := t.work.Chtimes(n.content, n.modified, n.modified); err != nil {
			return err
		}
		return t.work.Rename(n.content, name)
	})
}
