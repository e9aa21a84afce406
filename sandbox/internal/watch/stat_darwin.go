package watch

import "golang.org/x/sys/unix"

func statAt(dir int, name string, follow bool) (file, error) {
	flags := unix.AT_SYMLINK_NOFOLLOW
	if follow {
		flags = 0
	}
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, flags); err != nil {
		return file{}, err
	}
	return file{
		id:      fileID{uint64(st.Dev), st.Ino, st.Btim.Nano()},
		size:    max(st.Size, st.Blocks*512, leastSize),
		changed: st.Ctim.Nano(),
		mode:    st.Mode,
		owner:   st.Uid,
		links:   uint32(st.Nlink),
	}, nil
}
