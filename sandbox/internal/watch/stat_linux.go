package watch

import "golang.org/x/sys/unix"

func statAt(dir int, name string, follow bool) (file, error) {
	flags := unix.AT_NO_AUTOMOUNT | unix.AT_SYMLINK_NOFOLLOW
	if follow {
		flags = unix.AT_NO_AUTOMOUNT
	}
	var st unix.Statx_t
	if err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st); err != nil {
		return file{}, err
	}
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return file{
		id:      fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino, nanoseconds(st.Btime)},
		size:    int64(max(st.Size, st.Blocks*512, leastSize)),
		changed: nanoseconds(st.Ctime),
		mode:    st.Mode,
		owner:   st.Uid,
		links:   st.Nlink,
	}, nil
}
