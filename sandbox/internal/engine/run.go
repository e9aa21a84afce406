package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/watch"
)

const (
	checkEvery = 10 * time.Millisecond
	// answerGrace is how long init, which shares the script's CPU
	// limit, gets to answer.
	answerGrace = 2 * time.Second
	killedCode  = 128 + 9
)

// run is the one run of a sandbox.
type run struct {
	*engineSandbox
	disk *watch.Disk
	// last is init's last word, or empty if it went without one.
	last    *wire.Message
	stopped contract.Status
	err     error
}

func (s *engineSandbox) Run(ctx context.Context, p contract.Process) (contract.Result, error) {
	if s.used.Swap(true) {
		return contract.Result{}, errors.New("a sandbox runs only once")
	}
	if s.attachErr != nil {
		return contract.Result{}, s.attachErr
	}
	start := &wire.Start{Volumes: s.volumes, Env: wire.Convert[[]byte](p.Env), Dir: []byte(p.Dir), Limits: s.overhead.include(p.Limits), NoStdin: p.Stdin == nil}
	missing := &contract.MissingProgramError{}
	for _, command := range p.Commands {
		start.Commands = append(start.Commands, wire.Convert[[]byte](command))
		missing.Programs = append(missing.Programs, command[0])
	}
	err := s.limit(ctx, p.Limits)
	if ctx.Err() != nil {
		return contract.Result{Status: contract.Canceled, ExitCode: killedCode, Usage: contract.Usage{EnforcedBy: s.enforcedBy}}, nil
	}
	if err != nil {
		return contract.Result{}, err
	}
	r := &run{engineSandbox: s, disk: watch.NewDisk(s.mounts, p.Limits.Disk)}
	if size, known := r.disk.FileSizeLimit(); known {
		start.FileSize = size
	}

	if start.Proxy = p.Proxy != nil; start.Proxy {
		listener := newProxyListener()
		defer listener.Close()
		go p.Proxy(listener)
		go s.conn.Import(listener.dial)
	}

	began := time.Now()
	unsent := make(chan error, 1)
	go func() { // an engine that hangs must not keep us from the timeout
		if err := s.conn.Send(wire.Message{Start: start}); err != nil {
			unsent <- refusal.Unavailable.Errorf("start_failed", "cannot run the script: %w", err)
		} else if p.Stdin != nil {
			s.conn.CopyFrom(wire.Stdin, p.Stdin)
		}
	}()
	awaitOutput := s.copyOutput(p)
	r.supervise(ctx, p.Limits.Timeout, unsent)
	wall := time.Since(began)
	if r.last.Missing || r.last.Failed != nil {
		s.streams.Close() // no output will come
	}
	whole := awaitOutput()
	if r.last.Missing {
		return contract.Result{}, missing
	}
	result, err := r.conclude(start, whole)
	result.Usage.Wall = wall
	return result, err
}

