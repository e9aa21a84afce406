package pid1

import "syscall"

// Init functions run on the main thread alone, which the per-thread calls
// (capabilities, cgroup v1, the cgroup namespace) rely on.
func init() {
	if _, set := syscall.Getenv(Variable); set {
		serve()
	}
}

// process is the state that requests build up.
type process struct {
	root     int // the new root, until Enter
	rootDev  uint64
	env      []string
	commands [][]string
}

func serve() {
	if !inOwnNamespaces() {
		_, _ = syscall.Write(2, []byte(Name+": not in a mount namespace of its own; only skilld starts this process\n"))
		syscall.Exit(125)
	}
	// Whatever skilld itself inherited must not reach the script.
	must(closeOnExecFrom(controlFD), "close_range")
	must(syscall.Close(parentMountsFD), "close")
	var p process
	for {
		m, err := Decode(receive)
		if err != nil {
			syscall.Exit(0)
		}
		p.handle(m)
		for _, fd := range m.FDs {
			_ = syscall.Close(fd)
		}
	}
}

// inOwnNamespaces guards every mount: pivot_root in the machine's own mount
// namespace would take the root from all its processes.
func inOwnNamespaces() bool {
	var own, parent syscall.Stat_t
	kind, _, _ := syscall.RawSyscall(syscall.SYS_IOCTL, parentMountsFD, nsGetNSType, 0)
	return syscall.Getpid() == 1 && kind == syscall.CLONE_NEWNS &&
		syscall.Fstat(parentMountsFD, &parent) == nil &&
		syscall.Stat("/proc/self/ns/mnt", &own) == nil && own.Ino != parent.Ino
}

func (p *process) handle(m Message) {
	switch m.Kind {
	case Join:
		for _, fd := range m.FDs {
			// Moving only the calling thread skips the kernel's global cgroup lock.
			_, err := syscall.Write(fd, []byte("0"))
			must(err, "join the cgroup")
		}
	case Begin:
		becomeUser(int(m.Int(0)), int(m.Int(1)), m.Args[2] == DropGroups)
		isolate()
		p.makeRoot()
		hostAllows = true
	case Folder:
		p.folder(m.Args[0])
	case Link:
		p.link(m.Args[0], m.Args[1])
	case File:
		p.file(m.Args[0], uint32(m.Int(1)), m.Args[2])
	case Bind:
		if len(m.FDs) > 0 {
			p.attach(m.FDs[0], m.Args[0])
		} else {
			p.bind(m.Args[2], m.Args[0], attributes(m.Args[1]))
		}
	case View:
		p.view(m.Args[0], m.Args[1], uint32(m.Int(2)), int(m.Int(3)), int(m.Int(4)))
	case Pin:
		p.pin(m.Args[0], attributes(m.Args[1]))
	case Hide:
		p.hide(m.Args[0])
	case Enter:
		proc, shm := p.enter()
		dropPrivileges(m.Args[0])
		send(Message{Kind: Done, FDs: []int{proc, shm}})
		closeAll(proc, shm)
	case Limit:
		lowerLimit(int(m.Int(0)), uint64(m.Int(1)))
	case Listen:
		socket := listen(int(m.Int(0)))
		send(Message{Kind: Done, FDs: []int{socket}})
		closeAll(socket)
	case Env:
		p.env = m.Args
	case Command:
		p.commands = append(p.commands, m.Args)
	case Start:
		p.run(m.Args[0], m.FDs)
	default:
		must(syscall.EINVAL, "request "+m.Kind)
	}
}

func receive(data, control []byte) (n, controlLen int, err error) {
	for {
		n, controlLen, _, _, err = syscall.Recvmsg(controlFD, data, control, syscall.MSG_CMSG_CLOEXEC)
		if !is(err, syscall.EINTR) {
			return n, controlLen, err
		}
	}
}

// send is for replies, which are short enough to go whole.
func send(m Message) {
	data, rights := m.Encode()
	if syscall.Sendmsg(controlFD, data, rights, nil, syscall.MSG_NOSIGNAL) != nil {
		syscall.Exit(0)
	}
}

// hostAllows is set once the steps that are the same for all sandboxes have worked.
var hostAllows bool

// must ends the sandbox on an error: a half-built one is of no use.
func must(err error, what string) {
	if err == nil {
		return
	}
	errno, _ := err.(syscall.Errno) //nolint:errorlint // nothing here wraps
	kind := Unfit
	if hostAllows {
		kind = Failed
	}
	send(Message{Kind: kind, Args: []string{Number(int(errno)), what}})
	syscall.Exit(125)
}

func is(err error, errno syscall.Errno) bool {
	return err == errno //nolint:errorlint // nothing here wraps
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
