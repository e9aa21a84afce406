package httpapi

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// In mid-request, a client must send or receive minProgress bytes within each
// progressTimeout. A plain timeout would let a byte now and then hold it forever.
const (
	progressTimeout = 30 * time.Second
	minProgress     = 64 << 10
)

// progress counts toward the next minProgress bytes.
type progress struct {
	bytes  int
	waited time.Duration
}

// within calls a read or write with the time that is left as its deadline.
func (p *progress) within(setDeadline func(time.Time) error, move func([]byte) (int, error), data []byte) (int, error) {
	began := time.Now()
	_ = setDeadline(began.Add(progressTimeout - p.waited))
	n, err := move(data)
	p.bytes, p.waited = p.bytes+n, p.waited+time.Since(began)
	if p.bytes >= minProgress {
		*p = progress{}
	}
	return n, err
}

// deadlineReader reads a request's body, and fails if the client is too slow.
type deadlineReader struct {
	io.Reader
	size        int64
	setDeadline func(time.Time) error
	progress    progress
}

func requestBody(w http.ResponseWriter, r *http.Request) *deadlineReader {
	return &deadlineReader{Reader: r.Body, size: r.ContentLength, setDeadline: http.NewResponseController(w).SetReadDeadline}
}

// Size returns the announced length, or -1, so that a body can be refused unread.
func (b *deadlineReader) Size() int64 { return b.size }

func (b *deadlineReader) Read(p []byte) (int, error) {
	n, err := b.progress.within(b.setDeadline, b.Reader.Read, p)
	if errors.Is(err, io.EOF) {
		// The server keeps reading after the body, to notice a client that hangs up.
		_ = b.setDeadline(time.Time{})
	} else if err != nil {
		err = invalid("the request's body broke off, or came slower than 64 KiB in 30 seconds")
	}
	return n, err
}

// Write fails if the client reads too slowly.
func (c *conn) Write(p []byte) (written int, err error) {
	for len(p) > written && err == nil {
		var n int
		n, err = c.written.within(c.SetWriteDeadline, c.Conn.Write, p[written:min(len(p), written+minProgress)])
		written += n
	}
	return written, err
}
