package stub

import (
	"syscall"
	"unsafe"
)

const (
	sysCloseRange = 436 // on amd64 and arm64
	nsGetNSType   = 0xb703
	lastSignal    = 64
)

// Init functions run on the main thread alone.
func init() {
	if _, set := syscall.Getenv(Variable); !set {
		return
	}
	if !inOwnNamespaces() {
		_, _ = syscall.Write(2, []byte(Name+": not in a mount namespace of its own; only skilld starts this process\n"))
		syscall.Exit(125)
	}
	// Whatever skilld itself inherited must not reach a script.
	syscall.CloseOnExec(KeptFD)
	closeTemporaries()
	resetSignals()
	hello := Hello{Memory: uintptr(unsafe.Pointer(&memory))}
	hello.Stack = uintptr(unsafe.Pointer(&hello))
	_, _, _ = syscall.RawSyscall(syscall.SYS_WRITE, ControlFD, uintptr(unsafe.Pointer(&hello)), unsafe.Sizeof(hello))
	serve()
}

// inOwnNamespaces guards every mount: pivot_root in the machine's own mount
// namespace would take the root from all its processes.
func inOwnNamespaces() bool {
	var own, parent syscall.Stat_t
	kind, _, _ := syscall.RawSyscall(syscall.SYS_IOCTL, KeptFD, nsGetNSType, 0)
	return syscall.Getpid() == 1 && kind == syscall.CLONE_NEWNS &&
		syscall.Fstat(KeptFD, &parent) == nil &&
		syscall.Stat("/proc/self/ns/mnt", &own) == nil && own.Ino != parent.Ino
}

// resetSignals removes Go's handlers, since a script can send its pid 1 only the
// signals that it handles, and undoes any "ignore" or block that it would inherit.
func resetSignals() {
	var defaultAction [4]uint64
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	}
	const setMask = 2
	var none uint64
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&none)), 0, 8, 0, 0)
}
