package proxy

import (
	"context"
	"net"
	"sync"

	"skilld/internal/budget"
	"skilld/internal/relay"
)

// conn is a connection that ends with the proxy.
type conn struct {
	net.Conn
	closed func()
}

func withContext(ctx context.Context, c net.Conn, closed func()) *conn {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	return &conn{c, sync.OnceFunc(func() {
		stop()
		closed()
	})}
}

func (c *conn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

func (c *conn) CloseWrite() error { return relay.CloseWrite(c.Conn) }

// connDescriptors is the most that one connection takes: the script's side, and
// either two lookups or the server's side and an engine's relay.
const connDescriptors = 3

// bounded accepts a connection only while it has a slot free, and the run may
// have the descriptors. Until then the connection waits in the sandbox's backlog.
type bounded struct {
	net.Listener
	ctx         context.Context
	slots       chan struct{}
	descriptors *budget.Account
}

func (l *bounded) Accept() (net.Conn, error) {
	select {
	case l.slots <- struct{}{}:
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
	if l.descriptors.Wait(l.ctx, connDescriptors) != nil {
		return nil, net.ErrClosed
	}
	free := func() {
		l.descriptors.Give(connDescriptors)
		<-l.slots
	}
	c, err := l.Listener.Accept()
	if err != nil {
		free()
		return nil, err
	}
	return withContext(l.ctx, c, free), nil
}

// counted is a connection to the outside.
type counted struct {
	*conn
	usage *usage
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.conn.Read(p)
	c.usage.received.Add(int64(n))
	return n, err
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.conn.Write(p)
	c.usage.sent.Add(int64(n))
	return n, err
}
