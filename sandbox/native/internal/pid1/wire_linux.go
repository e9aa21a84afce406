package pid1

import (
	"errors"
	"strconv"
	"syscall"
)

const (
	// Variable makes the binary a sandbox's first process when it is in its environment.
	Variable = "_SKILLD_INIT"
	// Name is what a process list calls it.
	Name = "skilld-init"
)

// The descriptors that the process starts with, after the standard three.
const (
	controlFD      = 3 // a stream socket to the parent
	parentMountsFD = 4 // the parent's mount namespace
)

// Requests, in the order in which a parent sends them, with their arguments.
// Only those that name a reply get one. A failure is answered by Failed or
// Unfit, and ends the process.
const (
	Join    = "join"    // descriptors: cgroup v1 tasks files
	Begin   = "begin"   // uid, gid, flags
	Folder  = "folder"  // path
	Link    = "link"    // path, destination
	File    = "file"    // path, mode, content
	Bind    = "bind"    // path, flags, host path; or a descriptor: a detached mount
	View    = "view"    // path, flags, type bits of the root, uid, gid; reply Done with /dev/fuse
	Pin     = "pin"     // path, flags
	Hide    = "hide"    // path
	Enter   = "enter"   // seccomp program; reply Done with /proc and /dev/shm
	Limit   = "limit"   // resource, value
	Listen  = "listen"  // port; reply Done with a socket that listens on the loopback
	Env     = "env"     // variables
	Command = "command" // arguments of one alternative
	Start   = "start"   // folder; descriptors: stdin, stdout, stderr; reply Exited or Missing
)

// Replies.
const (
	Done    = "done"
	Failed  = "failed" // errno, what was tried
	Unfit   = "unfit"  // as Failed, of a step that every sandbox needs
	Missing = "missing"
	Exited  = "exited" // wait status, CPU microseconds, largest resident KiB
)

// Flags of requests.
const (
	Writable   = "w"
	ReadOnly   = "r"
	DropGroups = "g"
)

// Message is a request or a reply.
type Message struct {
	Kind string
	Args []string
	FDs  []int
}

const maxFDs = 8

var errClosed = errors.New("the control socket is closed")

// Encode returns a message's bytes and the control data for its descriptors.
func (m Message) Encode() (data, rights []byte) {
	data = appendField(make([]byte, 4, 256), m.Kind)
	for _, arg := range m.Args {
		data = appendField(data, arg)
	}
	appendLength(data[:0], len(data)-4)
	if len(m.FDs) > 0 {
		rights = syscall.UnixRights(m.FDs...)
	}
	return data, rights
}

// Decode reads one message through receive, which acts like recvmsg(2).
func Decode(receive func(data, control []byte) (n, controlLen int, err error)) (Message, error) {
	var m Message
	control := make([]byte, syscall.CmsgSpace(4*maxFDs))
	fill := func(buf []byte) error {
		for len(buf) > 0 {
			n, controlLen, err := receive(buf, control)
			if err != nil {
				return err
			}
			if n == 0 {
				return errClosed
			}
			headers, _ := syscall.ParseSocketControlMessage(control[:controlLen])
			for i := range headers {
				fds, _ := syscall.ParseUnixRights(&headers[i])
				m.FDs = append(m.FDs, fds...)
			}
			buf = buf[n:]
		}
		return nil
	}
	header := make([]byte, 4)
	if err := fill(header); err != nil {
		return m, err
	}
	body := make([]byte, length(header))
	if err := fill(body); err != nil {
		return m, err
	}
	for len(body) > 0 {
		end := 4 + length(body)
		m.Args = append(m.Args, string(body[4:end]))
		body = body[end:]
	}
	m.Kind, m.Args = m.Args[0], m.Args[1:]
	return m, nil
}

// Int returns argument i as a number.
func (m Message) Int(i int) int64 {
	n, _ := strconv.ParseInt(m.Args[i], 10, 64)
	return n
}

// Number formats an argument for [Message.Int].
func Number[N ~int | ~int64 | ~uint32](n N) string { return strconv.FormatInt(int64(n), 10) }

func appendField(b []byte, field string) []byte { return append(appendLength(b, len(field)), field...) }

func appendLength(b []byte, n int) []byte {
	return append(b, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
}

func length(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24 }
