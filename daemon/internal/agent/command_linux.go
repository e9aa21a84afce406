package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// saveState is read by bash before a command. At its exit, it writes its folder and
// its exported variables to a file, with a NUL after each and one more at the end.
const saveState = `exec 3<&-
__skilld_save() {
	local __file=/dev/shm/.skilld-state-$$ __name __names __state=("$PWD")
	builtin compgen -e >|"$__file"; builtin mapfile -t __names <"$__file"
	for __name in "${__names[@]}"; do __state+=("$__name=${!__name}"); done
	builtin printf '%s\0' "${__state[@]}" '' >|"$__file"
}
trap '{ builtin set +euxv; __skilld_save; } 2>/dev/null' EXIT
unset BASH_ENV
if [[ ${_SKILLD_BASH_ENV-} ]]; then export BASH_ENV=$_SKILLD_BASH_ENV; unset _SKILLD_BASH_ENV; . "$BASH_ENV"; fi
if [[ ${_SKILLD_POSIXLY_CORRECT+set} ]]; then export POSIXLY_CORRECT=$_SKILLD_POSIXLY_CORRECT; unset _SKILLD_POSIXLY_CORRECT; fi
`

// After a command's exit, what it started gets this long to pass on output, unless it sleeps.
const (
	outputGrace = time.Second
	lookEvery   = 10 * time.Millisecond
)

var errMissing = errors.New("no such program")

// command is one process, and the agent's ends of its pipes.
type command struct {
	conn    Conn
	writing sync.Mutex
	stdin   *os.File
	outputs []*os.File
}

func run(conn Conn, s *start, children *children) {
	c := &command{conn: conn}
	var badDir error
	pid, exited, err := children.start(func() (int, error) {
		if badDir = unix.Access(string(s.Dir)+"/.", unix.X_OK); badDir != nil {
			return 0, badDir
		}
		return c.spawn(s)
	})
	if err != nil {
		for _, file := range append(c.outputs, c.stdin) {
			file.Close()
		}
		failure := reply{Errno: errnoOf(err), Missing: errors.Is(err, errMissing), AloneAfter: children.aloneAfter()}
		if badDir != nil {
			failure.BadDir = failure.Errno
		}
		_ = writeControl(conn, failure)
		return
	}
	_ = writeControl(conn, reply{PID: pid})
	go func() {
		_, _ = io.Copy(struct{ io.Writer }{c.stdin}, conn)
		c.stdin.Close()
	}()
	ended := make(chan bool, len(c.outputs))
	for i, output := range c.outputs {
		go c.forward(output, stdout+byte(i), ended)
	}
	last := <-exited
	c.stdin.Close()
	last.Detached = c.awaitOutput(pid, ended)
	if s.Save {
		last.State = takeFile(fmt.Sprint("/dev/shm/.skilld-state-", pid))
	}
	last.AloneAfter = children.aloneAfter()
	_ = writeControl(conn, last)
}

func (c *command) spawn(s *start) (pid int, err error) {
	env := convert[string](s.Env)
	program, args := choose(s.Commands, env)
	if program == "" {
		return 0, errMissing
	}
	var theirs []uintptr
	defer func() {
		for _, fd := range slices.Compact(theirs) {
			_ = unix.Close(int(fd))
		}
	}()
	// Our end is polled, and theirs blocks.
	pipe := func(ours int) *os.File {
		var ends [2]int
		if err = cmp.Or(err, unix.Pipe2(ends[:], unix.O_CLOEXEC)); err != nil {
			return nil
		}
		theirs, err = append(theirs, uintptr(ends[1-ours])), unix.SetNonblock(ends[ours], true)
		return os.NewFile(uintptr(ends[ours]), "pipe")
	}
	if c.stdin, c.outputs = pipe(1), []*os.File{pipe(0)}; !s.MergeStderr {
		c.outputs = append(c.outputs, pipe(0))
	} else if err == nil {
		theirs = append(theirs, theirs[1])
	}
	if s.Save {
		startup := pipe(1)
		_, _ = startup.WriteString(saveState)
		startup.Close()
		for i, variable := range env {
			// With either, bash would not read saveState.
			if strings.HasPrefix(variable, "BASH_ENV=") || strings.HasPrefix(variable, "POSIXLY_CORRECT=") {
				env[i] = "_SKILLD_" + variable
			}
		}
		env = append(env, "BASH_ENV=/dev/fd/3")
	}
	if err != nil {
		return 0, err
	}
	return syscall.ForkExec(program, args, &syscall.ProcAttr{Dir: string(s.Dir), Env: env, Files: theirs, Sys: &syscall.SysProcAttr{Setsid: true}})
}