// limit has the engine apply the limits. Init confirms them.
func (s *engineSandbox) limit(ctx context.Context, l contract.Limits) error {
	if positive := l.Memory > 0 && l.PIDs > 0 && l.CPUs > 0; !positive {
		return refusal.Unavailable.Errorf("limit_unenforceable", "limits must be positive: memory %d, pids %d, cpus %v", l.Memory, l.PIDs, l.CPUs)
	}
	wanted := resources(s.overhead.include(l))
	if wanted == s.resources {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.driver.Update(ctx, s.container, wanted); err != nil {
		select {
		case <-s.conn.Gone():
			return s.lost()
		default:
			return refusal.Unavailable.Errorf("limit_unenforceable", "cannot set the limits: %w", err)
		}
	}
	// Under tighter limits a container would start slowly, or not at all.
	if l.Memory >= 64<<20 && l.CPUs >= 0.5 && l.PIDs >= 16 {
		s.mu.Lock()
		s.expected = wanted
		s.mu.Unlock()
	}
	return nil
}

// copyOutput returns a function that waits for both streams, and reports whether
// they came whole.
func (s *engineSandbox) copyOutput(p contract.Process) (await func() bool) {
	var copying sync.WaitGroup
	var cut atomic.Bool
	for id, w := range map[wire.Stream]io.Writer{wire.Stdout: p.Stdout, wire.Stderr: p.Stderr} {
		copying.Go(func() {
			if !s.conn.CopyTo(id, w) {
				cut.Store(true)
			}
		})
	}
	return func() bool {
		copying.Wait()
		return !cut.Load()
	}
}

// supervise waits until no process of the script is left.
func (r *run) supervise(ctx context.Context, limit time.Duration, unsent <-chan error) {
	timeout, check := time.NewTimer(limit), time.NewTicker(checkEvery)
	defer timeout.Stop()
	defer check.Stop()
	for r.last == nil && r.stopped == "" && r.err == nil {
		select {
		case m := <-r.conn.Messages:
			r.take(m)
		case <-ctx.Done():
			r.stopped = contract.Canceled
		case <-timeout.C:
			r.stopped = contract.Timeout
		case <-check.C:
			if r.disk.Exceeded(r.unlinked) {
				r.stopped = contract.DiskLimit
			}
		case r.err = <-r.layout.viewEnded:
		case r.err = <-unsent:
		}
	}
	if r.last == nil {
		r.ask(wire.Message{Kill: true})
	}
	switch {
	case r.last == nil:
		r.last, r.err = &wire.Message{}, errors.Join(r.err, r.remove())
	case *r.last == wire.Message{}:
		r.explainSilence()
	case r.err == nil && len(r.layout.viewEnded) > 0:
		r.err = <-r.layout.viewEnded
	}
}

// explainSilence deals with an init process that went without a report. The
// kernel picks it when the memory is in files, or when the script has arranged that.
func (r *run) explainSilence() {
	if r.stopped == "" && r.err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		if r.driver.OutOfMemory(ctx, r.container) {
			r.stopped = contract.OutOfMemory
		} else {
			r.err = r.lost()
		}
	}
	if err := r.remove(); r.err == nil {
		r.err = err
	}
}

// take keeps a message if it is the last, and otherwise returns its content.
func (r *run) take(m wire.Message) *wire.Unlinked {
	if m.Unlinked == nil {
		r.last = &m
	}
	return m.Unlinked
}

// ask sends a request, and waits a while for its answer or the script's end.
func (r *run) ask(request wire.Message) *wire.Unlinked {
	go r.conn.Send(request) //nolint:errcheck // a failure shows as no answer
	for late := time.After(answerGrace); r.last == nil; {
		select {
		case m := <-r.conn.Messages:
			if answer := r.take(m); answer != nil && request.AskUnlinked {
				return answer
			}
		case <-late:
			return nil
		}
	}
	return nil
}

// unlinked is a [watch.Unlinked]. Only the container can see its processes.
func (r *run) unlinked(func(uint64) bool) (int64, bool) {
	if answer := r.ask(wire.Message{AskUnlinked: true}); answer != nil {
		return answer.Bytes, answer.Sure
	}
	return 0, r.last != nil
}

func (r *run) conclude(start *wire.Start, wholeOutput bool) (contract.Result, error) {
	result := contract.Result{Status: r.stopped, ExitCode: killedCode, Usage: contract.Usage{EnforcedBy: r.enforcedBy}}
	exited := r.last.Exited
	switch {
	case r.err != nil:
		return result, r.err
	case r.last.Failed != nil:
		return result, refusal.Unavailable.Errorf(r.last.Failed.Code, "%s", r.last.Failed.Cause)
	case exited == nil:
		if r.stopped == contract.OutOfMemory {
			result.Usage.PeakMemory = start.Limits.Memory - r.overhead.memory
		}
		return result, nil
	case !wholeOutput:
		return result, fmt.Errorf("the end of the output is missing: %w", r.lost())
	}
	result.ExitCode, result.HitPIDs = exited.Code, exited.HitPIDs
	result.Usage.CPU, result.Usage.PeakMemory = exited.CPU, max(exited.PeakMemory-r.overhead.memory, 0)
	result.Status = cmp.Or(r.stopped, exited.Stopped)
	switch {
	case result.Status != "":
	case exited.FileTooLong && start.FileSize > 0, r.disk.ExceededAtEnd():
		result.Status = contract.DiskLimit
	case result.ExitCode == 0:
		result.Status = contract.OK
	default:
		result.Status = contract.Failed
	}
	return result, nil
}
