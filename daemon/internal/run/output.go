package run

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"skilld/internal/text"
)

// Capture keeps the head and the tail of a stream, in bounded memory.
type Capture struct {
	limit      int
	head, tail []byte
	total      int64
}

// NewCapture returns one that keeps limit bytes.
func NewCapture(limit int64) *Capture { return &Capture{limit: int(limit)} }

func (c *Capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	toHead := min(len(p), c.limit/2-len(c.head))
	c.head, c.tail = append(c.head, p[:toHead]...), append(c.tail, p[toHead:]...)
	// Sliding only when the tail has doubled copies each byte at most once.
	if keep := c.limit - c.limit/2; len(c.tail) > 2*keep {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-keep:]...)
	}
	return len(p), nil
}

func (c *Capture) truncated() bool { return c.total > int64(c.limit) }

// Bytes returns at most limit bytes. A cut is marked where there is room, and
// splits no character.
func (c *Capture) Bytes() []byte {
	if !c.truncated() {
		return slices.Concat(c.head, c.tail)
	}
	marker := fmt.Appendf(nil, "\n[... cut: the output was %d bytes ...]\n", c.total)
	if len(marker) > c.limit/2 {
		marker = nil
	}
	room := c.limit - len(marker)
	head, tail := c.head[:room/2], text.Tail(c.tail, room-room/2)
	return slices.Concat(head[:text.Whole(head)], marker, tail)
}

// result returns the output as text, and exactly as well if it is not UTF-8.
func (c *Capture) result() (string, []byte) {
	data := c.Bytes()
	if utf8.Valid(data) {
		return string(data), nil
	}
	return string(data), data
}