// choose returns the first command whose program exists. Bash is looked for in the usual
// places too, or one wrong `export PATH` would leave the session with no way to undo it.
func choose(commands [][][]byte, env []string) (program string, args []string) {
	var dirs []string
	for _, variable := range env {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = slices.DeleteFunc(strings.Split(list, ":"), func(dir string) bool { return !path.IsAbs(dir) })
		}
	}
	for _, command := range commands {
		args, dirs := convert[string](command), dirs
		if path.IsAbs(args[0]) {
			dirs = []string{""}
		} else if args[0] == "bash" {
			dirs = append(slices.Clip(dirs), "/usr/local/bin", "/usr/bin", "/bin")
		}
		for _, dir := range dirs {
			program := path.Join(dir, args[0])
			if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return program, args
			}
		}
	}
	return "", nil
}

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// forward passes a pipe on until its end or its deadline, and reports which it was. After
// the deadline it goes on reading, so that a server in the background is not stopped.
func (c *command) forward(pipe *os.File, kind byte, ended chan<- bool) {
	defer pipe.Close()
	buffer := buffers.Get().(*[16 << 10]byte)
	defer buffers.Put(buffer)
	pass := func() (int, error) {
		n, err := pipe.Read(buffer[:])
		if n > 0 {
			c.writing.Lock()
			defer c.writing.Unlock()
			_ = writeFrame(c.conn, kind, buffer[:n])
		}
		return n, err
	}
	var err error
	for err == nil {
		_, err = pass()
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		ended <- true
		return
	}
	_ = pipe.SetReadDeadline(time.Time{})
	waiting, closed := inspect(pipe)
	for n, err := 0, error(nil); waiting > 0 && err == nil; waiting -= n {
		n, err = pass()
	}
	ended <- closed
	for err = nil; err == nil; {
		_, err = pipe.Read(buffer[:])
	}
}

// inspect returns how many bytes are in a pipe, and whether its writers are gone.
func inspect(pipe *os.File) (waiting int, closed bool) {
	onFile(pipe, func(fd int) {
		state := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(state, 0)
		closed = state[0].Revents&unix.POLLHUP != 0
		waiting, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
	})
	return waiting, closed
}

// awaitOutput returns when the command's output is sent, and reports whether a pipe is still open.
func (c *command) awaitOutput(pid int, ended <-chan bool) (detached bool) {
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for open, quiet, looks := len(c.outputs), 0, 0; open > 0; {
		select {
		case closed := <-ended:
			open, detached = open-1, detached || !closed
		case <-look.C:
			if quiet++; busy(pid) {
				quiet = 0
			}
			// A filter that is held up by a slow reader sleeps too, and that time does not count.
			if !c.writing.TryLock() {
				quiet = 0
				continue
			}
			c.writing.Unlock()
			if looks++; quiet >= 2 || looks >= int(outputGrace/lookEvery) {
				look.Stop()
				for _, output := range c.outputs {
					_ = output.SetReadDeadline(time.Now())
				}
			}
		}
	}
	return detached
}

func busy(command int) bool {
	for _, state := range processesOf(command) {
		if state == 'R' || state == 'D' {
			return true
		}
	}
	return false
}

// takeFile reads and deletes a file, which a command may have made anything.
func takeFile(name string) []byte {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	_ = unix.Unlink(name)
	var content bytes.Buffer
	for chunk := make([]byte, 4<<10); content.Len() <= MaxState; {
		n, _ := unix.Read(fd, chunk)
		if n <= 0 {
			break
		}
		content.Write(chunk[:n])
	}
	return content.Bytes()
}
