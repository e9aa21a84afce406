package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/diskusage"
)

var folders = [...]string{"workspace", "uploads", "outputs", "tmp", "home"}

// Workspace is a workspace in use. Its folders are host paths, absolute and
// with no symlink in them, and are valid until Release.
type Workspace struct {
	Name      string
	Dir       string // holds the five folders; never show it to a script
	Workspace string
	Uploads   string
	Outputs   string
	Tmp       string
	Home      string

	held    *leased
	keepAt  string // where an ephemeral workspace's outputs go; empty for all others
	release sync.Once
}

func newWorkspace(name string, held *leased) *Workspace {
	return &Workspace{
		Name:      name,
		Dir:       held.path,
		Workspace: filepath.Join(held.path, "workspace"),
		Uploads:   filepath.Join(held.path, "uploads"),
		Outputs:   filepath.Join(held.path, "outputs"),
		Tmp:       filepath.Join(held.path, "tmp"),
		Home:      filepath.Join(held.path, "home"),
		held:      held,
	}
}

// repair makes the folders that are missing, and opens those a script closed.
func (w *Workspace) repair() error {
	for _, folder := range folders {
		var st unix.Stat_t
		err := unix.Fstatat(w.held.Fd(), folder, &st, unix.AT_SYMLINK_NOFOLLOW)
		switch {
		case errors.Is(err, unix.ENOENT):
			if err = unix.Mkdirat(w.held.Fd(), folder, 0o700); errors.Is(err, unix.EEXIST) {
				err = nil
			}
		case err != nil:
		case st.Mode&unix.S_IFMT != unix.S_IFDIR:
			err = unix.ENOTDIR
		case st.Mode&0o700 != 0o700:
			err = grantOwner(w.held.Fd(), folder)
		}
		if err != nil {
			return fmt.Errorf("workspace %s: folder %s: %w", w.Name, folder, err)
		}
	}
	return nil
}

// touch records a use. The date only informs people, so a failure stops nothing.
func (w *Workspace) touch() {
	now := time.Now()
	_ = os.Chtimes(w.Dir, now, now)
}

// Release ends this use; later calls do nothing. An ephemeral workspace is deleted, but
// for outputs that are not empty, so its sandbox must have ended.
func (w *Workspace) Release() (err error) {
	w.release.Do(func() {
		defer w.held.Release()
		if w.keepAt == "" {
			w.touch()
			return
		}
		err = w.keepOutputs()
	})
	return err
}

func (w *Workspace) keepOutputs() error {
	diskusage.Forget(w.Dir)
	err := removeAll(w.held.Fd(), "workspace", "uploads", "tmp", "home")
	outputs := unix.Unlinkat(w.held.Fd(), "outputs", unix.AT_REMOVEDIR)
	if outputs == nil || errors.Is(outputs, unix.ENOENT) {
		if err == nil {
			err = unix.Rmdir(w.Dir)
		}
		return pathError("remove", w.Dir, err)
	}
	if err := os.WriteFile(filepath.Join(w.Dir, releasedFile), nil, 0o600); err != nil {
		return err
	}
	return errors.Join(pathError("remove", w.Dir, err), w.held.move(w.keepAt))
}
