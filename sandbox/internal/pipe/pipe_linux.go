// Package pipe reads a script's output without waiting for the pipe's end. That
// may never come, since a script can hand the writing end to another sandbox.
package pipe

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Reader reads File until its deadline passes, which the caller sets when the
// script has ended. It then yields what the pipe holds at that moment, and io.EOF.
type Reader struct {
	File *os.File
	rest io.Reader
}

func (r *Reader) Read(buf []byte) (int, error) {
	if r.rest == nil {
		n, err := r.File.Read(buf)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		_ = r.File.SetDeadline(time.Time{})
		left, _ := unix.IoctlGetInt(int(r.File.Fd()), unix.TIOCINQ)
		r.rest = io.LimitReader(r.File, int64(left))
	}
	return r.rest.Read(buf)
}
