package audit

import "golang.org/x/sys/unix"

// overwriteInPlace has new files in dir written without copy-on-write, as by
// chattr +C. Otherwise a full Btrfs refuses to overwrite a marker. File systems
// that always write in place refuse the flag, so errors are ignored.
func overwriteInPlace(dir string) {
	const noCOW = 0x00800000 // FS_NOCOW_FL, which package unix lacks
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS); err == nil && flags&noCOW == 0 {
		_ = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noCOW))
	}
}
