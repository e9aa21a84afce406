// Package relay joins two connections, so that each can stop sending and still receive.
package relay

import (
	"errors"
	"io"
	"sync"
)

// Join copies both ways until both have ended. It reads a from fromA and b from fromB,
// which may be buffers around them. A failure closes both.
func Join(a io.WriteCloser, fromA io.Reader, b io.WriteCloser, fromB io.Reader) {
	pass := func(to io.Writer, from io.Reader) {
		if _, err := io.Copy(to, from); err != nil || CloseWrite(to) != nil {
			a.Close()
			b.Close()
		}
	}
	var sending sync.WaitGroup
	sending.Go(func() { pass(b, fromA) })
	pass(a, fromB)
	sending.Wait()
}

// CloseWrite ends what is sent on a connection, if it can do that alone.
func CloseWrite(conn io.Writer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
