package fileapi

import (
	"os"
	"path"
	"syscall"

	"skilld/mounts/internal/hostfs"
)

// What a mode can permit, as its bits for others.
const (
	modeRead   = 0o4
	modeWrite  = 0o2
	modeSearch = 0o1
)

// permits judges an item's mode as the kernel does for a script, which has the
// access of the mount's owner. Any daemon but root's is judged by the kernel itself.
func (it item) permits(access uint32) error {
	if everyone := access * 0o111; it.info.Mode&everyone == everyone || it.Source == "" || os.Geteuid() != 0 {
		return nil
	}
	owner, _, err := hostfs.Lstat(it.Source)
	switch {
	case err != nil:
		return err
	case it.info.UID == owner.UID:
		access <<= 6
	case it.info.GID == owner.GID:
		access <<= 3
	}
	if it.info.Mode&access != access {
		return syscall.EACCES
	}
	return nil
}

// permitsChange judges the mode of the folder in which it is made, replaced or removed.
func (a *API) permitsChange(it item) error {
	parent, err := a.lstat(path.Dir(it.path))
	if err != nil {
		return err
	}
	return parent.permits(modeWrite | modeSearch)
}
