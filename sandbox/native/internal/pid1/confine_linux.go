package pid1

import (
	"syscall"
	"unsafe"
)

const (
	prSetNoNewPrivs   = 38
	capabilityVersion = 0x20080522
	seccompFilterMode = 2
	lastSignal        = 64
)

// becomeUser takes the sandbox's ids. A parent that is root leaves that to us
// when only root may run the binary. Capabilities
// stay, as no id of this user namespace is 0.
func becomeUser(uid, gid int, dropGroups bool) {
	if dropGroups && syscall.Getuid() != uid {
		must(syscall.Setgroups(nil), "setgroups")
		must(syscall.Setresgid(gid, gid, gid), "setresgid")
		must(syscall.Setresuid(uid, uid, uid), "setresuid")
	}
	// The script has the same ids, and must not trace us or open our descriptors.
	must(prctl(syscall.PR_SET_DUMPABLE, 0), "prctl(PR_SET_DUMPABLE)")
}

func isolate() {
	// Only now is the thread in the cgroup that is to be the namespace's root.
	must(syscall.Unshare(syscall.CLONE_NEWCGROUP), "unshare the cgroup namespace")
	must(syscall.Sethostname([]byte("skilld")), "sethostname")
	must(syscall.Setdomainname([]byte("(none)")), "setdomainname")

	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	must(err, "socket")
	request := struct {
		name  [syscall.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [syscall.IFNAMSIZ]byte{'l', 'o'}, flags: syscall.IFF_UP}
	must(check(syscall.Syscall(syscall.SYS_IOCTL, uintptr(socket), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))),
		"bring up the loopback interface")
	closeAll(socket)
}

// listen makes a socket that stays in our network namespace, whoever holds it.
func listen(port int) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err, "make the proxy's socket")
	must(syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}), "bind the proxy's port")
	must(syscall.Listen(socket, syscall.SOMAXCONN), "listen on the proxy's port")
	return socket
}

// dropPrivileges confines this thread, which is the one that starts the script.
func dropPrivileges(filter string) {
	for capability := uintptr(0); ; capability++ {
		err := prctl(syscall.PR_CAPBSET_DROP, capability)
		if is(err, syscall.EINVAL) {
			break
		}
		must(err, "empty the capability bounding set")
	}
	// The ambient set empties with the permitted one.
	header, sets := [2]uint32{capabilityVersion}, [6]uint32{}
	must(check(syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)), "capset")
	must(prctl(prSetNoNewPrivs, 1), "prctl(PR_SET_NO_NEW_PRIVS)")

	code := []byte(filter)
	program := syscall.SockFprog{Len: uint16(len(code) / 8), Filter: (*syscall.SockFilter)(unsafe.Pointer(&code[0]))}
	must(check(syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, seccompFilterMode, uintptr(unsafe.Pointer(&program)))),
		"load the seccomp filter")
	resetSignals()
}

// resetSignals removes Go's handlers, since a script can send its pid 1 only
// the signals that it handles, and undoes any "ignore" or block that the script
// would inherit. SIGCHLD stays handled: it wakes the reaper.
func resetSignals() {
	var defaultAction [4]uint64
	for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
		if signal != syscall.SIGCHLD {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		}
	}
	const setMask = 2
	var none uint64
	must(check(syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&none)), 0, 8, 0, 0)), "sigprocmask")
}

func lowerLimit(resource int, value uint64) {
	var limit syscall.Rlimit
	must(syscall.Getrlimit(resource, &limit), "getrlimit")
	value = min(value, limit.Max)
	must(syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: value}), "setrlimit")
}
