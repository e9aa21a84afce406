package workspace

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// userData is mounted whole, so that a script can rename files between the
// folders in it. No script can replace it, but one can change its mode and then
// its entries, so each use starts by putting them right.
const userData = "user-data"

var (
	topFolders  = [...]string{userData, "tmp", "home"}
	userFolders = [...]string{"workspace", "uploads", "outputs"}
)

// The modes of userData. While it is in use, it keeps a script from moving its
// folders or leaving files beside them. Otherwise it must not stop `rm -r`.
const (
	lockedMode   = 0o500
	unlockedMode = 0o700
)

func (w *Workspace) setUserDataMode(mode uint32) error {
	return unix.Fchmodat(w.held.Fd(), userData, mode|w.setgid, 0)
}

// create makes the folders of a workspace that nobody else has.
func (w *Workspace) create() error {
	names := topFolders[:]
	for _, folder := range userFolders {
		names = append(names, userData+"/"+folder)
	}
	for _, name := range names {
		if err := unix.Mkdirat(w.held.Fd(), name, 0o700); err != nil {
			return pathError("mkdir", filepath.Join(w.Dir, name), err)
		}
	}
	return pathError("chmod", w.UserData, w.setUserDataMode(lockedMode))
}

// repair makes the folders that are missing, and opens those that a script closed.
func (w *Workspace) repair() error {
	// On a volume whose files all get one group, the workspace's must too.
	var st unix.Stat_t
	if err := unix.Fstat(w.held.Fd(), &st); err != nil {
		return pathError("stat", w.Dir, err)
	}
	w.setgid = uint32(st.Mode) & unix.S_ISGID //nolint:unconvert // Mode is narrower on macOS
	for _, folder := range topFolders {
		if err := w.repairTop(folder); err != nil {
			return fmt.Errorf("workspace %s: folder %s: %w", w.Name, folder, err)
		}
	}
	for _, folder := range userFolders {
		err := w.repairUserFolder(folder)
		// Another user may have done the same step, or locked the parent, in between.
		for try := 0; err != nil && try < 8; try++ {
			err = w.repairUserFolder(folder)
		}
		if err != nil {
			return fmt.Errorf("workspace %s: folder %s: %w", w.Name, folder, err)
		}
	}
	return nil
}

func (w *Workspace) repairTop(folder string) error {
	var st unix.Stat_t
	err := unix.Fstatat(w.held.Fd(), folder, &st, unix.AT_SYMLINK_NOFOLLOW)
	switch {
	case errors.Is(err, unix.ENOENT):
		if err = unix.Mkdirat(w.held.Fd(), folder, 0o700); errors.Is(err, unix.EEXIST) {
			return nil
		}
		return err
	case err != nil:
		return err
	case st.Mode&unix.S_IFMT != unix.S_IFDIR:
		return unix.ENOTDIR
	case folder == userData && st.Mode&0o777 != lockedMode:
		return w.setUserDataMode(lockedMode)
	case folder != userData && st.Mode&0o700 != 0o700:
		return grantOwner(w.held.Fd(), folder)
	}
	return nil
}

func (w *Workspace) repairUserFolder(folder string) (err error) {
	dir, name := w.held.Fd(), userData+"/"+folder
	var st unix.Stat_t
	err = unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	missing := errors.Is(err, unix.ENOENT)
	switch {
	case err != nil && !missing:
		return err
	case !missing && st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Mode&0o700 == 0o700:
		return nil
	case !missing && st.Mode&unix.S_IFMT == unix.S_IFDIR:
		return grantOwner(dir, name)
	}

	if err := w.setUserDataMode(unlockedMode); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.setUserDataMode(lockedMode)) }()
	if !missing {
		if err := unix.Unlinkat(dir, name, 0); err != nil {
			return err
		}
	}
	// Format 1 has the folder at the top. Moving a folder takes write access to it.
	if err = grantOwner(dir, folder); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		err = unix.Mkdirat(dir, name, 0o700)
	} else if err == nil {
		err = unix.Renameat(dir, folder, dir, name)
	}
	if err != nil || folder != userFolders[0] {
		return err
	}
	return w.closeToFormat1()
}

// closeToFormat1 puts a file where format 1 has its first folder. A daemon that opened
// the store in that format then refuses the workspace. Otherwise it would make the
// three folders again, and keep files where no later skilld looks.
func (w *Workspace) closeToFormat1() error {
	fd, err := unix.Openat(w.held.Fd(), userFolders[0], unix.O_CREAT|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// Empty reports whether the workspace surely holds nothing but its own folders.
func (w *Workspace) Empty() bool {
	for folder, want := range map[string]int{w.UserData: len(userFolders), w.Workspace: 0, w.Uploads: 0, w.Outputs: 0, w.Tmp: 0, w.Home: 0} {
		dir, err := unix.Open(folder, openFolder, 0)
		if err != nil {
			return false
		}
		// One read has more than these few names, if there are more.
		var buffer [2048]byte
		n, err := unix.ReadDirent(dir, buffer[:])
		_ = unix.Close(dir)
		if _, count, _ := unix.ParseDirent(buffer[:max(n, 0)], -1, nil); err != nil || count != want {
			return false
		}
	}
	return true
}

// unlockIfLast gives up the shared lease, which is to be released next.
func (w *Workspace) unlockIfLast() {
	if unix.Flock(w.held.Fd(), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = w.setUserDataMode(unlockedMode) // the next use sets the mode anyway
	}
}
