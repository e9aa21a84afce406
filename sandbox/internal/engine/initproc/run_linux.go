package initproc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/hardening"
	"skilld/sandbox/internal/pipe"
	"skilld/sandbox/internal/programs"
	"skilld/sandbox/internal/supervise"
)

func (p *process) run(start wire.Start) {
	if err := p.cgroup.begin(start.Limits); err != nil {
		p.fail("limit_unenforceable", err)
		return
	}
	if errno, failed := errors.AsType[unix.Errno](unix.Chdir(string(start.Dir))); failed {
		p.send(wire.Message{BadDir: errno})
		return
	}
	for _, device := range start.Volumes {
		p.volumes[device] = true
	}
	env := wire.Convert[string](start.Env)
	program, args := choose(start.Commands, env)
	if program == "" {
		p.send(wire.Message{Missing: true})
		return
	}
	if start.Proxy {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: contract.ProxyPort})
		if err != nil {
			p.fail("network_unavailable", fmt.Errorf("cannot give the sandbox its proxy: %w", err))
			return
		}
		go p.conn.Export(listener)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go p.answer(cancel)
	var script int
	var pipes []*os.File
	// The timeout is kept here too, so that it holds when skilld or the engine is stopped.
	result, err := supervise.Run{
		Timeout: start.Limits.Timeout, Meter: p.cgroup.stats, Kill: killAll,
		Monitors: supervise.SocketMemory(p.cgroup.Cgroup, p.procs, start.Limits.Memory),
		Start: func() (err error) {
			if script, pipes, err = p.spawn(program, args, env, start); err != nil {
				return refusal.Unavailable.Errorf("start_failed", "cannot run %s: %w", program, err)
			}
			p.carry(pipes, start.NoStdin)
			return nil
		},
		Wait: func() (contract.Result, error) { return supervise.Exited(reap(script), start.FileSize), nil },
	}.Supervise(ctx)
	if err != nil {
		_, code := refusal.Of(err)
		p.fail(code, err)
		return
	}
	if status := result.Status; status == contract.OK || status == contract.Failed || status == contract.Canceled {
		result.Status = "" // skilld has its own checks to make, and knows why it sent Kill
	}
	p.send(wire.Message{Exited: &result})
	for _, file := range pipes {
		_ = file.SetDeadline(time.Now())
	}
}

// answer serves skilld's requests during the run.
func (p *process) answer(kill func()) {
	for m := range p.conn.Messages {
		if m.Kill {
			kill()
		}
		if m.AskUnlinked {
			go p.countUnlinked()
		}
	}
}

// carry connects the script's pipes to skilld.
func (p *process) carry(pipes []*os.File, noStdin bool) {
	go func() {
		if !noStdin {
			p.conn.CopyTo(wire.Stdin, pipes[wire.Stdin])
		}
		pipes[wire.Stdin].Close()
	}()
	for _, id := range []wire.Stream{wire.Stdout, wire.Stderr} {
		go func() {
			p.conn.CopyFrom(id, &pipe.Reader{File: pipes[id]})
			pipes[id].Close()
		}()
	}
}

// choose returns the first command whose program exists.
func choose(commands [][][]byte, env []string) (program string, args []string) {
	for _, command := range commands {
		args := wire.Convert[string](command)
		for _, program := range programs.Places(args[0], env) {
			if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return program, args
			}
		}
	}
	return "", nil
}

// spawn starts the script, and returns our ends of its three pipes.
func (p *process) spawn(program string, args, env []string, start wire.Start) (pid int, ours []*os.File, err error) {
	rlimits, err := hardening.Rlimits(start.FileSize, 0)
	if err != nil {
		return 0, nil, err
	}
	for resource, limit := range rlimits {
		if err := unix.Setrlimit(resource, &limit); err != nil {
			return 0, nil, err
		}
	}
	attributes := &syscall.ProcAttr{Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
	for id := range wire.Stderr + 1 {
		our, their, err := os.Pipe()
		if err != nil {
			return 0, nil, err
		}
		if id == wire.Stdin {
			our, their = their, our
		}
		defer their.Close()
		ours, attributes.Files = append(ours, our), append(attributes.Files, their.Fd())
	}
	if start.MergeStderr {
		attributes.Files[wire.Stderr] = attributes.Files[wire.Stdout]
	}
	withMaxOOMScore(p.oomScore, func() { pid, err = syscall.ForkExec(program, args, attributes) })
	return pid, ours, err
}

func killAll() { _ = unix.Kill(-1, unix.SIGKILL) }

// reap waits for the script, ends all that it left, and waits for those too.
func reap(script int) (status unix.WaitStatus) {
	for {
		var reaped unix.WaitStatus
		pid, err := unix.Wait4(-1, &reaped, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return status
		}
		if pid == script && !reaped.Stopped() { // it stops if it asks to be traced
			status = reaped
			killAll()
		}
	}
}

func (p *process) countUnlinked() {
	bytes, sure, err := p.procs.Unlinked(func(device uint64) bool { return p.volumes[device] })
	answer := &wire.Unlinked{Bytes: bytes, Sure: sure}
	if err != nil {
		answer.Failure = err.Error()
	}
	p.send(wire.Message{Unlinked: answer})
}
