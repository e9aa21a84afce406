package sandboxtest

import (
	"fmt"
	"io"
	"net"
	"time"

	"skilld/sandbox"
)

var proxyTests = []test{
	{"no proxy unless asked for", func(f *fixture) {
		f.want(f.bash(fmt.Sprintf("(: >/dev/tcp/127.0.0.1/%d) 2>/dev/null || echo closed", sandbox.ProxyPort)), sandbox.OK, "closed\n")
	}},
	{"the proxy gets each connection, and ends with the run", func(f *fixture) {
		ended := make(chan struct{})
		f.process.Proxy = func(listener net.Listener) {
			defer close(ended)
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					// The answer comes only after the script's half of the connection has ended.
					n, _ := io.Copy(io.Discard, conn)
					_, _ = conn.Write(make([]byte, n))
				}()
			}
		}
		// More are open at once than a backend need carry, and some hang up unread.
		f.want(f.python(fmt.Sprintf(`
import socket
def send(size):
    s = socket.create_connection(("127.0.0.1", %d))
    s.sendall(bytes(size))
    s.shutdown(socket.SHUT_WR)
    return s
def receive(s):
    with s, s.makefile("rb") as answer:
        return len(answer.read())
for _ in range(3):
    send(2 << 20).close()
print(receive(send(3 << 20)) >> 20, sum(map(receive, [send(1) for _ in range(%d)])))
`, sandbox.ProxyPort, 2*sandbox.ProxyConnections+1)), sandbox.OK, fmt.Sprintln(3, 2*sandbox.ProxyConnections+1))
		select {
		case <-ended:
		case <-time.After(slow(10 * time.Second)):
			f.Error("the listener outlived the run")
		}
	}},
}
