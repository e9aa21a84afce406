package server

import (
	"cmp"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"skilld/daemon/internal/agent/wire"
)

// After a command's exit, what it started gets a second to pass on output, unless it sleeps.
const (
	lookEvery = 10 * millisecond
	maxLooks  = 100
	// maxLateOutput is how many bytes a slow reader can take without using that time up.
	maxLateOutput = 8 << 20
)

// command is one process, and the agent's ends of its pipes.
type command struct {
	pid, pidfd, stdin int
	outputs           []*output
	savesState        bool
	exit              *wire.Reply

	// After the exit: when to look at its processes next, how often that was done, and how many times in a row they slept.
	nextLook     int64
	looks, quiet int
	late         int // the bytes passed on since
}

type output struct {
	fd   int
	kind byte
}

// start replies with the command's pid, or with why it has none.
func (s *server) start(st *stream, r *wire.Request) {
	const searchable = 1
	s.asked++
	c := &command{pidfd: -1, stdin: -1, savesState: r.Startup != ""}
	var failure wire.Reply
	if err := syscall.Access(r.Dir+"/.", searchable); err != nil {
		failure.BadDir = errnoOf(err)
	} else if program, args := choose(r.Commands); program == "" {
		failure.Missing = true
	} else if err := c.spawn(program, args, r); err != nil {
		failure.Errno = errnoOf(err)
	} else {
		s.running[c.pid], st.task = c, c
		st.reply(wire.Reply{PID: c.pid})
		return
	}
	closeFD(&c.stdin)
	for _, o := range c.outputs {
		closeFD(&o.fd)
	}
	failure.AloneAfter = s.aloneAfter()
	st.reply(failure)
}

// choose returns the first program that exists.
func choose(commands []wire.Command) (program string, args []string) {
	for _, command := range commands {
		for _, program := range command.Programs {
			var st syscall.Stat_t
			if syscall.Stat(program, &st) == nil && st.Mode&syscall.S_IFMT == syscall.S_IFREG && st.Mode&0o111 != 0 {
				return program, command.Args
			}
		}
	}
	return "", nil
}

// spawn makes the process the leader of a session of the kernel's, by which its descendants are known.
func (c *command) spawn(program string, args []string, r *wire.Request) (err error) {
	var theirs []uintptr
	defer func() {
		for _, fd := range slices.Compact(theirs) {
			_ = syscall.Close(int(fd))
		}
	}()
	// Our end is polled, and theirs blocks.
	pipe := func(ours int) int {
		var ends [2]int
		if err = cmp.Or(err, syscall.Pipe2(ends[:], syscall.O_CLOEXEC)); err != nil {
			return -1
		}
		theirs, err = append(theirs, uintptr(ends[1-ours])), syscall.SetNonblock(ends[ours], true)
		return ends[ours]
	}
	if c.stdin, c.outputs = pipe(1), []*output{{pipe(0), wire.Stdout}}; !r.MergeStderr {
		c.outputs = append(c.outputs, &output{pipe(0), wire.Stderr})
	} else if err == nil {
		theirs = append(theirs, theirs[1])
	}
	if c.savesState {
		startup := pipe(1)
		_, _ = syscall.Write(startup, []byte(r.Startup))
		closeFD(&startup)
	}
	if err == nil {
		c.pid, err = syscall.ForkExec(program, args, &syscall.ProcAttr{Dir: r.Dir, Env: r.Env, Files: theirs, Sys: &syscall.SysProcAttr{Setsid: true}})
	}
	if err == nil {
		c.pidfd = openPidfd(c.pid)
	}
	return err
}

func (c *command) advance(s *server, st *stream) (done bool) {
	if c.stdin >= 0 && (c.exit != nil || st.reset || !s.feed(st, c.stdin) || st.ended && len(st.in) == 0) {
		closeFD(&c.stdin)
	}
	s.transmit(st)
	c.outputs = slices.DeleteFunc(c.outputs, func(o *output) bool { return o.fd < 0 })
	switch {
	case c.exit == nil && c.pidfd >= 0:
		s.await(c.pidfd, readable, func() {})
	case c.exit == nil:
		s.wakeBy(now() + lookEvery)
	case len(c.outputs) > 0:
		c.look(s, st)
	}
	if c.exit != nil && len(c.outputs) == 0 {
		if c.savesState {
			c.exit.State = takeFile(wire.StateFile + strconv.Itoa(c.pid))
		}
		c.exit.AloneAfter = s.aloneAfter()
		st.reply(*c.exit)
		return true
	}
	for _, o := range c.outputs {
		if len(st.out) == 0 {
			s.await(o.fd, readable, func() {
				if n := o.forward(st, len(buffer)); c.exit != nil {
					c.late += n
				}
			})
		}
	}
	return false
}

// forward passes on up to most bytes of a pipe, and returns how many it had.
func (o *output) forward(st *stream, most int) int {
	data, open := read(o.fd, min(most, len(buffer)))
	if len(data) > 0 {
		st.out = wire.AppendFrame(st.out, o.kind, data)
	}
	if !open {
		closeFD(&o.fd)
	}
	return len(data)
}

// look ends the grace of a command that has exited, when its processes sleep or their time is up.
// A filter that is held up by a slow reader sleeps too, and that time does not count.
func (c *command) look(s *server, st *stream) {
	heldUp := len(st.out) > 0 && c.late < maxLateOutput
	if c.nextLook == 0 {
		c.nextLook = now() + lookEvery
	} else if now() >= c.nextLook {
		if c.nextLook, c.quiet = now()+lookEvery, c.quiet+1; heldUp || busy(c.pid) {
			c.quiet = 0
		}
		if !heldUp {
			c.looks++
		}
	}
	if c.quiet < 2 && c.looks < maxLooks {
		s.wakeBy(c.nextLook)
		return
	}
	for _, o := range c.outputs {
		waiting, closed := inspect(o.fd)
		for n := 1; waiting > 0 && n > 0; waiting -= n {
			n = o.forward(st, waiting)
		}
		if c.exit.Detached = c.exit.Detached || !closed; o.fd >= 0 {
			s.unread[o.fd] = true
		}
	}
	c.outputs = nil
}

// endGrace is for the timeout of a command that has exited, and whose output still goes on.
func (s *server) endGrace(pid int) {
	for _, st := range s.streams {
		if c, ok := st.task.(*command); ok && c.pid == pid {
			c.looks = maxLooks
			s.wakeBy(now())
		}
	}
}

// inspect returns how many bytes are in a pipe, and whether its writers are gone.
func inspect(fd int) (waiting int, closed bool) {
	state, size := pollFD{fd: int32(fd)}, int32(0)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&state)), 1, uintptr(unsafe.Pointer(&syscall.Timespec{})), 0, 0, 0)
	_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(fd), syscall.TIOCINQ, uintptr(unsafe.Pointer(&size)))
	return int(size), state.ready&hungUp != 0
}

// takeFile reads and deletes a file, which a command may have made anything.
func takeFile(name string) string {
	content := readFile(name, wire.MaxState)
	_ = syscall.Unlink(name)
	return string(content)
}

// readFile returns a little more than limit of a longer file, and nothing of one that it cannot read.
func readFile(name string, limit int) (content []byte) {
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer closeFD(&fd)
	for len(content) <= limit {
		data, _ := read(fd, len(buffer))
		if content = append(content, data...); len(data) == 0 {
			break
		}
	}
	return content
}
