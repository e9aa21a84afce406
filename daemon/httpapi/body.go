package httpapi

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// patientBody gives up on a client that stalls, or sends a byte now and then.
type patientBody struct {
	io.Reader
	setDeadline func(time.Time) error
	// What the present piece has had so far.
	bytes  int
	waited time.Duration
}

func (c call) body() io.Reader {
	return &patientBody{Reader: c.r.Body, setDeadline: http.NewResponseController(c.w).SetReadDeadline}
}

func (b *patientBody) Read(p []byte) (int, error) {
	began := time.Now()
	_ = b.setDeadline(began.Add(stall - b.waited))
	n, err := b.Reader.Read(p)
	if b.bytes, b.waited = b.bytes+n, b.waited+time.Since(began); b.bytes >= piece {
		b.bytes, b.waited = 0, 0
	}
	if errors.Is(err, io.EOF) {
		// The server now reads on, to notice a client that hangs up.
		_ = b.setDeadline(time.Time{})
	} else if err != nil {
		err = invalid("the request's body broke off, or came slower than 64 KiB in 30 seconds")
	}
	return n, err
}

// sized lets the service refuse a body for its announced length.
type sized struct {
	io.Reader
	size int64
}

func (s sized) Size() int64 { return s.size }
