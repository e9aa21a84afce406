// Package agent is the one process that a session's sandbox runs, and its client.
//
// To a backend a session is an ordinary run: of skilld's own binary, with a script's
// rights and limits. That process, the agent, starts the session's commands as its
// children. Its stdin and stdout carry one multiplexed stream for each command and each
// connection to a port, so a slow reader of one delays no other.
//
// The agent guards nothing, and has nothing that a command lacks. A command cannot read
// its memory or descriptors, but can stop or kill it, which only ends the session. So the
// daemon keeps each timeout, and ends a session whose agent does not answer.
//
// A command that asks for a terminal gets the same binary in front of it, in a session or not.
//
// The package imports little, and nothing of skilld's: the agent starts in an init function, and has in its memory
// whatever was initialised before it.
package agent

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

const variable = "_SKILLD_AGENT"

// Env makes skilld's binary an agent. The memory profiler would take a fifth of its memory.
var Env = []string{variable + "=1", "GOMAXPROCS=1", "GODEBUG=memprofilerate=0"}

// TerminalVariable has the binary run its arguments on a terminal of the size ROWS;COLUMNS.
const TerminalVariable = "_SKILLD_TERMINAL"

// request is the first frame of a stream. With no field set, it has the agent free what memory it can.
type request struct {
	Start *start `json:",omitempty"` // the rest of the stream is the command's stdin
	Kill  int    `json:",omitempty"` // a command's pid
	Dial  int    `json:",omitempty"` // a port; after the reply, the stream is the connection
}

// start has bytes for strings, which need not be UTF-8.
type start struct {
	Commands    [][][]byte
	Env         [][]byte
	Dir         []byte
	MergeStderr bool
	// Save asks for the State of a command of bash's.
	Save bool
}

// reply answers a request. A command that started has a second one, after its output.
type reply struct {
	PID     int           `json:",omitempty"`
	Missing bool          `json:",omitempty"`
	BadDir  syscall.Errno `json:",omitempty"`
	Errno   syscall.Errno `json:",omitempty"`

	Status     syscall.WaitStatus `json:",omitempty"`
	CPU        time.Duration      `json:",omitempty"`
	PeakMemory int64              `json:",omitempty"`
	State      []byte             `json:",omitempty"`
	Detached   bool               `json:",omitempty"`
	// AloneAfter, if the agent has no child, is how many commands it has been asked to start.
	AloneAfter int `json:",omitempty"`
}

// The kinds of frame. A frame is its kind, its length as a varint, and its content.
const (
	control byte = iota
	stdout
	stderr
)

const (
	// MaxState bounds a command's folder and exported variables.
	MaxState = 512 << 10
	maxFrame = 4 << 20
)

func writeFrame(w io.Writer, kind byte, data []byte) error {
	_, err := w.Write(append(binary.AppendUvarint([]byte{kind}, uint64(len(data))), data...))
	return err
}

func writeControl(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, control, data)
}

// readControl reads up to the next control frame, and passes the output before it to writers of its kind.
func readControl(r *bufio.Reader, value any, writers ...io.Writer) error {
	for {
		kind, err := r.ReadByte()
		if err != nil {
			return err
		}
		size, err := binary.ReadUvarint(r)
		if err != nil {
			return err
		}
		if size > maxFrame || int(kind) > len(writers) {
			return errors.New("a malformed frame")
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		if kind == control {
			return json.Unmarshal(data, value)
		}
		_, _ = writers[kind-1].Write(data) // one that fails has lost interest
	}
}

// muxConfig keeps an idle session silent, and each stream's buffer small.
func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.MeasureRTTInterval, config.ConnectionWriteTimeout = false, 1000*time.Hour, 1000*time.Hour
	config.MaxStreamWindowSize, config.WriteCoalesceDelay, config.LogOutput = config.InitialStreamWindowSize, 0, io.Discard
	return config
}

func convert[To, From ~string | ~[]byte](items []From) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = To(item)
	}
	return converted
}
