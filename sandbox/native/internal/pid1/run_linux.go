package pid1

import (
	"syscall"
	"unsafe"
)

// run starts the script and does not return.
func (p *process) run(dir string, stdio []int) {
	must(syscall.Chdir(dir), "enter "+dir)
	program, args := p.choose()
	if program == "" {
		send(Message{Kind: Missing})
		syscall.Exit(0)
	}
	pidfd := -1
	pid, err := syscall.ForkExec(program, args, &syscall.ProcAttr{
		Env:   p.env,
		Files: []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd},
	})
	must(err, "run "+program)
	status := supervise(pid, pidfd, stdio)

	var used syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used), "getrusage")
	cpu := (used.Utime.Nano() + used.Stime.Nano()) / 1000
	send(Message{Kind: Exited, Args: []string{Number(status), Number(cpu), Number(used.Maxrss)}})
	// Exiting takes the namespaces down, which would compete with the answer.
	for {
		if n, _, err := receive(make([]byte, 1), nil); n <= 0 || err != nil {
			syscall.Exit(0)
		}
	}
}

// choose returns the first command whose program exists.
func (p *process) choose() (program string, args []string) {
	for _, args := range p.commands {
		for _, program := range p.places(args[0]) {
			var st syscall.Stat_t
			if syscall.Stat(program, &st) == nil && st.Mode&syscall.S_IFMT == syscall.S_IFREG && st.Mode&0o111 != 0 {
				return program, args
			}
		}
	}
	return "", nil
}

func (p *process) places(name string) (paths []string) {
	if len(split(name, '/')) > 1 {
		return []string{name}
	}
	for _, variable := range p.env {
		if list, ok := cutPrefix(variable, "PATH="); ok {
			for _, dir := range split(list, ':') {
				// A relative entry would find what an earlier run left in the workspace.
				if _, absolute := cutPrefix(dir, "/"); absolute {
					paths = append(paths, dir+"/"+name)
				}
			}
		}
	}
	return paths
}

// supervise reaps until the script has exited, ends all that it left, and
// returns its wait status. Meanwhile each byte from the parent is a signal for
// all processes, and the parent's death ends the sandbox.
//
// It stays out of Go's scheduler, which might start a thread: at the process
// limit that fails, and the runtime would abort.
//
//go:nosplit
//go:norace
func supervise(script, pidfd int, stdio []int) (status uint32) {
	const anyProcess, readable = ^uintptr(0), 1
	type pollFD struct {
		fd            int32
		events, ready int16
	}
	for _, fd := range stdio {
		_, _, _ = syscall.RawSyscall(syscall.SYS_CLOSE, uintptr(fd), 0, 0)
	}
	flags := uintptr(syscall.WALL | syscall.WNOHANG)
	for {
		var reaped uint32
		pid, _, errno := syscall.RawSyscall6(syscall.SYS_WAIT4, anyProcess, uintptr(unsafe.Pointer(&reaped)), flags, 0, 0, 0)
		switch {
		case errno == syscall.ECHILD:
			return status
		case int(pid) == script && reaped&0xff != 0x7f: // 0x7f: only stopped, having asked to be traced
			status, flags = reaped, syscall.WALL
			_, _, _ = syscall.RawSyscall(syscall.SYS_KILL, anyProcess, uintptr(syscall.SIGKILL), 0)
		case pid == 0:
			// The timeout is for an orphan's SIGCHLD that came just before the poll.
			fds := [2]pollFD{{controlFD, readable, 0}, {int32(pidfd), readable, 0}}
			timeout := syscall.Timespec{Nsec: 100e6}
			_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 2, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
			if fds[0].ready == 0 {
				continue
			}
			var signal byte
			if n, _, _ := syscall.RawSyscall(syscall.SYS_READ, controlFD, uintptr(unsafe.Pointer(&signal)), 1); n != 1 {
				_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
			}
			_, _, _ = syscall.RawSyscall(syscall.SYS_KILL, anyProcess, uintptr(signal), 0)
		}
	}
}

// Package strings would bring in unicode, which is initialised late.

func cutPrefix(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || s[:len(prefix)] != prefix {
		return s, false
	}
	return s[len(prefix):], true
}

func split(s string, separator byte) (parts []string) {
	start := 0
	for i := range len(s) {
		if s[i] == separator {
			parts = append(parts, s[start:i])
			start = i + 1
		}
	}
	return append(parts, s[start:])
}
