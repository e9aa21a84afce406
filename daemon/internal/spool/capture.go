package spool

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"skilld/internal/text"
)

// Capture keeps the head and the tail of a stream. The first half of its buffer
// is the head, and the second is a ring that holds the tail. It has one writer,
// and is read once that is done.
type Capture struct {
	// Limit is how many bytes are kept. It is set before the first write.
	Limit int64
	// Tee, if set, gets all of the stream as it comes. Its errors are dropped.
	Tee io.Writer

	buffer Buffer
	total  int64
}

// NewCapture returns a capture that spills to a folder, and must be closed. One
// that is made as a literal stays in memory.
func NewCapture(dir Dir) *Capture { return &Capture{buffer: Buffer{Dir: dir}} }

// Write never fails, so that a script is not disturbed. See [Capture.Err].
func (c *Capture) Write(p []byte) (int, error) {
	if c.Tee != nil {
		_, _ = c.Tee.Write(p)
	}
	for rest := p; len(rest) > 0 && c.Limit > 0; {
		at := c.position(c.total)
		n := min(int64(len(rest)), c.Limit-at)
		_, _ = c.buffer.WriteAt(rest[:n], at)
		rest, c.total = rest[n:], c.total+n
	}
	return len(p), nil
}

// position returns where in the buffer the stream's byte at offset goes.
func (c *Capture) position(offset int64) int64 {
	head := c.Limit / 2
	if offset < head {
		return offset
	}
	return head + (offset-head)%(c.Limit-head)
}

// Truncated reports whether the middle of the stream was dropped.
func (c *Capture) Truncated() bool { return c.total > c.Limit }

// Err reports whether bytes were lost that should have been kept.
func (c *Capture) Err() error { return c.buffer.Err() }

// Close frees the capture.
func (c *Capture) Close() { c.buffer.Close() }

// Reader reads at most Limit bytes. A cut is marked where there is room, and
// splits no character.
func (c *Capture) Reader() *io.SectionReader {
	if !c.Truncated() {
		return c.buffer.Reader()
	}
	marker := fmt.Appendf(nil, "\n[... cut: the output was %d bytes ...]\n", c.total)
	if int64(len(marker)) > c.Limit/2 {
		marker = nil
	}
	room := c.Limit - int64(len(marker))
	start, size := c.position(c.total-(room-room/2)), room-room/2
	toEnd := min(size, c.Limit-start)
	tail := join(io.NewSectionReader(&c.buffer, start, toEnd), io.NewSectionReader(&c.buffer, c.Limit/2, size-toEnd))
	return join(Head(c.buffer.Reader(), room/2), io.NewSectionReader(bytes.NewReader(marker), 0, int64(len(marker))), Tail(tail, size))
}

// Bytes returns all that [Capture.Reader] reads.
func (c *Capture) Bytes() []byte { return Bytes(c.Reader()) }

// Bytes returns a section of a buffer. A failure shows in [Buffer.Err].
func Bytes(r *io.SectionReader) []byte {
	data := make([]byte, r.Size())
	n, _ := r.ReadAt(data, 0)
	return data[:n]
}

// Text returns a section as text, and as exact bytes too if it is not UTF-8.
func Text(r *io.SectionReader) (_ string, exact []byte) {
	data := Bytes(r)
	if utf8.Valid(data) {
		return string(data), nil
	}
	return string(data), data
}

// Head returns r's first size bytes, less a character that is cut off at their end.
func Head(r *io.SectionReader, size int64) *io.SectionReader {
	edge := max(size-utf8.UTFMax, 0)
	return io.NewSectionReader(r, 0, edge+int64(text.Whole(Bytes(io.NewSectionReader(r, edge, size-edge)))))
}

// Tail returns r's last size bytes, less a character that is cut off at their start.
func Tail(r *io.SectionReader, size int64) *io.SectionReader {
	edge := Bytes(io.NewSectionReader(r, r.Size()-size, min(size, utf8.UTFMax)))
	size -= int64(len(edge) - len(text.Tail(edge, len(edge))))
	return io.NewSectionReader(r, r.Size()-size, size)
}

// EachChunk passes all of r to use, in small chunks that split no character.
func EachChunk(r *io.SectionReader, use func(chunk []byte) error) error {
	buffer := make([]byte, min(r.Size(), Small))
	for offset := int64(0); offset < r.Size(); {
		chunk := buffer[:min(int64(len(buffer)), r.Size()-offset)]
		if n, err := r.ReadAt(chunk, offset); n < len(chunk) {
			return err
		}
		if offset+int64(len(chunk)) < r.Size() {
			chunk = chunk[:text.Whole(chunk)]
		}
		if err := use(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

// All reports whether test holds for each of r's chunks.
func All(r *io.SectionReader, test func(chunk []byte) bool) bool {
	return nil == EachChunk(r, func(chunk []byte) error {
		if !test(chunk) {
			return io.EOF
		}
		return nil
	})
}

// joined is sections that read as one.
type joined []*io.SectionReader

func join(parts ...*io.SectionReader) *io.SectionReader {
	var size int64
	for _, part := range parts {
		size += part.Size()
	}
	return io.NewSectionReader(joined(parts), 0, size)
}

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	for _, part := range j {
		if want := int(min(int64(len(p)-n), part.Size()-offset)); want > 0 {
			if read, err := part.ReadAt(p[n:n+want], offset); read < want {
				return n + read, err
			}
			n += want
		}
		offset = max(offset-part.Size(), 0)
	}
	return n, nil
}
