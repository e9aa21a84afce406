package job

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"unicode/utf8"

	"skilld/client"
	"skilld/daemon/internal/reply"
	"skilld/daemon/internal/spool"
	"skilld/internal/text"
)

// The output file has both streams in the order of their arrival, in frames that split no
// character. A frame starts with a varint: twice its length, plus one for stderr. An offset
// counts bytes of output, so it is valid anywhere, also in a frame that a kill cut short.

const (
	maxFrame = 32 << 10
	// maxTail is how much of a stream's end is kept past the limit. It waits in memory.
	maxTail = 64 << 10
)

// outputWriter appends to the file. Its streams never fail, so that the script is not disturbed.
type outputWriter struct {
	name           string
	limit          int64
	stdout, stderr stream

	mu          sync.Mutex
	early       *spool.Buffer // if set, it has the frames until the file is opened
	file        *os.File
	err         error
	more, ended chan struct{} // more is nil while nobody waits
}

// stream has one writer.
type stream struct {
	output  *outputWriter
	kind    uint64
	room    int64  // for bytes that are written at once
	partial []byte // the start of a character
	tail    []byte // the last of those past the room
	past    int64
}

func newOutputWriter(name string, limit int64) *outputWriter {
	o := &outputWriter{name: name, limit: limit, ended: make(chan struct{})}
	o.stdout = stream{output: o, room: limit - o.tailSize()}
	o.stderr = stream{output: o, room: o.stdout.room, kind: 1}
	return o
}

func (o *outputWriter) tailSize() int64 { return min(o.limit/2, maxTail) }

// open makes the file, which tells readers that the run has started.
func (o *outputWriter) open() {
	o.mu.Lock()
	early := o.early
	if early != nil {
		if o.early = nil; o.create() {
			_, o.err = io.Copy(o.file, early.Reader())
		}
		early.Close()
	}
	o.mu.Unlock()
	o.append(0, nil)
}

func (o *outputWriter) create() bool {
	if o.file == nil && o.err == nil {
		o.file, o.err = os.OpenFile(o.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	return o.err == nil
}

func (o *outputWriter) append(kind uint64, data []byte) {
	defer o.notify(false)
	o.mu.Lock()
	defer o.mu.Unlock()
	var to io.Writer = o.early
	if o.early == nil && o.create() {
		to = o.file
	}
	for len(data) > 0 && o.err == nil {
		n := len(data)
		if n > maxFrame {
			n = text.Whole(data[:maxFrame])
		}
		_, o.err = to.Write(append(binary.AppendUvarint(nil, uint64(n)<<1|kind), data[:n]...))
		data = data[n:]
	}
}

func (s *stream) Write(p []byte) (int, error) {
	data := p
	if s.past == 0 {
		data = append(s.partial, p...)
		whole := text.Whole(data[:min(int64(len(data)), s.room)])
		s.output.append(s.kind, data[:whole])
		s.room, s.partial, data = s.room-int64(whole), nil, data[whole:]
		if int64(len(data)) <= s.room {
			s.partial = append(s.partial, data...)
			return len(p), nil
		}
	}
	s.past, s.tail = s.past+int64(len(data)), append(s.tail, data...)
	if keep := maxTail + utf8.UTFMax; len(s.tail) > 2*keep {
		s.tail = append(s.tail[:0], s.tail[len(s.tail)-keep:]...)
	}
	return len(p), nil
}

// flush writes the end of the stream, and reports whether some of it was cut.
func (s *stream) flush() (cut bool) {
	room := s.room + s.output.tailSize()
	if cut = s.past > room; cut {
		marker := fmt.Appendf(nil, "\n[... cut: the output was %d bytes ...]\n", s.output.limit-room+s.past)
		if int64(len(marker)) > room/2 {
			marker = nil
		}
		s.tail = append(marker, text.Tail(s.tail, int(room)-len(marker))...)
	}
	if rest := append(s.partial, s.tail...); len(rest) > 0 {
		s.output.append(s.kind, rest)
	}
	return cut
}

// close comes after the last write. The error tells of output that could not be stored.
func (o *outputWriter) close() (truncated bool, err error) {
	truncated = o.stdout.flush()
	truncated = o.stderr.flush() || truncated
	if o.file != nil {
		return truncated, cmp.Or(o.err, o.file.Sync(), o.file.Close())
	}
	return truncated, o.err
}

// changes returns a channel that is closed at the job's end or, with output, at its next write.
func (o *outputWriter) changes(output bool) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case <-o.ended:
	default:
		if output {
			if o.more == nil {
				o.more = make(chan struct{})
			}
			return o.more
		}
	}
	return o.ended
}

func (o *outputWriter) notify(ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.more != nil {
		close(o.more)
		o.more = nil
	}
	if ended {
		close(o.ended)
	}
}

// outputReader reads a file that may be growing, or not there yet.
type outputReader struct {
	name     string
	from     int64 // the first offset to return
	file     *os.File
	buffered *bufio.Reader
	offset   int64 // of the next frame
}

// next returns the next frame, if all of it is there or no more will come.
func (r *outputReader) next(final bool) (e client.Event, ok bool, err error) {
	if r.file == nil {
		if r.file, err = os.Open(r.name); errors.Is(err, fs.ErrNotExist) {
			return e, false, nil
		} else if err != nil {
			return e, false, err
		}
		r.buffered = bufio.NewReaderSize(r.file, 2*maxFrame)
	}
	for {
		data, stderr, err := r.frame(final)
		if len(data) == 0 {
			return e, false, err
		}
		start := r.offset
		if r.offset += int64(len(data)); r.offset > r.from {
			e = reply.Event(data[max(r.from-start, 0):], stderr)
			e.Offset = r.offset
			return e, true, nil
		}
	}
}

// frame consumes nothing of a frame that is incomplete.
func (r *outputReader) frame(final bool) (data []byte, stderr bool, err error) {
	peek := func(n int) []byte {
		data, failed := r.buffered.Peek(n)
		if !errors.Is(failed, io.EOF) {
			err = cmp.Or(err, failed)
		}
		return data
	}
	header, size := binary.Uvarint(peek(binary.MaxVarintLen32))
	if size <= 0 {
		return nil, false, err
	} else if header>>1 > maxFrame {
		return nil, false, fmt.Errorf("%s is damaged", r.name)
	}
	length := size + int(header>>1)
	if data = peek(length); err != nil || len(data) < length && !final {
		return nil, false, err
	}
	_, _ = r.buffered.Discard(len(data))
	return data[size:], header&1 == 1, nil
}

func (r *outputReader) close() {
	if r.file != nil {
		r.file.Close()
	}
}
