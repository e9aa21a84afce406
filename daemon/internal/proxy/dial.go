package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddress is how long an address gets when there are others to try.
	nextAddress = 3 * time.Second
)

// failure is an error whose text a script may read: it tells nothing of the
// host's network or of the upstream proxy.
type failure string

func (f failure) Error() string { return string(f) }

func describe(err error) string {
	if f, ok := errors.AsType[failure](err); ok {
		return string(f)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the server's certificate is not trusted"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "the connection timed out"
	}
	return "the connection failed"
}

func (p *Proxy) upstreamFor(t target, scheme string) (*url.URL, error) {
	if p.Upstream == nil {
		return nil, nil
	}
	upstream, err := p.Upstream(&url.URL{Scheme: scheme, Host: t.String()})
	if err != nil || upstream != nil && upstream.Scheme != "http" && upstream.Scheme != "https" {
		return nil, failure("the daemon's upstream proxy is not an http or https URL")
	}
	return upstream, nil
}

// dial opens a route's first hop, and counts it as a connection to the target.
func (p *Proxy) dial(ctx context.Context, r *route) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.upstream != nil {
		if conn, err = p.Dial(ctx, net.JoinHostPort(r.upstream.Hostname(), portOf(r.upstream))); err != nil {
			return nil, failure("the upstream proxy cannot be reached: " + describe(err))
		}
		return p.count(conn, r.target, ViaUpstream)
	}
	for i, addr := range r.addresses {
		limit := nextAddress
		if i == len(r.addresses)-1 {
			limit = dialTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, limit)
		conn, err = p.Dial(attempt, netip.AddrPortFrom(addr, uint16(r.port)).String())
		cancel()
		if err == nil {
			return p.count(conn, r.target, addr.String())
		}
	}
	return nil, err
}

// open returns a connection that leads to the target itself, and a reader of it.
func (p *Proxy) open(ctx context.Context, r *route) (net.Conn, io.Reader, error) {
	conn, err := p.dial(ctx, r)
	if err != nil || r.upstream == nil {
		return conn, conn, err
	}
	if r.upstream.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: r.upstream.Hostname(), RootCAs: p.Roots})
	}
	reader, err := askUpstream(conn, r)
	if err != nil {
		conn.Close()
	}
	return conn, reader, err
}

func askUpstream(conn net.Conn, r *route) (io.Reader, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.String()}, Host: r.String(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	head := bufio.NewReader(io.LimitReader(conn, maxHeader))
	response, err := http.ReadResponse(head, request) //nolint:bodyclose // what follows is the tunnel
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, failure(fmt.Sprintf("the upstream proxy answered %d", response.StatusCode))
	}
	return io.MultiReader(io.LimitReader(head, int64(head.Buffered())), conn), conn.SetDeadline(time.Time{})
}
