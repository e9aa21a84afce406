package gate

import (
	"os"

	"skilld/mounts/internal/guard"
)

// Forest is a [sandbox.View] of many host folders or files under one mount,
// which must be read-only. The folders that lead to them are made up.
type Forest struct {
	Target string
	// Trees maps container paths at or beneath Target, none beneath another, to
	// host paths that are absolute and have no symlink in them.
	Trees map[string]string
	Guard *guard.Guard
}

// Serve implements [sandbox.View].
func (f *Forest) Serve(dev *os.File, uid, gid uint32) error { return f.serve(dev, uid, gid) }
