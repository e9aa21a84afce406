// Package wire is what a session's agent and the daemon say to each other on a stream.
// Like package server, it imports nothing that is initialised late, so it has no JSON.
package wire

import "syscall"

const (
	// Variable makes skilld's binary an agent when it is in its environment.
	Variable = "_SKILLD_AGENT"
	// StateFile is where bash leaves its folder and variables, with the command's pid appended.
	StateFile = "/dev/shm/.skilld-state-"
	// MaxState bounds what is read of that file.
	MaxState = 512 << 10
)

// The kinds of frame. A frame is its kind, its length in four bytes, and its content.
const (
	Control byte = iota
	Stdout
	Stderr
)

// The sizes of a frame's parts.
const (
	HeaderSize = 5
	MaxFrame   = 4 << 20
)

// AppendFrame appends a frame to data.
func AppendFrame(data []byte, kind byte, content []byte) []byte {
	return append(AppendUint32(append(data, kind), uint32(len(content))), content...)
}

// AppendUint32 appends n with its highest byte first.
func AppendUint32(data []byte, n uint32) []byte {
	return append(data, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

// Uint32 reads what [AppendUint32] wrote.
func Uint32(data []byte) uint32 {
	return uint32(data[0])<<24 | uint32(data[1])<<16 | uint32(data[2])<<8 | uint32(data[3])
}

// Request is the first frame of a stream. With no field set, it only asks for a reply.
type Request struct {
	Kill int // a command's pid
	Dial int // a port; after the reply, the stream is the connection

	// Commands are alternatives, of which one is started. The rest of the stream is its stdin.
	Commands    []Command
	Env         []string
	Dir         string
	MergeStderr bool
	// Startup, if set, can be read from descriptor 3, and the [StateFile] is then wanted.
	Startup string
}

// Command is run by the first of its programs that exists.
type Command struct{ Programs, Args []string }

// Reply answers a request. A command that started has a second one, after its output.
type Reply struct {
	PID           int
	Missing       bool
	BadDir, Errno syscall.Errno

	Status          syscall.WaitStatus
	CPU, PeakMemory int64 // in nanoseconds and bytes
	State           string
	Detached        bool
	// AloneAfter, if the agent has no child, is how many commands it has been asked to start.
	AloneAfter int
}

// Message is a [Request] or a [Reply].
type Message interface{ fields(*codec) }

func (r *Request) fields(c *codec) {
	number(c, &r.Kill)
	number(c, &r.Dial)
	list(c, &r.Commands, func(c *codec, command *Command) {
		list(c, &command.Programs, text)
		list(c, &command.Args, text)
	})
	list(c, &r.Env, text)
	text(c, &r.Dir)
	flag(c, &r.MergeStderr)
	text(c, &r.Startup)
}

func (r *Reply) fields(c *codec) {
	number(c, &r.PID)
	flag(c, &r.Missing)
	number(c, &r.BadDir)
	number(c, &r.Errno)
	number(c, &r.Status)
	number(c, &r.CPU)
	number(c, &r.PeakMemory)
	text(c, &r.State)
	flag(c, &r.Detached)
	number(c, &r.AloneAfter)
}

// Encode returns a message's control frame.
func Encode(m Message) []byte {
	var c codec
	m.fields(&c)
	return AppendFrame(nil, Control, c.data)
}

// Decode fills in a message from the content of a control frame, and reports whether that was one.
func Decode(content []byte, m Message) bool {
	c := codec{data: content, reading: true}
	m.fields(&c)
	return !c.failed && len(c.data) == 0
}

// codec either appends fields to its data, or takes them from it.
type codec struct {
	data            []byte
	reading, failed bool
}

// has reports whether size more bytes can be read.
func (c *codec) has(size int) bool {
	c.failed = c.failed || size < 0 || size > len(c.data)
	return !c.failed
}

func number[T ~int | ~int64 | ~uint32 | ~uintptr](c *codec, n *T) {
	if !c.reading {
		c.data = AppendUint32(AppendUint32(c.data, uint32(uint64(*n)>>32)), uint32(*n))
	} else if c.has(8) {
		*n, c.data = T(uint64(Uint32(c.data))<<32|uint64(Uint32(c.data[4:]))), c.data[8:]
	}
}

func flag(c *codec, set *bool) {
	n := 0
	if *set {
		n = 1
	}
	number(c, &n)
	*set = n != 0
}

func text(c *codec, s *string) {
	size := len(*s)
	if number(c, &size); !c.reading {
		c.data = append(c.data, *s...)
	} else if c.has(size) {
		*s, c.data = string(c.data[:size]), c.data[size:]
	}
}

func list[T any](c *codec, items *[]T, item func(*codec, *T)) {
	count := len(*items)
	if number(c, &count); c.reading && count != 0 && c.has(count) {
		*items = make([]T, count)
	}
	for i := range *items {
		item(c, &(*items)[i])
	}
}
