package proxy

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"skilld/internal/budget"
)

func TestARunPastItsShareWaits(t *testing.T) {
	usual := budget.Descriptors
	// Room for two connections of a lone run: one as its floor, and one above.
	pool := budget.NewPool(budget.Size{Floor: connDescriptors, Most: 100, Reserved: 100, Shared: 4 * connDescriptors})
	budget.Descriptors = pool
	t.Cleanup(func() { budget.Descriptors = usual })
	greedy := newFixture(t, Options{Connections: 128}, map[string]string{"a.test": public}, "a.test")
	var tunnels []net.Conn
	for range 3 {
		tunnels = append(tunnels, greedy.open("CONNECT a.test:443 HTTP/1.1\r\n\r\n"))
	}
	for _, conn := range tunnels[:2] {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		greedy.want(line, " 200 ")
	}
	other := newFixture(t, Options{}, map[string]string{"a.test": public}, "a.test")
	other.want(other.send("GET http://a.test/", ""), " 200 ")
	other.Close()

	greedy.check(tunnels[2].SetDeadline(time.Now().Add(100 * time.Millisecond)))
	if _, err := tunnels[2].Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a connection past the share did not wait: %v", err)
	}
	greedy.check(tunnels[2].SetDeadline(time.Now().Add(time.Minute)))
	tunnels[0].Close()
	line, _ := bufio.NewReader(tunnels[2]).ReadString('\n')
	greedy.want(line, " 200 ")

	greedy.Close()
	for deadline := time.Now().Add(time.Minute); pool.Held() != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d descriptors were not given back", pool.Held())
		}
	}
}

func TestADialEndsWithItsRequest(t *testing.T) {
	started, ended := make(chan struct{}), make(chan error)
	w := newFixture(t, Options{Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		close(started)
		<-ctx.Done()
		ended <- ctx.Err()
		return nil, ctx.Err()
	}}, map[string]string{"a.test": public}, "a.test")
	conn := w.open("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n")
	<-started
	conn.Close()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the dial went on until: %v", err)
	}
}

func TestASlowRecordDelaysOnlyItsDestination(t *testing.T) {
	started, resume := make(chan struct{}), make(chan struct{})
	w := newFixture(t, Options{OnConnect: func(c Connection) error {
		if c.Target == "slow.test:443" {
			close(started)
			<-resume
		}
		return nil
	}}, map[string]string{"a.test": public, "slow.test": public}, "*.test")
	defer close(resume)
	w.open("CONNECT slow.test:443 HTTP/1.1\r\n\r\n")
	<-started
	w.want(w.send("GET http://a.test/", ""), " 200 ")
	w.want(w.send("CONNECT not.granted:443", ""), " 403 ")
}
