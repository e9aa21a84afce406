package native

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/remote"
)

const (
	// zygoteLife bounds how long a template keeps a deleted image or skill on disk.
	zygoteLife   = time.Minute
	zygoteIdle   = 500 * time.Millisecond // with no sandbox, warm or running
	maxTemplates = 32
)

// zygote is the stub from which templates are forked, and the only one that
// sees the host's files. All that descends from it ends with it.
type zygote struct {
	*remote.Process
	process *os.Process
	// hostMounts tells when its copy of the host's mounts is out of date.
	hostMounts int
	deadline   time.Time
	expiry     *time.Timer

	// zygotes.mu guards these.
	templates []*template
	forking   int // users that may yet need a template
	users     int // its sandboxes, and one for being current
}

// zygotes hands out the current zygote, and ends one that is replaced and unused.
type zygotes struct {
	mu      sync.Mutex
	current *zygote
	ending  sync.WaitGroup
}

// acquire must be followed by forked, and then by release.
func (s *zygotes) acquire(user hostuser.User) (*zygote, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.current; o != nil && (len(o.templates) >= maxTemplates || o.Lost() || o.outdated()) {
		s.retireLocked(o)
	}
	if s.current == nil {
		o, err := startZygote(user)
		if err != nil {
			return nil, err
		}
		o.expiry = time.AfterFunc(zygoteLife, func() { s.retire(o) })
		s.current, o.users = o, 1
	}
	s.current.expiry.Reset(time.Until(s.current.deadline))
	s.current.forking++
	s.current.users++
	return s.current, nil
}

func (s *zygotes) forked(o *zygote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o.forking--
	s.dropTemplatesLocked(o)
}

// Sandboxes outlive their template: the zygote adopts them.
func (s *zygotes) dropTemplatesLocked(o *zygote) {
	if o.forking == 0 && o != s.current {
		for _, t := range o.templates {
			t.Close()
		}
		o.templates = nil
	}
}

func (s *zygotes) release(o *zygote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked(o)
}

func (s *zygotes) releaseLocked(o *zygote) {
	if o.users--; o.users == 0 {
		s.ending.Go(o.end)
	} else if o.users == 1 && o == s.current {
		o.expiry.Reset(zygoteIdle)
	}
}

// retire keeps a zygote from making more sandboxes. Those that it made go on.
func (s *zygotes) retire(o *zygote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retireLocked(o)
}

func (s *zygotes) retireLocked(o *zygote) {
	if o != nil && o == s.current {
		s.current = nil
		o.expiry.Stop()
		s.dropTemplatesLocked(o)
		s.releaseLocked(o)
	}
}

func (s *zygotes) close() {
	s.mu.Lock()
	s.retireLocked(s.current)
	s.mu.Unlock()
	s.ending.Wait()
}

func startZygote(user hostuser.User) (_ *zygote, err error) {
	o := &zygote{deadline: time.Now().Add(zygoteLife)}
	// Not an os.File, whose poller would use up the news of a change.
	if o.hostMounts, err = unix.Open("/proc/self/mounts", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	o.Process, o.process, err = remote.Start(&syscall.SysProcAttr{
		Cloneflags:                 unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: sandbox.UID, HostID: user.UID, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: sandbox.GID, HostID: user.GID, Size: 1}},
		GidMappingsEnableSetgroups: user.Rootful,
		// It is not root in its namespace, so only these survive the exec.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SETUID, unix.CAP_SETGID},
		Setsid:      true,
	})
	if err != nil {
		unix.Close(o.hostMounts)
		return nil, err
	}
	p := o.Program()
	if user.Rootful {
		// It keeps root's user id, with which a template may fork into a cgroup.
		p.Describe(stageHost, "take the sandbox's group")
		p.Call(unix.SYS_SETGROUPS, 0, 0)
		p.Call(unix.SYS_SETRESGID, sandbox.GID, sandbox.GID, sandbox.GID)
	}
	p.Describe(stageHost, "mount: keep mounts from reaching the host")
	p.Call(unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_SLAVE, 0)
	p.Describe(stageHost, "set the host name")
	p.Call(unix.SYS_SETHOSTNAME, "skilld", len("skilld"))
	p.Call(unix.SYS_SETDOMAINNAME, "(none)", len("(none)"))
	reapChildren(p, true)
	emptyBoundingSet(p)
	p.Done()
	if _, err := p.Ask(0); err != nil {
		o.end()
		return nil, err
	}
	return o, nil
}

// reapChildren says whether the kernel does so, or a wait is needed.
func reapChildren(p *remote.Program, automatically bool) {
	var action [4]uint64
	if automatically {
		action[0] = 1 // SIG_IGN
	}
	p.Call(unix.SYS_RT_SIGACTION, int(unix.SIGCHLD), remote.Ref(p, action), 0, 8)
}

// outdated reports whether anything was mounted or unmounted on the host since
// the last call.
func (o *zygote) outdated() bool {
	changes, _ := unix.Poll([]unix.PollFd{{Fd: int32(o.hostMounts), Events: unix.POLLPRI}}, 0)
	return changes > 0
}

func (o *zygote) end() {
	o.Close()
	unix.Close(o.hostMounts)
	_ = o.process.Kill()
	_, _ = o.process.Wait()
}
