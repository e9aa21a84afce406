package remote

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"skilld/sandbox/native/internal/stub"
)

// Start runs the binary again, as a stub. The attributes must give it mount
// and pid namespaces of its own, or it refuses.
func Start(attributes *syscall.SysProcAttr) (_ *Process, _ *os.Process, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	mounts, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return nil, nil, err
	}
	defer mounts.Close()
	p, fd, err := newProcess()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(fd), "control")
	process, err := os.StartProcess("/proc/self/exe", []string{stub.Name}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{stub.Variable + "=1", "GOMAXPROCS=1", "GOGC=off", "GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0"},
		Files: []*os.File{null, null, null, theirs, mounts},
		Sys:   attributes,
	})
	theirs.Close()
	if err != nil {
		p.Close()
		return nil, nil, fmt.Errorf("create namespaces: %w", errors.Unwrap(err))
	}
	_ = p.control.SetDeadline(time.Now().Add(askTimeout))
	packet, _ := p.read(0)
	hello := Decode[stub.Hello](packet)
	if p.base = hello.Memory; p.base == 0 {
		p.Close()
		_ = process.Kill()
		_, _ = process.Wait()
		return nil, nil, ErrGone
	}
	p.withholdRuntime(process.Pid, hello)
	return p, process, nil
}

// withholdRuntime keeps Go's heap and tables from a stub's children, which never use them.
// They are most of the page tables that a fork copies and an exit frees. It is only for speed.
func (p *Process) withholdRuntime(pid int, hello stub.Hello) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return
	}
	mappings, _ := process.ProcMaps()
	// With a C library, the kernel itself writes to the thread's memory.
	if slices.ContainsFunc(mappings, func(m *procfs.ProcMap) bool { return m.Inode != 0 && m.Inode != mappings[0].Inode }) {
		return
	}
	program := p.Program()
	withhold := func(start, end uintptr) {
		if start < end {
			program.Call(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTFORK)
			program.Tolerate()
		}
	}
	page := uintptr(os.Getpagesize())
	stack := hello.Stack &^ (page - 1)
	for _, m := range mappings {
		isAnonymous := m.Pathname == "" || strings.HasPrefix(m.Pathname, "[anon")
		switch {
		case !isAnonymous || m.StartAddr <= hello.Memory && hello.Memory < m.EndAddr:
		case m.StartAddr <= stack && stack < m.EndAddr:
			withhold(m.StartAddr, stack-page)
			withhold(stack+2*page, m.EndAddr)
		default:
			withhold(m.StartAddr, m.EndAddr)
		}
	}
	_ = program.Send()
}

// Fork adds a clone to the program, and returns the child.
func (p *Program) Fork(flags uintptr) (*Process, error) {
	p.Call(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD))
	return p.adopt()
}

// adopt gives the child of the last call its socket.
func (p *Program) adopt() (*Process, error) {
	child, theirs, err := newProcess()
	if err != nil {
		return nil, err
	}
	child.base = p.to.base
	p.last().Child = uint32(p.Give(theirs))
	p.owned = append(p.owned, theirs)
	return child, nil
}

// Spawn asks a stub that many use for a child, which starts in a cgroup v2
// folder if one is given.
func (p *Process) Spawn(stage Stage, flags uintptr, cgroup *os.File) (*Process, *Handle, error) {
	program := p.Program()
	program.Describe(stage, "create namespaces")
	pidfd := Put(program, int32(-1))
	flags |= unix.CLONE_PIDFD
	if cgroup == nil {
		// Container runtimes commonly filter clone3.
		program.Call(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD), 0, program.Address(pidfd))
	} else {
		const pidfdField, signalField, cgroupField = 1, 4, 10 // of struct clone_args
		args := [...]uintptr{flags | unix.CLONE_INTO_CGROUP, pidfdField: program.Address(pidfd), signalField: uintptr(unix.SIGCHLD), cgroupField: 0}
		at := Put(program, args)
		program.Store(at+2*cgroupField, program.Give(int(cgroup.Fd())))
		program.Call(unix.SYS_CLONE3, program.Address(at), unsafe.Sizeof(args))
	}
	child, err := program.adopt()
	if err != nil {
		return nil, nil, err
	}
	program.Done(pidfd)
	fds, err := program.Ask(1)
	handle := &Handle{}
	if err == nil {
		handle.file, handle.raw, err = pollable(fds[0])
	}
	if err != nil {
		child.Close()
		return nil, nil, err
	}
	return child, handle, nil
}

// Handle ends and awaits a process that is not skilld's own child.
type Handle struct {
	file *os.File
	raw  syscall.RawConn
}

// Kill does nothing after [Handle.Reap].
func (h *Handle) Kill() {
	_ = h.raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
}

// Reap kills the process, and returns when it is gone. The init process of a pid
// namespace goes last.
func (h *Handle) Reap() {
	h.Kill()
	_ = h.raw.Read(readable)
	h.Release()
}

// Release leaves the process alone.
func (h *Handle) Release() { h.file.Close() }
