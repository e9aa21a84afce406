package run

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"syscall"

	"skilld/daemon/internal/agent"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/resolve"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// Dial connects to a port of a session's loopback. The session is in use until the
// connection, which has a CloseWrite method, is closed.
func (all *Sessions) Dial(ctx context.Context, c *resolve.Caller, id string, port int) (net.Conn, error) {
	// Through the proxy's port, the caller would have the session's network without a command.
	if port < 1 || port > 65535 || port == sandbox.ProxyPort {
		return nil, refusal.Invalid.Errorf("invalid_request", "a session's port is a number from 1 to 65535, other than its proxy's %d", sandbox.ProxyPort)
	}
	s, done, err := all.use(c.Identity.Profile, id)
	if err != nil {
		return nil, err
	}
	if slices.Contains(s.run.spec.Network.Routes(), sandbox.Route{Host: "127.0.0.1", Port: port}) ||
		slices.Contains(s.run.spec.Network.Routes(), sandbox.Route{Host: "::1", Port: port}) {
		done()
		return nil, refusal.Invalid.Errorf("invalid_request", "port %d is granted as a server of the host; have the session's own listen on another", port)
	}
	conn, err := s.agent.Dial(ctx, port)
	if err != nil {
		done()
		if errno, refused := errors.AsType[syscall.Errno](err); refused {
			return nil, refusal.Unavailable.Errorf("port_unreachable", "nothing in the session takes connections at port %d (%w); start the server first", port, errno)
		}
		return nil, cmp.Or(ctx.Err(), ended(cmp.Or(s.why(), err.Error())))
	}
	// The caller may have other credentials than those that opened the session.
	all.mu.Lock()
	detach := all.attachLocked(&attachment{lost: c.Lost, end: func() { _ = conn.Close(); done() }})
	all.mu.Unlock()
	stop := context.AfterFunc(s.lifetime, done)
	open := portConn{conn, func() { stop(); detach(); done() }}

	own := s.run.spec.Record
	record := audit.Record{Event: audit.PortConnect, RunID: own.RunID, Session: s.id, Caller: c.Identity, Workspace: own.Workspace, Skill: own.Skill, Port: port}
	if err := c.State.Events.Authorize(event.Event{Record: record}); err != nil {
		_ = open.Close()
		return nil, refusal.HostError{Err: err}
	}
	return open, nil
}

type portConn struct {
	agent.Conn
	done func()
}

func (c portConn) Close() error {
	defer c.done()
	return c.Conn.Close()
}
