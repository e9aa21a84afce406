package native

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/sandbox/internal/watch"
	"skilld/sandbox/native/internal/cgroup"
	"skilld/sandbox/native/internal/remote"
)

const (
	checkEvery = 10 * time.Millisecond
	// How long init gets to end the script and report its usage.
	killGrace = 250 * time.Millisecond
)

// nativeSandbox is one sandbox.
type nativeSandbox struct {
	*backend
	mounts      []sandbox.Mount
	group       *cgroup.Group // nil under a watchdog
	zygote      *zygote
	init        *remote.Process // pid 1
	handle      *remote.Handle  // of init
	script      *remote.Process // until its exec
	streams     *streams
	proc, shm   *os.File
	views       sync.WaitGroup
	viewEnded   chan error
	viewDevices []uint64 // of the writable ones
	used        atomic.Bool
	reaped      sync.Once
	closed      sync.Once
}

// report is what init said last.
type report struct {
	exitReport
	err error
}

func (s *nativeSandbox) Run(ctx context.Context, p sandbox.Process) (sandbox.Result, error) {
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
		if call, ok := errors.AsType[*remote.Error](err); ok && call.Stage == stageMount {
			return sandbox.Result{}, explain(err)
		}
		if err != nil {
			return sandbox.Result{}, refusal.Unavailable.Errorf("network_unavailable", "cannot give the sandbox its proxy: %w", err)
		}
		defer listener.Close()
		go p.Proxy(listener)
	}
	s.streams.connect(p)
	defer s.streams.finish()
	began := time.Now()
	if err := s.start(p, limits.rlimits); err != nil {
		return sandbox.Result{}, explain(err)
	}
	last, stopped, err := s.supervise(ctx, limits)
	wall := time.Since(began)
	if err != nil {
		return sandbox.Result{}, err
	}
	if call, ok := errors.AsType[*remote.Error](last.err); ok && call.Stage == stageLookup {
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

// supervise waits until no process of the script is left. If it had to stop
// them, it says why: by a status, or by an error when a limit or view failed.
func (s *nativeSandbox) supervise(ctx context.Context, limits *limiter) (last report, stopped sandbox.Status, err error) {
	reported := make(chan report, 1)
	go func() { reported <- s.awaitEnd() }()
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
	s.init.SignalAll(unix.SIGKILL)
	// Init may be throttled, or stuck starting the script.
	defer time.AfterFunc(killGrace, s.handle.Kill).Stop()
	return <-reported, stopped, err
}

func (s *nativeSandbox) awaitEnd() report {
	data, _, err := s.init.Receive(0)
	if err != nil {
		s.reap()
		return report{err: err}
	}
	// An exec closes the socket, so a process that speaks never became the script.
	if err := s.script.Await(); !errors.Is(err, remote.ErrGone) {
		return report{err: err}
	}
	return report{exitReport: remote.Decode[exitReport](data)}
}

func (s *nativeSandbox) conclude(last report, stopped sandbox.Status, limits *limiter) (sandbox.Result, error) {
	result := sandbox.Result{Status: stopped, ExitCode: 128 + int(unix.SIGKILL)}
	status := last.status
	if last.err == nil {
		result.ExitCode = status.ExitStatus()
		if status.Signaled() {
			result.ExitCode = 128 + int(status.Signal())
		}
		limits.addTotals(time.Duration(last.usage.Utime.Nano()+last.usage.Stime.Nano()), last.usage.Maxrss<<10)
	}
	exceeded, err := limits.finish(&result)
	switch {
	case err != nil:
		return result, err
	case stopped != "":
	case exceeded != "":
		result.Status = exceeded
	case errors.Is(last.err, remote.ErrGone):
		return result, last.err
	case last.err != nil:
		return result, explain(last.err)
	case status.Signaled() && status.Signal() == unix.SIGXFSZ && limits.rlimits[unix.RLIMIT_FSIZE].Max != 0:
		result.Status = sandbox.DiskLimit
	case result.ExitCode == 0:
		result.Status = sandbox.OK
	default:
		result.Status = sandbox.Failed
	}
	return result, nil
}

// A waiting process says nothing, so anything to read is its end.
func (s *nativeSandbox) Alive() bool {
	return s.init.Silent() && s.script.Silent() && len(s.viewEnded) == 0
}

func (s *nativeSandbox) procs() watch.Procs { return watch.Procs{Dir: int(s.proc.Fd())} }

// reap returns when the sandbox holds no process.
func (s *nativeSandbox) reap() { s.reaped.Do(s.handle.Reap) }

func (s *nativeSandbox) Close() (err error) {
	s.closed.Do(func() {
		if s.init != nil {
			s.init.Close()
			s.script.Close()
			s.reap()
			s.zygotes.release(s.zygote)
		}
		if s.streams != nil {
			s.streams.finish()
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
