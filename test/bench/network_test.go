package bench

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"

	"skilld/client"
	"skilld/internal/relay"
	"skilld/internal/testdaemon"
)

// networkClient prints the median time in ms from connect to a server's first byte, and
// the MiB/s of one large download.
const networkClient = `
import socket, statistics, sys, time
def connect():
    began = time.perf_counter()
    s = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    s.recv(1)
    return s, time.perf_counter() - began
latency = statistics.median(connect()[1] for _ in range(200))
s, buffer, total = connect()[0], bytearray(1 << 20), 0
began = time.perf_counter()
s.send(b"x")
while size := s.recv_into(buffer):
    total += size
assert total == 512 << 20
print(latency * 1000, 512 / (time.perf_counter() - began))
`

func serveEach(b *testing.B, serve func(net.Conn)) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// BenchmarkNetwork takes one client in turn to a server directly, through a relay that
// only splices, and from a sandbox in which it knows of no proxy.
func BenchmarkNetwork(b *testing.B) {
	chunk := make([]byte, 1<<20)
	server := serveEach(b, func(conn net.Conn) {
		_, _ = conn.Write(chunk[:1])
		_, err := io.ReadFull(conn, make([]byte, 1))
		for i := 0; i < 512 && err == nil; i++ {
			_, err = conn.Write(chunk)
		}
	})
	plainRelay := serveEach(b, func(conn net.Conn) {
		if to, err := net.Dial("tcp", "127.0.0.1:"+server); err == nil {
			defer to.Close()
			relay.Join(conn, conn, to, to)
		}
	})
	d := testdaemon.New(b, files)
	d.Write("skills/public/hello/scripts/client.py", "#!/usr/bin/python3"+networkClient)
	d.Write("skilld.yaml", fmt.Sprintf("network: {allow: ['127.0.0.1:%s']}\n", server))
	d.Start()
	ways := []way{
		command("direct", "/usr/bin/python3", "-c", networkClient, server),
		command("plain relay", "/usr/bin/python3", "-c", networkClient, plainRelay),
		viaDaemon("sandbox", d, func() client.Request {
			return client.Request{Skill: "hello", Script: "client.py", Args: []string{server}}
		}),
	}
	latencies, speeds := make([][]float64, len(ways)), make([][]float64, len(ways))
	for b.Loop() {
		for i, w := range ways {
			var latency, speed float64
			out, err := w.run()
			if _, unread := fmt.Sscan(string(out), &latency, &speed); err != nil || unread != nil {
				b.Fatalf("%s gave %q: %v", w.name, out, err)
			}
			if latencies[i], speeds[i] = append(latencies[i], latency), append(speeds[i], speed); w.settle != nil {
				w.settle()
			}
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	fmt.Printf("\n%s\n", b.Name())
	for i, w := range ways {
		fmt.Printf("%-12s connection %5.2f ms, %+5.2f ms to direct   bulk %5.0f MiB/s, %4.2f x plain relay\n", w.name,
			median(latencies[i]), median(latencies[i])-median(latencies[0]), median(speeds[i]), median(speeds[i])/median(speeds[1]))
	}
}

// BenchmarkGrant times a run that has a network and does not use it.
func BenchmarkGrant(b *testing.B) {
	granted := testdaemon.New(b, files)
	granted.Write("skilld.yaml", "network: {allow: [api.test]}\n")
	granted.Start()
	compare(b, []way{execute("no grant", testdaemon.Start(b, files), bash, named), execute("a grant", granted, bash, named)}, "no grant")
}
