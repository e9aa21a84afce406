package native

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/remote"
)

// streams are a script's stdin, stdout and stderr. They are always pipes, so
// that it gets no terminal or file of the caller's.
type streams struct {
	theirs  []int
	ours    []*os.File
	copying sync.WaitGroup
}

func openStreams(user hostuser.User) (*streams, error) {
	s := &streams{}
	for i := range 3 {
		if err := s.addPipe(i == 0, user); err != nil {
			s.finish()
			return nil, fmt.Errorf("make a pipe: %w", err)
		}
	}
	return s, nil
}

func (s *streams) connect(p sandbox.Process) {
	if p.Stdin == nil {
		s.ours[0].Close()
	} else {
		go func() {
			_, _ = io.Copy(s.ours[0], p.Stdin)
			s.ours[0].Close()
		}()
	}
	s.copying.Go(func() { drain(p.Stdout, s.ours[1]) })
	s.copying.Go(func() { drain(p.Stderr, s.ours[2]) })
}

func (s *streams) addPipe(input bool, user hostuser.User) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	ours, theirs := pipe[0], pipe[1]
	if input {
		ours, theirs = theirs, ours
	}
	err := unix.SetNonblock(ours, true)
	s.ours, s.theirs = append(s.ours, os.NewFile(uintptr(ours), "pipe")), append(s.theirs, theirs)
	if err == nil && user.Rootful {
		// Opening /dev/stderr opens the pipe anew, which only its owner may.
		err = unix.Fchown(theirs, user.UID, user.GID)
	}
	return err
}

// handedOver closes our copies of the script's ends.
func (s *streams) handedOver() {
	remote.CloseFDs(s.theirs...)
	s.theirs = nil
}

// finish passes on what is still in the pipes. It does not wait for their end:
// a script may have handed one to another sandbox.
func (s *streams) finish() {
	s.handedOver()
	for _, pipe := range s.ours {
		_ = pipe.SetDeadline(time.Now())
	}
	s.copying.Wait()
	for _, pipe := range s.ours {
		pipe.Close()
	}
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func drain(w io.Writer, pipe *os.File) {
	defer pipe.Close()
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, whose errors do not say which side failed.
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{pipe}, buffer[:])
	if failed, ok := errors.AsType[*os.PathError](err); !ok || failed.Op != "read" {
		return
	}
	_ = pipe.SetDeadline(time.Time{})
	if left, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ); err == nil {
		_, _ = io.CopyN(w, pipe, int64(left))
	}
}
