// Package gate is a FUSE view of one host folder or file that asks a
// [guard.Guard] at each operation.
//
// A node stands for a path, not for an inode. Each request is judged on the
// node's path and then carried out on that same path, resolved afresh from the
// root with no symlink followed. So the kernel's caches hold no verdict, and
// nothing that changes on the host can lead a request elsewhere.
package gate

import (
	"skilld/mounts/internal/guard"
	"skilld/sandbox"
)

// Gate is a [sandbox.View]. It holds nothing until it serves.
type Gate struct {
	Source string // the host folder or file: absolute, with no symlink in it
	Target string // its container path
	Guard  *guard.Guard

	noPassthrough bool // lets tests take an unprivileged gate's way as root
}

var _ sandbox.View = (*Gate)(nil)
