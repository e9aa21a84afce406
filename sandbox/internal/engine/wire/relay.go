package wire

import (
	"io"
	"net"

	"skilld/sandbox/internal/contract"
)

// A connection to the proxy takes one of the streams after the script's own, in
// both directions. Init opens it. It is free again once skilld has
// said so, after which no frame of the old connection can still come.
const allStreams = streamCount + contract.ProxyConnections

// Socket is a connection whose two directions can end apart.
type Socket interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Export carries a listener's connections to the other side, as many at a time as
// there are streams. It returns when the listener is closed.
func (c *Conn) Export(listener *net.TCPListener) {
	free := make(chan Stream, contract.ProxyConnections)
	for id := streamCount; id < allStreams; id++ {
		free <- id
	}
	for id := range free {
		socket, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		s := newStream()
		c.streams[id].Store(s)
		c.signal(openFrame, id)
		go func() {
			c.relay(id, socket)
			<-s.released
			c.streams[id].Store(nil)
			free <- id
		}()
	}
}

// Import joins each connection that the other side exports to a socket of dial's.
// It returns when the other side has gone.
func (c *Conn) Import(dial func() (Socket, error)) {
	for id := range c.opened {
		go func() {
			if socket, err := dial(); err == nil {
				c.relay(id, socket)
			} else {
				c.signal(refuseFrame, id)
				c.signal(endFrame, id)
				c.CopyTo(id, io.Discard)
			}
			c.streams[id].Store(nil)
			c.signal(releaseFrame, id)
		}()
	}
}

func (c *Conn) relay(id Stream, socket Socket) {
	defer socket.Close()
	sent := make(chan struct{})
	go func() {
		c.CopyFrom(id, socket)
		close(sent)
	}()
	if c.CopyTo(id, socket) {
		_ = socket.CloseWrite()
	} else {
		socket.Close()
	}
	<-sent
}
