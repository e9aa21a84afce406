package stub

import (
	"syscall"
	"unsafe"

	"skilld/sandbox/internal/setid"
)

// All in this file runs after a fork, and must stay out of Go's runtime.

var memory struct {
	_     [0]uint64 // aligns it
	words [Words]int32
}

// These hold pointers, so they are set up while the runtime is whole.
var (
	incoming = syscall.Iovec{Base: (*byte)(unsafe.Pointer(&memory.words[Start])), Len: (Words - Start) * 4}
	packet   = syscall.Msghdr{Iov: &incoming, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&memory))}
	header   = (*Header)(unsafe.Pointer(&memory.words[Start]))
)

//go:nosplit
//go:norace
func serve() {
	for {
		receive()
		if !perform() && header.Survive == 0 {
			exit(125)
		}
		closeTemporaries()
	}
}

// receive reads a program. When skilld is gone, so is the stub.
//
//go:nosplit
//go:norace
func receive() {
	packet.Controllen = Start * 4
	size, _, errno := syscall.RawSyscall6(syscall.SYS_RECVMSG, ControlFD, uintptr(unsafe.Pointer(&packet)), syscall.MSG_CMSG_CLOEXEC, 0, 0, 0)
	if errno != 0 || size < unsafe.Sizeof(*header) || packet.Flags&(syscall.MSG_TRUNC|syscall.MSG_CTRUNC) != 0 {
		exit(0)
	}
	for size < uintptr(header.Bytes) {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_READ, ControlFD, uintptr(unsafe.Pointer(header))+size, uintptr(incoming.Len)-size, 0, 0, 0)
		if errno != 0 || n == 0 {
			exit(0)
		}
		size += n
	}
}

// perform makes the program's calls, and reports the first that fails.
//
//go:nosplit
//go:norace
//go:nocheckptr
func perform() (ok bool) {
	const callWords = uint32(unsafe.Sizeof(Call{}) / 4)
	for i := uint32(0); i < header.Calls; i++ {
		c := (*Call)(unsafe.Pointer(&memory.words[header.FirstCall+i*callWords]))
		for a := range len(c.Args) {
			if c.Loads>>a&1 != 0 {
				c.Args[a] = uintptr(memory.words[c.Args[a]])
			}
		}
		var result uintptr
		var errno syscall.Errno
		switch c.Number {
		case Pass:
			result = c.Args[0]
			i += c.Skip
		case Supervise:
			// The stack that nosplit allows has no room for Answer beneath supervise.
			for !supervise(c.Args[0], c.Args[1]) {
				setid.Answer(ListenerFD)
			}
			result = uintptr(outlived.status)
		default:
			result, _, errno = syscall.RawSyscall6(c.Number, c.Args[0], c.Args[1], c.Args[2], c.Args[3], c.Args[4], c.Args[5])
		}
		switch {
		case errno == 0 && result == 0 && c.Child != 0:
			if _, _, errno := syscall.RawSyscall6(syscall.SYS_DUP3, uintptr(memory.words[c.Child]), ControlFD, syscall.O_CLOEXEC, 0, 0, 0); errno != 0 {
				exit(125)
			}
			return true
		case errno == 0:
			memory.words[c.Result] = int32(result)
		case c.Tolerated>>min(errno, 63)&1 != 0:
			i += c.Skip
		default:
			reply := (*Reply)(unsafe.Pointer(&memory.words[c.Failure]))
			reply.Errno = int32(errno)
			_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, ControlFD, uintptr(unsafe.Pointer(reply)), unsafe.Sizeof(*reply)+uintptr(reply.Length), 0, 0, 0)
			return false
		}
	}
	return true
}

type pollFD struct {
	fd            int32
	events, ready int16
}

// What supervise knows, between its calls.
var (
	exited, told bool
	listener     int32 = ListenerFD
	outlived           = struct {
		Reply
		status uint32
	}{Reply: Reply{Length: 4}}
)

// supervise returns when no process is left, or with false when a call waits on the listener.
//
//go:nosplit
//go:norace
func supervise(script, childSignals uintptr) (done bool) {
	const anyProcess, readable, hungUp = ^uintptr(0), 1, 0x10
	var reaped uint32
	var info [128]byte
	for {
		pid, _, errno := syscall.RawSyscall6(syscall.SYS_WAIT4, anyProcess, uintptr(unsafe.Pointer(&reaped)), syscall.WALL|syscall.WNOHANG, 0, 0, 0)
		switch {
		case errno == syscall.ECHILD:
			return true
		case pid == script && !exited && reaped&0xff != 0x7f: // 0x7f: only stopped, having asked to be traced
			outlived.status, exited = reaped, true
		case pid == 0 && exited && !told:
			told = true
			_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, ControlFD, uintptr(unsafe.Pointer(&outlived)), unsafe.Sizeof(outlived), 0, 0, 0)
		case pid == 0:
			fds := [3]pollFD{{ControlFD, readable, 0}, {int32(childSignals), readable, 0}, {listener, readable, 0}}
			// A script can make this fail, by lowering our limit on descriptors.
			if _, _, errno := syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 3, 0, 0, 0, 0); errno != 0 && errno != syscall.EINTR {
				exit(125)
			}
			if fds[1].ready != 0 {
				_, _, _ = syscall.RawSyscall6(syscall.SYS_READ, childSignals, uintptr(unsafe.Pointer(&info)), uintptr(len(info)), 0, 0, 0)
			}
			if fds[0].ready != 0 {
				if n, _, _ := syscall.RawSyscall6(syscall.SYS_READ, ControlFD, uintptr(unsafe.Pointer(&info)), 1, 0, 0, 0); n != 1 {
					exit(0)
				}
				_, _, _ = syscall.RawSyscall6(syscall.SYS_KILL, anyProcess, uintptr(info[0]), 0, 0, 0, 0)
			}
			if fds[2].ready&readable != 0 {
				return false
			} else if fds[2].ready&hungUp != 0 {
				listener = -1 // all that the filter bound have exited
			}
		}
	}
}

//go:nosplit
//go:norace
func closeTemporaries() {
	if _, _, errno := syscall.RawSyscall6(sysCloseRange, KeptFD+1, 1<<32-1, 0, 0, 0, 0); errno != 0 {
		exit(125)
	}
}

//go:nosplit
//go:norace
func exit(code uintptr) { _, _, _ = syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, code, 0, 0, 0, 0, 0) }
