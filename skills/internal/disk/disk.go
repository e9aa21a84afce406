// Package disk changes files so that a crash never leaves half of a change.
package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// Replace gives a file new content at once. It keeps the mode and the owner, and
// writes to where a symlink leads.
func Replace(name string, data []byte) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".skilld-draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, resemble(draft, name), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), name); err != nil {
		return err
	}
	return Sync(filepath.Dir(name))
}

func resemble(draft *os.File, name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return draft.Chmod(0o644)
	}
	// Only root can give a file away, but a member can keep its group.
	if owner := info.Sys().(*syscall.Stat_t); draft.Chown(int(owner.Uid), int(owner.Gid)) != nil {
		_ = draft.Chown(-1, int(owner.Gid))
	}
	return draft.Chmod(info.Mode().Perm())
}

// Sync writes out files or folders.
func Sync(names ...string) error {
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
