package run

import (
	"io"

	"skilld/daemon/internal/spool"
)

// Capture keeps the head and the tail of a stream for a run.
type Capture struct {
	*spool.Capture
	// given is set for a transport's capture, which the result need not repeat.
	given bool
}

// NewCapture returns one that keeps limit bytes, in memory.
func NewCapture(limit int64) Capture { return Capture{Capture: &spool.Capture{Limit: limit}} }

// captureFor applies the output limit to the caller's writer if that is a
// capture, and otherwise returns a new one.
func captureFor(w io.Writer, limit int64) Capture {
	if given, ok := w.(*spool.Capture); ok {
		given.Limit = limit
		return Capture{Capture: given, given: true}
	}
	return NewCapture(limit)
}

// before returns a writer that fills the capture on the way to w.
func (c Capture) before(w io.Writer) io.Writer {
	if !c.given {
		c.Tee = w
	}
	return c
}

// result returns the output as text, and exactly as well if it is not UTF-8.
func (c Capture) result() (string, []byte) {
	if c.given {
		return "", nil
	}
	return spool.Text(c.Reader())
}
