package diskusage

import (
	"golang.org/x/sys/unix"

	"skilld/internal/inotify"
)

const openRoot = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

// stat describes an entry of dir, or dir itself if the name is empty.
func stat(dir int, name string) (fileInfo, error) {
	const flags = unix.AT_NO_AUTOMOUNT | unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH
	var st unix.Statx_t
	if _, err := retry(func() (int, error) {
		return 0, unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	}); err != nil {
		return fileInfo{}, err
	}
	device := unix.Mkdev(st.Dev_major, st.Dev_minor)
	return fileInfo{
		id:      newFileID(device, st.Ino, st.Btime.Sec*1e9+int64(st.Btime.Nsec)),
		size:    Counted(int64(st.Size), int64(st.Blocks)),
		changed: st.Ctime.Sec*1e9 + int64(st.Ctime.Nsec),
		device:  device,
		owner:   st.Uid,
		isDir:   st.Mode&unix.S_IFMT == unix.S_IFDIR,
	}, nil
}

func onLocalVolume(fd int) bool { return inotify.IsLocal(fd) }
