// Package gate is the FUSE file system through which a sandbox sees a host folder
// when a bind mount cannot express the rules. It asks a [guard.Guard] at each
// operation.
//
// A node stands for a path, not for an inode. Each request is judged on the
// node's path and then carried out on that same path, resolved afresh from the
// root with no symlink followed. So the kernel's caches hold no verdict, and
// nothing that changes on the host can lead a request elsewhere.
package gate

import (
	"os"

	"skilld/mounts/internal/guard"
)

// Gate is a [sandbox.View]. It holds nothing until it serves.
type Gate struct {
	Source string // the host folder or file: absolute, with no symlink in it
	Target string // its container path
	Guard  *guard.Guard

	noPassthrough bool // lets tests behave like an unprivileged gate as root
}

// Composite is a read-only [sandbox.View] of many host folders or files under one
// mount. The folders that lead to them are synthetic.
type Composite struct {
	Target string
	// Trees maps container paths at or beneath Target, none beneath another, to
	// host paths that are absolute and have no symlink in them.
	Trees map[string]string
	Guard *guard.Guard
}

// Serve implements [sandbox.View]. It answers one request at a time, on a
// thread that has only the access of the folder's owner.
func (g *Gate) Serve(dev *os.File, uid, gid uint32) error { return serve(g, g.Target, dev, uid, gid) }

// Serve implements [sandbox.View].
func (c *Composite) Serve(dev *os.File, uid, gid uint32) error {
	return serve(c, c.Target, dev, uid, gid)
}
