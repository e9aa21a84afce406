// Package rootfs owns the flattening of an image's layers into the one root
// file system that every backend runs.
//
// Layers are applied to a tree in memory, and only the contents of files go to
// disk, under numbers. No name or symlink from a layer reaches the host's file
// system until the tree is complete, so none can lead outside.
package rootfs

import (
	"archive/tar"
	"os"
	"path"
	"strings"
	"time"

	"skilld/internal/refusal"
)

// Limits bound an image, over all of its layers.
type Limits struct {
	Bytes   int64
	Entries int
}

const (
	maxDepth = 128
	maxLinks = 40
	maxName  = 255
	maxPath  = 4095
	// maxText bounds the memory that names and link targets take.
	maxText = 256 << 20
)

// Tree is a root file system in the making.
type Tree struct {
	work   *os.Root
	limits Limits
	root   *node
	layer  int

	bytes         int64
	entries, text int
}

// node is a name in the tree. Hard links are nodes that share an inode.
type node struct {
	*inode
	children map[string]*node
	layer    int // the last that wrote it, or anything beneath it
	cleared  int // the last that removed what lower layers had beneath it
}

type inode struct {
	kind     byte // as in a tar header
	mode     int64
	modified time.Time
	size     int64
	link     string
	content  string // the file in the work folder
}

// New returns an empty tree that keeps its files in the folder work.
func New(work *os.Root, limits Limits) (*Tree, error) {
	return &Tree{work: work, limits: limits, root: newDir()}, work.Mkdir(contentDir, 0o700)
}

const contentDir = "content"

func newDir() *node {
	return &node{inode: &inode{kind: tar.TypeDir, mode: 0o755, modified: time.Unix(0, 0)}, children: map[string]*node{}}
}

func (n *node) isDir() bool { return n != nil && n.kind == tar.TypeDir }

func invalid(format string, args ...any) error {
	return refusal.Invalid.Errorf("invalid_image", format, args...)
}

func tooLarge(format string, args ...any) error {
	return refusal.TooLarge.Errorf("image_too_large", format, args...)
}

// count charges one more name to the limits.
func (t *Tree) count(text int) error {
	t.entries++
	t.text += text
	if t.entries > t.limits.Entries {
		return tooLarge("the image has more than %d files", t.limits.Entries)
	}
	if t.text > maxText {
		return tooLarge("the image's file names take more than %d MiB", maxText>>20)
	}
	return nil
}

// resolve follows name as a process inside the image would, and returns the
// nodes on the way, from the root to the item. With create it makes missing
// folders; otherwise it returns nil for what is missing.
func (t *Tree) resolve(name string, create bool) ([]*node, error) {
	way := []*node{t.root}
	for rest, links := name, 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		dir := way[len(way)-1]
		next := dir.children[part]
		switch {
		case part == "" || part == ".":
		case part == "..":
			way = way[:max(1, len(way)-1)]
		case len(way) > maxDepth || links > maxLinks || len(part) > maxName:
			return nil, invalid("%.200q is too long or too deep, or its symlinks form a loop", name)
		case next == nil && (!create || !dir.isDir()):
			return nil, nil
		case next == nil:
			if err := t.count(len(part)); err != nil {
				return nil, err
			}
			next = newDir()
			dir.children[strings.Clone(part)] = next
			way = append(way, next)
		case next.kind == tar.TypeSymlink:
			links++
			rest = next.link + "/" + rest
			if path.IsAbs(next.link) {
				way = way[:1]
			}
		default:
			way = append(way, next)
		}
	}
	return way, nil
}

// find returns what name leads to, or nil.
func (t *Tree) find(name string) *node {
	way, _ := t.resolve(name, false)
	if way == nil {
		return nil
	}
	return way[len(way)-1]
}

// folder returns the folder at name for writing in, and makes it if need be.
func (t *Tree) folder(name string) (*node, error) {
	way, err := t.resolve(name, true)
	if err != nil {
		return nil, err
	}
	if way == nil || !way[len(way)-1].isDir() {
		return nil, invalid("%.200q is used as a folder but is a file", name)
	}
	for _, dir := range way {
		dir.layer = t.layer
	}
	return way[len(way)-1], nil
}
