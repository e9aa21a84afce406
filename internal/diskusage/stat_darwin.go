package diskusage

import "golang.org/x/sys/unix"

const openRoot = unix.O_EVTONLY | unix.O_NONBLOCK | unix.O_NOFOLLOW | unix.O_CLOEXEC

// stat describes an entry of dir, or dir itself if the name is empty.
func stat(dir int, name string) (fileInfo, error) {
	var st unix.Stat_t
	_, err := retry(func() (int, error) {
		if name == "" {
			return 0, unix.Fstat(dir, &st)
		}
		return 0, unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	if err != nil {
		return fileInfo{}, err
	}
	return fileInfo{
		id:      newFileID(uint64(st.Dev), st.Ino, st.Btim.Nano()),
		size:    Counted(st.Size, st.Blocks),
		changed: st.Ctim.Nano(),
		device:  uint64(st.Dev),
		owner:   st.Uid,
		isDir:   st.Mode&unix.S_IFMT == unix.S_IFDIR,
	}, nil
}
