// Package httpapi is the HTTP door onto the service. openapi.yaml describes it.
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

// In mid-request, a client has the time of a stall to send or take each piece.
const (
	stall = 30 * time.Second
	piece = 64 << 10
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
		ReadHeaderTimeout: stall,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		BaseContext:       func(net.Listener) context.Context { return abort },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, bare(conn))
		},
	}
	var connections net.Listener = patientListener{listener}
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

// patientListener's connections give up on a client that takes nothing.
type patientListener struct{ net.Listener }

type patientConn struct{ net.Conn }

func (l patientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return patientConn{conn}, nil
}

func (c patientConn) Write(p []byte) (written int, err error) {
	for len(p) > written && err == nil {
		var n int
		_ = c.SetWriteDeadline(time.Now().Add(stall))
		n, err = c.Conn.Write(p[written:min(len(p), written+piece)])
		written += n
	}
	return written, err
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c patientConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

// bare returns the socket under a connection of the server's.
func bare(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(patientConn).Conn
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
