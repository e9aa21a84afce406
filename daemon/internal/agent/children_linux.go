package agent

import (
	"bytes"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// children starts the commands, and reaps them and the orphans that they leave.
type children struct {
	mu       sync.Mutex
	commands map[int]chan reply
	asked    int
	started  chan struct{}
}

func newChildren() *children {
	c := &children{commands: map[int]chan reply{}, started: make(chan struct{}, 1)}
	go c.reap()
	return c
}

// start calls spawn, and returns where the exit of its process is reported. Each is the
// leader of a session of the kernel's, by which its descendants are known.
func (c *children) start(spawn func() (int, error)) (pid int, exited <-chan reply, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked++
	if pid, err = spawn(); err != nil {
		return 0, nil, err
	}
	c.commands[pid] = make(chan reply, 1)
	select {
	case c.started <- struct{}{}:
	default:
	}
	return pid, c.commands[pid], nil
}

// reap waits for signals, and not in wait4, which would keep a thread from other work.
func (c *children) reap() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	for {
		select {
		case <-signals:
		case <-c.started:
		}
		c.mu.Lock()
		for {
			var status syscall.WaitStatus
			var usage syscall.Rusage
			pid, _ := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
			if pid <= 0 {
				break
			}
			if exited := c.commands[pid]; exited != nil && !status.Stopped() {
				exited <- reply{Status: status, CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), PeakMemory: usage.Maxrss << 10}
				delete(c.commands, pid)
			}
		}
		c.mu.Unlock()
	}
}

// aloneAfter returns the value of [reply.AloneAfter].
func (c *children) aloneAfter() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
		return c.asked
	}
	return 0
}

// kill ends a command with its processes, and reports whether it still ran.
func (c *children) kill(pid int) bool {
	c.mu.Lock()
	running := c.commands[pid] != nil
	c.mu.Unlock()
	if !running {
		return false
	}
	// Stopped, they can neither fork nor orphan a child before it is found.
	_ = unix.Kill(-pid, unix.SIGSTOP)
	known := map[int]bool{}
	for found := true; found; {
		found = false
		for member := range processesOf(pid) {
			if !known[member] {
				known[member], found = true, true
				_ = unix.Kill(member, unix.SIGSTOP)
			}
		}
	}
	for member := range known {
		_ = unix.Kill(member, unix.SIGKILL)
	}
	return true
}

// processesOf returns the state of each process in a command's session, and of their descendants.
func processesOf(command int) map[int]byte {
	type process struct {
		state           byte
		parent, session int
	}
	all := map[int]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The name before the fields can hold anything.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 3 {
			parent, _ := strconv.Atoi(string(fields[1]))
			session, _ := strconv.Atoi(string(fields[3]))
			all[pid] = process{fields[0][0], parent, session}
		}
	}
	members := map[int]byte{}
	for pid, p := range all {
		for ancestor, depth := p, 0; ancestor.parent != 0 && depth < len(all); ancestor, depth = all[ancestor.parent], depth+1 {
			if ancestor.session == command {
				members[pid] = p.state
				break
			}
		}
	}
	return members
}
