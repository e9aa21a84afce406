// Package httpapi is the service's HTTP transport, which openapi.yaml describes.
//
// [Serve] accepts connections. For each request it identifies the caller, which
// yields a [daemon.Session], and calls a handler from the table in routes.go. The
// handler decodes the request, calls one method of the session, and encodes the
// answer. An error that it returns becomes a problem document.
package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon"
	"skilld/daemon/mcpapi"
)

type connKey struct{}

// Serve answers requests until drain ends. Then it stops listening, and returns
// when those under way are done. Ending abort cancels them.
func Serve(drain, abort context.Context, listener net.Listener, service *daemon.Service, log hclog.Logger) error {
	drain, stop := context.WithCancel(drain)
	defer stop()
	sessions := mcpapi.NewSessions(drain, service)
	defer sessions.Close()
	server := &http.Server{
		Handler:           newHandler(service, sessions),
		ReadHeaderTimeout: progressTimeout,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		BaseContext:       func(net.Listener) context.Context { return abort },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, rawConn(conn))
		},
	}
	var connections net.Listener = deadlineListener{listener}
	if tcp, ok := listener.(*tcpListener); ok {
		connections = tcp.secure(server, connections)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(connections) }()
	var err error
	select {
	case err = <-stopped:
		stop()
	case <-drain.Done():
	}
	return errors.Join(err, server.Shutdown(context.WithoutCancel(drain)))
}

// deadlineListener accepts deadlineConns.
type deadlineListener struct{ net.Listener }

func (l deadlineListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return deadlineConn{conn}, nil
}

// rawConn returns the socket under a connection of the server's.
func rawConn(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(deadlineConn).Conn
}

func isRemote(conn net.Conn) bool { return conn.LocalAddr().Network() != "unix" }

func connOf(r *http.Request) net.Conn { return r.Context().Value(connKey{}).(net.Conn) }

// onSocket calls use with the descriptor of an open socket.
func onSocket(conn net.Conn, use func(fd int)) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}
