package httpapi

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// In mid-request, a client must send or receive minProgress bytes within each
// progressTimeout. A plain timeout would let a byte now and then hold it forever.
const (
	progressTimeout = 30 * time.Second
	minProgress     = 64 << 10
)

// deadlineReader reads a request's body, and fails if the client is too slow.
type deadlineReader struct {
	io.Reader
	size        int64
	setDeadline func(time.Time) error
	// These count toward the next minProgress bytes.
	bytes  int
	waited time.Duration
}

func requestBody(w http.ResponseWriter, r *http.Request) *deadlineReader {
	return &deadlineReader{Reader: r.Body, size: r.ContentLength, setDeadline: http.NewResponseController(w).SetReadDeadline}
}

// Size returns the announced length, or -1, so that a body can be refused unread.
func (b *deadlineReader) Size() int64 { return b.size }

func (b *deadlineReader) Read(p []byte) (int, error) {
	began := time.Now()
	_ = b.setDeadline(began.Add(progressTimeout - b.waited))
	n, err := b.Reader.Read(p)
	b.bytes, b.waited = b.bytes+n, b.waited+time.Since(began)
	if b.bytes >= minProgress {
		b.bytes, b.waited = 0, 0
	}
	if errors.Is(err, io.EOF) {
		// The server keeps reading after the body, to notice a client that hangs up.
		_ = b.setDeadline(time.Time{})
	} else if err != nil {
		err = invalid("the request's body broke off, or came slower than 64 KiB in 30 seconds")
	}
	return n, err
}

// deadlineConn is a connection whose writes fail if the client reads too slowly.
type deadlineConn struct{ net.Conn }

func (c deadlineConn) Write(p []byte) (written int, err error) {
	for len(p) > written && err == nil {
		var n int
		_ = c.SetWriteDeadline(time.Now().Add(progressTimeout))
		n, err = c.Conn.Write(p[written:min(len(p), written+minProgress)])
		written += n
	}
	return written, err
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c deadlineConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
