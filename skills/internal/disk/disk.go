// Package disk changes files so that neither a crash nor a second writer leaves
// half of a change.
package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Lock waits for an flock on a file or folder. Closing the result unlocks.
func Lock(ctx context.Context, name string, flag int) (*os.File, error) {
	file, err := os.OpenFile(name, flag, 0o666)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(&fs.PathError{Op: "lock", Path: name, Err: err}, file.Close())
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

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
