package inject

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"skilld/daemon/internal/proxy"
)

const (
	maxHeader        = 64 << 10
	handshakeTimeout = 30 * time.Second
	// streamWindow is how much of an HTTP/2 response may wait in skilld for a slow reader.
	streamWindow = 512 << 10
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
)

// ServeConn serves a script's connection as the destination would, until either ends it.
func (in *Injector) ServeConn(ctx context.Context, script net.Conn, fromScript io.Reader, d *proxy.Destination) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	buffered := bufio.NewReader(fromScript)
	first, err := buffered.Peek(1)
	if err != nil {
		return
	}
	secure, conn := first[0] == tlsHandshake, net.Conn(&scriptConn{Conn: script, reader: buffered, closed: cancel})
	server := &serverConns{ctx: ctx, to: d}
	if secure {
		if conn, err = in.handshake(ctx, conn, server); err != nil {
			d.Note(err)
			return
		}
	}
	transport := server.transport()
	var served atomic.Bool
	_ = (&http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			served.Store(true)
			in.Forward(w, r, d, secure, transport)
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    silent(), MaxHeaderBytes: maxHeader, ReadHeaderTimeout: time.Minute, DisableGeneralOptionsHandler: true,
	}).Serve(&oneConn{ctx: ctx, conn: conn, address: conn.LocalAddr()})
	if !secure && !served.Load() {
		d.Note(proxy.Failure("it is a host of an injected secret, and so takes only HTTP"))
	}
}

// silent keeps what a script or a server sent out of the daemon's log.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// handshake connects to the server before it answers the script, and agrees with the script on
// the server's version of HTTP. One connection to the server then carries all that the script's does.
func (in *Injector) handshake(ctx context.Context, script net.Conn, server *serverConns) (net.Conn, error) {
	var refused error
	conn := tls.Server(script, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		// A client sends no name for an address.
		if hello.ServerName != "" && !server.to.IsHost(hello.ServerName) {
			refused = proxy.Denied("the TLS name is not the host that was dialled")
			return nil, refused
		}
		certificate, err := in.authority.issue(server.to.Host())
		return &tls.Config{
			Certificates: []tls.Certificate{certificate}, NextProtos: server.negotiate(hello.SupportedProtos), SessionTicketsDisabled: true,
		}, err
	}})
	err := conn.HandshakeContext(ctx)
	switch {
	case refused != nil:
		return nil, refused
	case err == nil:
		return conn, nil
	case server.firstErr != nil && ctx.Err() != nil:
		return nil, proxy.Failure("the server had not answered when the run ended")
	case server.firstErr != nil:
		return nil, server.firstErr
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return nil, err
	case isAlert(err):
		return nil, proxy.Failure("the script's TLS client did not accept skilld's certificate; for a secret's host it must trust the authorities in $SSL_CERT_FILE")
	}
	return nil, proxy.Failure("the script's client did not finish the TLS handshake")
}

// isAlert reports whether the peer sent a TLS alert. OpenSSL sends that for a certificate
// in the clear, which TLS 1.3 reads as a record that does not decrypt.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "remote error" || op.Op == "local error" && op.Err.Error() == "tls: bad record MAC")
}

// serverConns makes the connections to the real server for one of the script's. They end with ctx.
type serverConns struct {
	ctx       context.Context
	to        *proxy.Destination
	protocols []string

	mu sync.Mutex
	// The outcome of the connection that negotiate made, until a request takes it.
	first    *tls.Conn
	firstErr error
}

// negotiate returns what to offer the script. If the server cannot be reached or trusted,
// the handshake goes on, so that the first request can be answered with the cause.
func (s *serverConns) negotiate(offered []string) []string {
	if s.protocols = []string{"http/1.1"}; slices.Contains(offered, "h2") {
		s.protocols = []string{"h2", "http/1.1"}
	}
	s.first, s.firstErr = s.dialTLS()
	if s.firstErr == nil && s.first.ConnectionState().NegotiatedProtocol != "h2" && slices.Contains(offered, "http/1.1") {
		s.protocols = []string{"http/1.1"}
	}
	return s.protocols
}

func (s *serverConns) dialTLS() (*tls.Conn, error) {
	plain, err := s.to.Open(s.ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Client(plain, &tls.Config{ServerName: s.to.Host(), RootCAs: s.to.Roots(), NextProtos: s.protocols})
	if err := conn.HandshakeContext(ctx); err != nil {
		plain.Close()
		return nil, err
	}
	return conn, nil
}

func (s *serverConns) nextTLS(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	conn, err := s.first, s.firstErr
	s.first, s.firstErr = nil, nil
	s.mu.Unlock()
	if conn == nil && err == nil {
		conn, err = s.dialTLS()
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// transport keeps to one connection at a time, which is what the proxy's budget of descriptors allows.
func (s *serverConns) transport() *http.Transport {
	return &http.Transport{
		DialContext:    func(context.Context, string, string) (net.Conn, error) { return s.to.Open(s.ctx) },
		DialTLSContext: s.nextTLS, ForceAttemptHTTP2: true, MaxConnsPerHost: 1,
		HTTP2:              &http.HTTP2Config{StrictMaxConcurrentRequests: true, MaxReceiveBufferPerStream: streamWindow},
		DisableCompression: true, MaxResponseHeaderBytes: 4 * maxHeader,
	}
}

// scriptConn reads through a buffer, and tells when it is closed.
type scriptConn struct {
	net.Conn
	reader io.Reader
	closed func()
}

func (c *scriptConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *scriptConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// oneConn is a listener that has one connection, and ends with ctx.
type oneConn struct {
	ctx     context.Context
	conn    net.Conn
	address net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.ctx.Done()
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.address }
