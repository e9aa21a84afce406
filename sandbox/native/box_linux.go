package native

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/sandbox/internal/watch"
	"skilld/sandbox/native/internal/cgroup"
	"skilld/sandbox/native/internal/pid1"
)

const (
	checkEvery = 10 * time.Millisecond
	// How long the first process gets to end the script and report its usage.
	killGrace = 250 * time.Millisecond
)

// box is one sandbox.
type box struct {
	*backend
	mounts    []sandbox.Mount
	group     *cgroup.Group // nil under a watchdog
	init      *initProcess
	proc, shm *os.File
	views     sync.WaitGroup
	viewEnded chan error
	used      atomic.Bool
	reaped    sync.Once
	closed    sync.Once
}

// report is the first process's last word.
type report struct {
	pid1.Message
	err error
}

func (s *box) Run(ctx context.Context, p sandbox.Process) (sandbox.Result, error) {
	if s.used.Swap(true) {
		return sandbox.Result{}, errors.New("a sandbox runs only once")
	}
	if ctx.Err() != nil {
		return sandbox.Result{Status: sandbox.Canceled, ExitCode: 128 + int(unix.SIGKILL), Usage: sandbox.Usage{EnforcedBy: s.features.EnforcedBy}}, nil
	}
	limits, err := s.newLimiter(p.Limits)
	if err != nil {
		return sandbox.Result{}, refusal.Unavailable.Errorf("limit_unenforceable", "cannot set the limits: %w", err)
	}
	if p.Proxy != nil {
		listener, err := s.listen()
		if err != nil {
			return sandbox.Result{}, refusal.Unavailable.Errorf("network_unavailable", "cannot give the sandbox its proxy: %w", err)
		}
		defer listener.Close()
		go p.Proxy(listener)
	}
	streams, err := openStreams(p, s.user)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer streams.finish()

	s.init.send(pid1.Env, nil, p.Env...)
	for _, command := range p.Commands {
		s.init.send(pid1.Command, nil, command...)
	}
	began := time.Now()
	s.init.send(pid1.Start, streams.theirs, p.Dir)
	streams.handedOver()

	last, stopped, err := s.supervise(ctx, limits)
	wall := time.Since(began)
	if err != nil {
		return sandbox.Result{}, err
	}
	if last.Kind == pid1.Missing {
		missing := &sandbox.MissingProgramError{}
		for _, command := range p.Commands {
			missing.Programs = append(missing.Programs, command[0])
		}
		return sandbox.Result{}, missing
	}
	result, err := s.conclude(last, stopped, limits)
	result.Usage.Wall = wall
	return result, err
}

func (s *box) listen() (net.Listener, error) {
	s.init.send(pid1.Listen, nil, pid1.Number(sandbox.ProxyPort))
	fds, err := s.init.receiveFDs(1)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "proxy")
	defer socket.Close()
	return net.FileListener(socket)
}

// supervise waits until no process of the script is left. If it had to stop
// them, it says why: by a status, or by an error when a limit or view failed.
func (s *box) supervise(ctx context.Context, limits *limiter) (last report, stopped sandbox.Status, err error) {
	reported := make(chan report, 1)
	go func() {
		m, err := s.init.receive()
		if err != nil {
			s.reap()
		}
		reported <- report{m, err}
	}()
	timeout, check := time.NewTimer(limits.Timeout), time.NewTicker(checkEvery)
	defer timeout.Stop()
	defer check.Stop()
	for stopped == "" && err == nil {
		select {
		case last = <-reported:
			select {
			case err = <-s.viewEnded:
			default:
			}
			return last, "", err
		case <-ctx.Done():
			stopped = sandbox.Canceled
		case <-timeout.C:
			stopped = sandbox.Timeout
		case <-check.C:
			stopped, err = limits.check()
		case err = <-s.viewEnded:
		}
	}
	s.init.signalAll(unix.SIGKILL)
	// The first process may be throttled, or stuck starting the script.
	defer time.AfterFunc(killGrace, s.init.kill).Stop()
	return <-reported, stopped, err
}

func (s *box) conclude(last report, stopped sandbox.Status, limits *limiter) (sandbox.Result, error) {
	result := sandbox.Result{Status: stopped, ExitCode: 128 + int(unix.SIGKILL)}
	var status syscall.WaitStatus
	if last.Kind == pid1.Exited {
		status = syscall.WaitStatus(last.Int(0))
		result.ExitCode = status.ExitStatus()
		if status.Signaled() {
			result.ExitCode = 128 + int(status.Signal())
		}
		limits.addTotals(time.Duration(last.Int(1))*time.Microsecond, last.Int(2)<<10)
	}
	exceeded, err := limits.finish(&result)
	switch {
	case err != nil:
		return result, err
	case stopped != "":
	case exceeded != "":
		result.Status = exceeded
	case errors.Is(last.err, errInitGone):
		return result, last.err
	case last.err != nil:
		return result, refusal.Unavailable.Errorf("start_failed", "cannot %w", last.err)
	case status.Signaled() && status.Signal() == unix.SIGXFSZ && limits.fileSizeLimited:
		result.Status = sandbox.DiskLimit
	case result.ExitCode == 0:
		result.Status = sandbox.OK
	default:
		result.Status = sandbox.Failed
	}
	return result, nil
}

func (s *box) Alive() (alive bool) {
	if raw, err := s.init.control.SyscallConn(); err == nil {
		// A waiting first process says nothing, so anything to read is its end.
		_ = raw.Control(func(fd uintptr) {
			_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			alive = errors.Is(err, unix.EAGAIN)
		})
	}
	return alive && len(s.viewEnded) == 0
}

func (s *box) procs() watch.Procs { return watch.Procs{Dir: int(s.proc.Fd())} }

// reap returns when the sandbox holds no process.
func (s *box) reap() {
	s.reaped.Do(func() {
		s.init.kill()
		_, _ = s.init.process.Wait()
	})
}

func (s *box) Close() (err error) {
	s.closed.Do(func() {
		if s.init != nil {
			s.init.control.Close()
			s.reap()
		}
		s.proc.Close()
		s.shm.Close()
		s.views.Wait()
		if s.group != nil {
			err = s.group.Remove()
		}
	})
	return err
}
