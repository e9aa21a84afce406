package initproc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/hardening"
	"skilld/sandbox/internal/pipe"
	"skilld/sandbox/internal/programs"
)

const checkEvery = 10 * time.Millisecond

func (p *process) run(start wire.Start) {
	if err := p.cgroup.begin(start.Limits); err != nil {
		p.fail("limit_unenforceable", err)
		return
	}
	if err := unix.Chdir(string(start.Dir)); err != nil {
		p.fail("start_failed", fmt.Errorf("cannot enter %s: %w", start.Dir, err))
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
	script, pipes, err := p.spawn(program, args, env, start.FileSize)
	if err != nil {
		p.fail("start_failed", fmt.Errorf("cannot run %s: %w", program, err))
		return
	}
	go func() {
		if !start.NoStdin {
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
	ended, stopped := make(chan struct{}), make(chan contract.Status)
	go func() { stopped <- p.watch(start.Limits.Timeout, ended) }()

	status := reap(script)
	close(ended)
	exited := &wire.Exited{Code: status.ExitStatus(), Stopped: <-stopped}
	if status.Signaled() {
		exited.Code, exited.FileTooLong = 128+int(status.Signal()), status.Signal() == unix.SIGXFSZ
	}
	if p.cgroup.outOfMemory() && exited.Stopped == "" {
		exited.Stopped = contract.OutOfMemory
	}
	p.cgroup.usage(exited)
	p.send(wire.Message{Exited: exited})
	for _, file := range pipes {
		_ = file.SetDeadline(time.Now())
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
func (p *process) spawn(program string, args, env []string, fileSize int64) (pid int, ours []*os.File, err error) {
	rlimits, err := hardening.Rlimits(fileSize, 0)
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
	withMaxOOMScore(p.oomScore, func() { pid, err = syscall.ForkExec(program, args, attributes) })
	return pid, ours, err
}

func signalAll(signal unix.Signal) { _ = unix.Kill(-1, signal) }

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
			signalAll(unix.SIGKILL)
		}
	}
}

// watch answers skilld and checks the limits until the script has ended, and
// says if one of them ended it. The timeout is kept here too, so that it holds
// when skilld or the engine is stopped.
func (p *process) watch(limit time.Duration, ended <-chan struct{}) (stopped contract.Status) {
	timeout, check := time.NewTimer(limit), time.NewTicker(checkEvery)
	defer timeout.Stop()
	defer check.Stop()
	for stopped == "" {
		select {
		case <-ended:
			return ""
		case <-timeout.C:
			stopped = contract.Timeout
		case <-check.C:
			if p.cgroup.outOfMemory() {
				stopped = contract.OutOfMemory
			}
		case m := <-p.conn.Messages:
			if m.Kill {
				stopped = contract.Canceled
			}
			if m.AskUnlinked {
				go p.countUnlinked()
			}
		}
	}
	signalAll(unix.SIGKILL)
	return stopped
}

func (p *process) countUnlinked() {
	bytes, sure := p.procs.Unlinked(func(device uint64) bool { return p.volumes[device] })
	p.send(wire.Message{Unlinked: &wire.Unlinked{Bytes: bytes, Sure: sure}})
}
