// Package fileid tells whether a path still leads to the file that was mounted
// from it. A mount keeps its inode in use, so the number cannot have been given
// to another file meanwhile.
package fileid

import "syscall"

// ID identifies a file. It includes the owner, whom an idmapped mount is made for.
type ID struct {
	Device, Inode uint64
	UID, GID      uint32
	IsFile        bool // anything but a folder
}

// Of follows symlinks. It returns the zero ID if the path leads nowhere.
func Of(path string) ID {
	var st syscall.Stat_t
	if path == "" || syscall.Stat(path, &st) != nil {
		return ID{}
	}
	return ID{
		Device: uint64(st.Dev), Inode: st.Ino, //nolint:unconvert // Dev is narrower on macOS
		UID: st.Uid, GID: st.Gid, IsFile: st.Mode&syscall.S_IFMT != syscall.S_IFDIR,
	}
}
