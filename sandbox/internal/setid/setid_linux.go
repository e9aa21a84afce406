package setid

import (
	"syscall"
	"unsafe"
)

// The native backend calls this code after a fork with no exec, so it must stay out
// of Go's runtime. Package stub tests that.

// These are the same on amd64 and arm64.
const (
	sysOpenat2   = 437
	sysFchmodat2 = 452

	receiveNotification = 0xc0502100
	sendResponse        = 0xc0182101

	atCWD        = -100
	atNoFollow   = 0x100
	atEmptyPath  = 0x1000
	openPath     = 0x200000
	noMagicLinks = 0x02

	ownFD = "/proc/self/fd/"
)

// notification is a struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	number     int32
	_          [3]uint32
	args       [6]uintptr
}

// The stack is too small for these.
var (
	call     notification
	response struct {
		id, value    uint64
		errno, flags int32
	}
	how  struct{ flags, mode, resolve uint64 }
	path [syscall.PathMax]byte // the script's
	proc [256]byte             // a path in /proc, written from its end; a byte indexes it with no bounds check
)

// Answer carries out one call that waits on a seccomp listener. Call it only when
// poll finds the listener readable, and on one thread, which the filter does not bind.
//
//go:nosplit
//go:norace
func Answer(listener uintptr) {
	call = notification{}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_IOCTL, listener, receiveNotification, uintptr(unsafe.Pointer(&call)), 0, 0, 0); errno != 0 {
		return // a signal has interrupted the call
	}
	folder, mode, errno := target()
	switch errno {
	case 0:
		// Only this changes the mode of an O_PATH descriptor on every kernel.
		cwd := atCWD
		_, _, errno = syscall.RawSyscall6(syscall.SYS_FCHMODAT, uintptr(cwd), procPath(0, "/fd/", int32(folder)), mode, 0, 0, 0)
		closeFD(folder)
	case syscall.ENOTDIR:
		errno = syscall.EPERM
	}
	response.id, response.errno = call.id, -int32(errno)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_IOCTL, listener, sendResponse, uintptr(unsafe.Pointer(&response)), 0, 0, 0)
}

// target opens the folder that the call names.
//
//go:nosplit
//go:norace
func target() (folder, mode uintptr, errno syscall.Errno) {
	dir, name, flags := int32(call.args[0]), call.args[1], uintptr(0)
	switch mode = call.args[2]; call.number {
	case syscall.SYS_FCHMOD:
		folder, errno = openTheirs(dir)
		return folder, call.args[1], errno
	case syscall.SYS_FCHMODAT:
	case sysFchmodat2:
		flags = call.args[3]
	default: // chmod, which arm64 lacks
		dir, name, mode = atCWD, call.args[0], call.args[1]
	}
	if errno = readPath(name); errno != 0 {
		return 0, 0, errno
	}
	// The C library goes this way to leave a symlink alone, and "self" is not us.
	if fd := descriptorInPath(); fd >= 0 {
		dir, flags, path[0] = fd, atEmptyPath, 0
	}
	if path[0] == '/' {
		dir = atCWD // which plays no part
	}
	start, errno := openTheirs(dir)
	if errno != 0 || path[0] == 0 && flags&atEmptyPath != 0 {
		return start, mode, errno
	}
	// The other links in /proc would lead to our own descriptors.
	how.flags, how.resolve = openPath|syscall.O_DIRECTORY|syscall.O_CLOEXEC, noMagicLinks
	if flags&atNoFollow != 0 {
		how.flags |= syscall.O_NOFOLLOW
	}
	folder, _, errno = syscall.RawSyscall6(sysOpenat2, start, uintptr(unsafe.Pointer(&path)), uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, 0)
	closeFD(start)
	return folder, mode, errno
}

// openTheirs opens the caller's descriptor of a folder, or its working folder.
//
//go:nosplit
//go:norace
func openTheirs(dir int32) (uintptr, syscall.Errno) {
	leaf := "/fd/"
	if dir == atCWD {
		leaf = "/cwd"
	}
	fd, _, errno := syscall.RawSyscall6(syscall.SYS_OPENAT, 0, procPath(call.pid, leaf, dir), openPath|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0, 0, 0)
	if errno != 0 {
		return 0, syscall.EPERM
	}
	return fd, 0
}

// readPath copies a string of the caller's to path.
//
//go:nosplit
//go:norace
func readPath(address uintptr) syscall.Errno {
	memory, _, errno := syscall.RawSyscall6(syscall.SYS_OPENAT, 0, procPath(call.pid, "/mem", -1), syscall.O_RDONLY|syscall.O_CLOEXEC, 0, 0, 0)
	if errno != 0 {
		return syscall.EPERM // it cannot be traced
	}
	size, _, errno := syscall.RawSyscall6(syscall.SYS_PREAD64, memory, uintptr(unsafe.Pointer(&path)), uintptr(len(path)), address, 0, 0)
	closeFD(memory)
	for i := range len(path) {
		if errno != 0 || uintptr(i) == size {
			return syscall.EFAULT
		}
		if path[i] == 0 {
			return 0
		}
	}
	return syscall.ENAMETOOLONG
}

// descriptorInPath returns N if path is /proc/self/fd/N, and otherwise -1.
//
//go:nosplit
//go:norace
func descriptorInPath() (fd int32) {
	for i := range len(ownFD) + 9 {
		switch c := path[i]; {
		case i < len(ownFD) && c == ownFD[i]:
		case i >= len(ownFD) && '0' <= c && c <= '9':
			fd = 10*fd + int32(c-'0')
		case i > len(ownFD) && c == 0:
			return fd
		default:
			return -1
		}
	}
	return -1
}

// procPath returns the C string /proc/PID + leaf + number. Pid 0 stands for our own
// process, and a negative number is left out.
//
//go:nosplit
//go:norace
func procPath(pid uint32, leaf string, number int32) uintptr {
	at := uint8(len(proc) - 1)
	if number >= 0 {
		at = putNumber(at, uint32(number))
	}
	if at = putText(at, leaf); pid == 0 {
		at = putText(at, "self")
	} else {
		at = putNumber(at, pid)
	}
	return uintptr(unsafe.Pointer(&proc[putText(at, "/proc/")]))
}

//go:nosplit
//go:norace
func putText(end uint8, text string) (start uint8) {
	start = end - uint8(len(text))
	for i := range len(text) {
		proc[start+uint8(i)] = text[i]
	}
	return start
}

//go:nosplit
//go:norace
func putNumber(end uint8, number uint32) (start uint8) {
	for start = end; start == end || number > 0; number /= 10 {
		start--
		proc[start] = '0' + byte(number%10)
	}
	return start
}

//go:nosplit
//go:norace
func closeFD(fd uintptr) { _, _, _ = syscall.RawSyscall6(syscall.SYS_CLOSE, fd, 0, 0, 0, 0, 0) }
