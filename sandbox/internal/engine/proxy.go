package engine

import (
	"net"
	"os"
	"sync"
	"syscall"

	"skilld/sandbox/internal/engine/wire"
)

// proxyListener yields the connections that a script makes to its proxy. Each is
// a real socket, so that it has deadlines and can be half closed.
type proxyListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newProxyListener() *proxyListener {
	return &proxyListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *proxyListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "sandbox"} }

func (l *proxyListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *proxyListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// dial returns the far end of a connection once that is accepted.
func (l *proxyListener) dial() (wire.Socket, error) {
	ends, err := socketPair()
	if err != nil {
		return nil, err
	}
	select {
	case l.conns <- ends[0]:
		return ends[1].(*net.UnixConn), nil
	case <-l.closed:
		ends[0].Close()
		ends[1].Close()
		return nil, net.ErrClosed
	}
}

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
