package initproc

import (
	"os"
	"syscall"
	"time"

	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/netns"
	"skilld/sandbox/internal/pipe"
)

// streams are the script's three pipes.
type streams struct {
	theirs         [3]*os.File
	stdin          *os.File
	stdinInode     uint64
	stdout, stderr pipe.Reader
}

// openStreams closes nothing after an error, which ends the container.
func openStreams() (s *streams, err error) {
	s = &streams{}
	if s.theirs[wire.Stdin], s.stdin, err = os.Pipe(); err != nil {
		return nil, err
	}
	if s.stdout.File, s.theirs[wire.Stdout], err = os.Pipe(); err != nil {
		return nil, err
	}
	if s.stderr.File, s.theirs[wire.Stderr], err = os.Pipe(); err != nil {
		return nil, err
	}
	info, err := s.stdin.Stat()
	if err != nil {
		return nil, err
	}
	s.stdinInode = info.Sys().(*syscall.Stat_t).Ino
	return s, nil
}

// files returns the script's descriptors, which Fd makes blocking.
func (s *streams) files(mergeStderr bool) []uintptr {
	files := []uintptr{s.theirs[wire.Stdin].Fd(), s.theirs[wire.Stdout].Fd(), s.theirs[wire.Stderr].Fd()}
	if mergeStderr {
		files[wire.Stderr] = files[wire.Stdout]
	}
	return files
}

// carry connects the pipes to skilld, once the script has its ends.
func (s *streams) carry(conn *wire.Conn, router *netns.Router, noStdin bool) {
	for _, file := range s.theirs {
		file.Close()
	}
	go func() {
		if !noStdin {
			conn.CopyTo(wire.Stdin, s.stdin)
		}
		s.stdin.Close()
	}()
	for id, r := range map[wire.Stream]*pipe.Reader{wire.Stdout: &s.stdout, wire.Stderr: &s.stderr} {
		go func() {
			conn.CopyFrom(id, afterRefusals{r, router})
			r.File.Close()
		}()
	}
}

// finish ends each stream after what its pipe now holds.
func (s *streams) finish() {
	for _, file := range []*os.File{s.stdin, s.stdout.File, s.stderr.File} {
		_ = file.SetDeadline(time.Now())
	}
}
