package engine

import (
	"net"
	"os"
	"sync"
	"syscall"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
)

// proxyListener yields the connections that a script makes to its proxy. Each is
// a real socket, so that it has deadlines and can be half closed.
type proxyListener struct {
	accepts chan chan net.Conn // each waits for a connection, or for nil if a dial fails
	closed  chan struct{}
	once    sync.Once
}

func newProxyListener() *proxyListener {
	return &proxyListener{accepts: make(chan chan net.Conn), closed: make(chan struct{})}
}

func (l *proxyListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "sandbox"} }

func (l *proxyListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *proxyListener) Accept() (net.Conn, error) {
	for near := make(chan net.Conn); ; {
		select {
		case l.accepts <- near:
			if conn := <-near; conn != nil {
				return conn, nil
			}
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
}

// dial returns the far end of a connection. It makes that only once the proxy
// accepts, so that a connection which waits its turn takes no descriptors.
func (l *proxyListener) dial(to contract.Destination) (wire.Socket, error) {
	select {
	case near := <-l.accepts:
		ends, err := socketPair()
		if err != nil {
			near <- nil
			return nil, err
		}
		if to != (contract.Destination{}) {
			ends[0] = routed{ends[0].(*net.UnixConn), to}
		}
		near <- ends[0]
		return ends[1].(*net.UnixConn), nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type routed struct {
	*net.UnixConn
	to contract.Destination
}

func (c routed) LocalAddr() net.Addr { return c.to }

func socketPair() (ends []net.Conn, err error) {
	// macOS has no SOCK_CLOEXEC.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	first, second := os.NewFile(uintptr(fds[0]), "proxy"), os.NewFile(uintptr(fds[1]), "proxy")
	defer first.Close()
	defer second.Close()
	one, err := net.FileConn(first)
	if err != nil {
		return nil, err
	}
	other, err := net.FileConn(second)
	if err != nil {
		one.Close()
		return nil, err
	}
	return []net.Conn{one, other}, nil
}
