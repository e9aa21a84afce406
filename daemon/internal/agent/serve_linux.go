package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"
	"golang.org/x/sys/unix"
)

func init() {
	if size := os.Getenv(TerminalVariable); size != "" && len(os.Args) > 1 {
		code, err := runOnTerminal(size, os.Args[1:])
		if err != nil {
			fmt.Fprintln(os.Stderr, "skilld-init:", err)
			code = 127
		}
		unix.Exit(code)
	}
	if os.Getenv(variable) == "" {
		return
	}
	// Init functions have the main thread to themselves, which would cost each wake-up a switch.
	go func() {
		if err := serve(); err != nil {
			fmt.Fprintln(os.Stderr, "skilld-init:", err)
			unix.Exit(125)
		}
		unix.Exit(0)
	}()
	<-make(chan struct{})
}

func serve() error {
	err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
		unix.SetNonblock(0, true), unix.SetNonblock(1, true))
	if err != nil {
		return err
	}
	// A signal that is caught, unlike one that is ignored, is back to normal in a child.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE, unix.SIGTSTP)
	reserveThreads()
	mux, err := yamux.Server(stdio{in: os.NewFile(0, "stdin"), out: os.NewFile(1, "stdout")}, muxConfig(), nil)
	if err != nil {
		return err
	}
	children := newChildren()
	for {
		stream, err := mux.AcceptStream()
		if err != nil {
			return nil //nolint:nilerr // the daemon has ended the session
		}
		go handle(Conn{stream, bufio.NewReader(stream)}, children)
	}
}

// reserveThreads makes spare ones now. Go crashes if it needs one at the limit of processes.
func reserveThreads() {
	var sleeping sync.WaitGroup
	for range 3 {
		sleeping.Go(func() { _ = unix.Nanosleep(&unix.Timespec{Nsec: int64(2 * time.Millisecond)}, nil) })
	}
	sleeping.Wait()
}

// stdio has as much of a connection as the multiplexer uses.
type stdio struct {
	net.Conn
	in, out *os.File
}

func (s stdio) Read(p []byte) (int, error)     { return s.in.Read(p) }
func (s stdio) Write(p []byte) (int, error)    { return s.out.Write(p) }
func (stdio) SetWriteDeadline(time.Time) error { return nil }
func (s stdio) Close() error                   { return s.out.Close() }

func handle(conn Conn, children *children) {
	defer conn.Stream.Close()
	var r request
	if readControl(conn.buffered, &r) != nil {
		return
	}
	switch {
	case r.Start != nil:
		run(conn, r.Start, children)
	case r.Dial != 0:
		dial(conn, r.Dial)
	case r.Kill == 0:
		_ = writeControl(conn, reply{})
		debug.FreeOSMemory()
	case children.kill(r.Kill):
		_ = writeControl(conn, reply{PID: r.Kill})
	default:
		_ = writeControl(conn, reply{})
	}
}

// dial tries both loopback addresses, since a server that listens on "localhost" has either.
func dial(conn Conn, port int) {
	server, err := net.Dial("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		if server, _ = net.Dial("tcp6", "[::1]:"+strconv.Itoa(port)); server == nil {
			_ = writeControl(conn, reply{Errno: errnoOf(err)})
			return
		}
	}
	defer server.Close()
	if writeControl(conn, reply{}) != nil {
		return
	}
	var copying sync.WaitGroup
	copying.Go(func() {
		if _, err := io.Copy(struct{ io.Writer }{server}, conn); err != nil {
			server.Close()
		} else {
			_ = server.(*net.TCPConn).CloseWrite()
		}
	})
	if _, err := io.Copy(conn.Stream, struct{ io.Reader }{server}); err != nil {
		conn.Close()
	} else {
		_ = conn.CloseWrite()
	}
	copying.Wait()
}

func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EIO
}
