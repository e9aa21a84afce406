package initproc

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/netns"
	"skilld/sandbox/internal/watch"
)

// Init functions run on the main thread, which alone gets the system call
// filter and so is the one that starts the script.
func init() {
	if os.Getenv(wire.Variable) == "" {
		return
	}
	// Anywhere else, "kill all processes" would mean all of the user's.
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "skilld-init: not the init process of a container; only skilld starts this process")
		unix.Exit(125)
	}
	p := &process{conn: wire.New(os.Stdin, os.Stdout)}
	go func() {
		<-p.conn.Gone()
		unix.Exit(0)
	}()
	p.serve()
	// An engine may drop the last output of a container that exits.
	select {}
}

type process struct {
	conn     *wire.Conn
	procs    watch.Procs
	cgroup   *cgroup
	oomScore *os.File
	router   *netns.Router   // nil without routes
	own      atomic.Int64    // the script's pid, if its program is skilld's
	volumes  map[uint64]bool // the devices of writable mounts
}

func (p *process) serve() {
	for m := range p.conn.Messages {
		switch {
		case m.Check != nil:
			ready, err := p.prepare(*m.Check)
			if err != nil {
				_, code := refusal.Of(err)
				p.fail(code, err)
				return
			}
			p.send(wire.Message{Ready: ready})
		case m.Start != nil && p.cgroup != nil:
			p.run(*m.Start)
			return
		}
	}
}

// send cannot fail on replies, which are short.
func (p *process) send(m wire.Message) { _ = p.conn.Send(m) }

func (p *process) fail(code string, err error) {
	p.send(wire.Message{Failed: &wire.Failure{Code: code, Cause: err.Error()}})
}

func (p *process) prepare(check wire.Check) (_ *wire.Ready, err error) {
	if check.Version != wire.Version {
		return nil, fmt.Errorf("the Linux binary speaks protocol %d, not %d; use one of the same release as skilld", wire.Version, check.Version)
	}
	ready := &wire.Ready{}
	if check.Routes != nil {
		if p.router, err = route(check); err != nil {
			ready.RouteFailure = err.Error()
		}
		if err := becomeUser(check.UID); err != nil {
			return nil, err
		}
	}
	if p.cgroup, err = openCgroup(cgroupRoot); err != nil {
		return nil, err
	}
	if err := checkIsolation(check); err != nil {
		return nil, err
	}
	if ready.Kernel, err = read("/proc/sys/kernel/random/boot_id"); err != nil {
		return nil, err
	}
	if ready.Mounts, err = checkMounts(check.Mounts); err != nil {
		return nil, err
	}
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/mnt", &namespace) == nil {
		ready.MountNamespace = namespace.Ino
	}
	p.volumes = map[uint64]bool{}
	for i, target := range check.Mounts {
		if target.Writable {
			p.volumes[ready.Mounts[i].Device] = true
		}
	}
	if p.procs.Dir, err = os.Open("/proc"); err != nil {
		return nil, err
	}
	// Once we cannot be traced, this file is root's. Some runtimes lack it.
	p.oomScore, _ = os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	debug.FreeOSMemory()
	answerer := reserveAnswerer()
	p.startThreads()
	if err := confine(answerer); err != nil {
		return nil, err
	}
	ready.EnforcedBy = p.cgroup.name()
	ready.Threads, ready.Memory, err = p.procs.Init()
	return ready, err
}

// startThreads leaves the runtime more idle threads than we ever keep busy. At
// the process limit it could not start one, and would abort.
func (p *process) startThreads() {
	threads := func() int64 {
		count, _, err := p.procs.Init()
		if err != nil {
			return wire.Threads // prepare counts again, and reports the failure
		}
		return count
	}
	release := make(chan struct{})
	var holders sync.WaitGroup
	for threads() < wire.Threads {
		holding := make(chan struct{})
		holders.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(holding)
			<-release
		})
		<-holding
	}
	close(release)
	holders.Wait()
	// The runtime may have added one meanwhile, which would cost the run an update
	// of its limits. A goroutine that ends while locked takes its thread along.
	for count := threads(); count > wire.Threads; count-- {
		go runtime.LockOSThread()
		for tries := 0; threads() >= count && tries < 1000; tries++ {
			time.Sleep(time.Millisecond)
		}
	}
}

// confine puts us out of the script's reach, and loads the filter that it will
// inherit. That is done here because not every runtime applies an engine's.
func confine(answerer chan<- uintptr) error {
	unix.Umask(0o022)
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("prctl(PR_SET_DUMPABLE): %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("prctl(PR_SET_NO_NEW_PRIVS): %w", err)
	}
	if err := loadFilter(answerer); err != nil {
		return err
	}
	// A script can send its pid 1 only the signals that it handles.
	var defaultAction [4]uint64
	for signal := uintptr(1); signal <= 64; signal++ {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
}
