package native

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/cgroup"
	"skilld/sandbox/native/internal/pid1"
)

// initProcess is the parent's end of a sandbox's first process.
type initProcess struct {
	process *os.Process
	control *net.UnixConn
}

var errInitGone = errors.New("the sandbox's first process ended unexpectedly")

func startInit(user hostuser.User, group *cgroup.Group) (_ *initProcess, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer ours.Close()
	defer theirs.Close()
	control, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			control.Close()
		}
	}()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	mounts, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return nil, err
	}
	defer mounts.Close()

	attributes := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: sandbox.UID, HostID: user.UID, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: sandbox.GID, HostID: user.GID, Size: 1}},
		GidMappingsEnableSetgroups: user.Borrowed,
		// It is not root in its namespace, so only these survive the exec.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SETUID, unix.CAP_SETGID},
		Setsid:      true,
	}
	if user.Borrowed && anyoneMayRunUs() {
		attributes.Credential = &syscall.Credential{Uid: sandbox.UID, Gid: sandbox.GID}
	}
	if group != nil && group.Dir() != nil {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(group.Dir().Fd())
	}
	process, err := os.StartProcess("/proc/self/exe", []string{pid1.Name}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{pid1.Variable + "=1", "GOMAXPROCS=1", "GOGC=off", "GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0"},
		Files: []*os.File{null, null, null, theirs, mounts},
		Sys:   attributes,
	})
	if err != nil {
		return nil, fmt.Errorf("create namespaces: %w", errors.Unwrap(err))
	}
	return &initProcess{process, control.(*net.UnixConn)}, nil
}

// anyoneMayRunUs says whether the first process can have the sandbox's ids from
// its start. Taking them later means stopping each of its threads in turn.
func anyoneMayRunUs() bool {
	info, err := os.Stat("/proc/self/exe")
	return err == nil && info.Mode()&0o005 == 0o005
}

// send queues a request. A failure ends the process and is told by the next
// receive, so a whole file system can be asked for without waiting.
func (p *initProcess) send(kind string, fds []int, args ...string) {
	data, rights := pid1.Message{Kind: kind, Args: args, FDs: fds}.Encode()
	n, _, err := p.control.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = p.control.Write(data[n:])
	}
	if err != nil {
		// Nothing may run in a sandbox that missed a step.
		_ = p.control.CloseWrite()
	}
}

// stepError is a request that the process could not carry out.
type stepError struct {
	what    string
	errno   syscall.Errno
	general bool // no sandbox can be made on this host
}

func (e *stepError) Error() string { return e.what + ": " + e.errno.Error() }
func (e *stepError) Unwrap() error { return e.errno }

func (p *initProcess) receive() (pid1.Message, error) {
	m, err := pid1.Decode(func(data, control []byte) (int, int, error) {
		n, controlLen, _, _, err := p.control.ReadMsgUnix(data, control)
		return n, controlLen, err
	})
	switch {
	case err != nil:
		return m, errInitGone
	case m.Kind == pid1.Failed || m.Kind == pid1.Unfit:
		return m, &stepError{m.Args[1], syscall.Errno(m.Int(0)), m.Kind == pid1.Unfit}
	}
	return m, nil
}

// receiveFDs awaits a reply with count descriptors.
func (p *initProcess) receiveFDs(count int) ([]int, error) {
	m, err := p.receive()
	if err == nil && len(m.FDs) != count {
		closeFDs(m.FDs...)
		return nil, fmt.Errorf("receive descriptors from the sandbox: %w", unix.EMFILE)
	}
	return m.FDs, err
}

// signalAll sends a signal to every process of a running script.
func (p *initProcess) signalAll(signal syscall.Signal) { _, _ = p.control.Write([]byte{byte(signal)}) }

// kill ends the process, and with it all in its pid namespace.
func (p *initProcess) kill() { _ = p.process.Kill() }

func closeFDs(fds ...int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
