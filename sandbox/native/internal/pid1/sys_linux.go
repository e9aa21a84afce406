package pid1

import (
	"strconv"
	"syscall"
	"unsafe"
)

// What package syscall lacks. Importing x/sys/unix would delay our init
// function; these numbers are the same on amd64 and arm64.
const (
	sysOpenTree     = 428
	sysMoveMount    = 429
	sysFsopen       = 430
	sysFsconfig     = 431
	sysFsmount      = 432
	sysCloseRange   = 436
	sysOpenat2      = 437
	sysMountSetattr = 442

	atFDCWD     = -100
	atEmptyPath = 0x1000
	atRecursive = 0x8000
	oPath       = 0x200000

	attrReadOnly = 0x1
	attrNoSuid   = 0x2
	attrNoDev    = 0x4
	attrNoExec   = 0x8

	closeRangeCloexec = 4
	fsCloexec         = 1
	fsconfigFlag      = 0
	fsconfigString    = 1
	fsconfigCreate    = 6
	moveEmptyPaths    = 0x4 | 0x40
	nsGetNSType       = 0xb703
	openTreeClone     = 1
	resolveNoSymlinks = 0x4
)

var emptyPath [1]byte

func result(r, _ uintptr, errno syscall.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(r), nil
}

func check(_, _ uintptr, errno syscall.Errno) error {
	_, err := result(0, 0, errno)
	return err
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func closeOnExecFrom(fd int) error {
	return check(syscall.RawSyscall(sysCloseRange, uintptr(fd), 1<<32-1, closeRangeCloexec))
}

// locate opens a path without following a symlink anywhere in it. A last
// element that is one yields the link itself.
func locate(dir int, path string) (int, error) {
	how := [3]uint64{oPath | syscall.O_NOFOLLOW | syscall.O_CLOEXEC, 0, resolveNoSymlinks}
	return result(syscall.Syscall6(sysOpenat2, uintptr(dir), uintptr(unsafe.Pointer(cString(path))),
		uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, 0))
}

// cloneTree returns a detached copy of the mounts at and beneath fd, with more
// restrictions.
func cloneTree(fd int, attrs uint64) (int, error) {
	tree, err := result(syscall.Syscall(sysOpenTree, uintptr(fd), uintptr(unsafe.Pointer(&emptyPath)),
		openTreeClone|syscall.O_CLOEXEC|atEmptyPath|atRecursive))
	if err != nil {
		return -1, err
	}
	return tree, restrict(tree, atRecursive, attrs)
}

func restrict(mount int, flags uintptr, attrs uint64) error {
	attr := [4]uint64{attrs}
	return check(syscall.Syscall6(sysMountSetattr, uintptr(mount), uintptr(unsafe.Pointer(&emptyPath)),
		atEmptyPath|flags, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0))
}

func moveMount(mount, target int) error {
	return check(syscall.Syscall6(sysMoveMount, uintptr(mount), uintptr(unsafe.Pointer(&emptyPath)),
		uintptr(target), uintptr(unsafe.Pointer(&emptyPath)), moveEmptyPaths, 0))
}

// newMount returns a detached mount of a new file system. Options are pairs of
// key and value; an empty value makes a flag.
func newMount(fsType string, attrs uint64, options ...string) (int, error) {
	fs, err := result(syscall.Syscall(sysFsopen, uintptr(unsafe.Pointer(cString(fsType))), fsCloexec, 0))
	if err != nil {
		return -1, err
	}
	defer closeAll(fs)
	for ; len(options) > 0; options = options[2:] {
		command, value := uintptr(fsconfigFlag), (*byte)(nil)
		if options[1] != "" {
			command, value = fsconfigString, cString(options[1])
		}
		err := check(syscall.Syscall6(sysFsconfig, uintptr(fs), command,
			uintptr(unsafe.Pointer(cString(options[0]))), uintptr(unsafe.Pointer(value)), 0, 0))
		if err != nil {
			return -1, err
		}
	}
	if err := check(syscall.Syscall6(sysFsconfig, uintptr(fs), fsconfigCreate, 0, 0, 0, 0)); err != nil {
		return -1, err
	}
	return result(syscall.Syscall(sysFsmount, uintptr(fs), fsCloexec, uintptr(attrs)))
}

// NewView opens /dev/fuse and makes a detached mount of it, which is in no
// process's mount namespace. The kernel wants both done in one user namespace,
// so a parent that is root calls this itself.
func NewView(flags string, rootType uint32, uid, gid int) (dev, mount int, err error) {
	dev, err = syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return -1, -1, err
	}
	mount, err = newMount("fuse", attributes(flags), "source", "skilld", "fd", Number(dev),
		"rootmode", strconv.FormatUint(uint64(rootType), 8), "user_id", Number(uid), "group_id", Number(gid),
		"allow_other", "", "default_permissions", "")
	if err != nil {
		closeAll(dev)
		return -1, -1, err
	}
	return dev, mount, nil
}

func attributes(flags string) uint64 {
	if flags == Writable {
		return attrNoSuid | attrNoDev
	}
	return attrNoSuid | attrNoDev | attrReadOnly
}

func prctl(option, arg2 uintptr) error {
	return check(syscall.RawSyscall6(syscall.SYS_PRCTL, option, arg2, 0, 0, 0, 0))
}
