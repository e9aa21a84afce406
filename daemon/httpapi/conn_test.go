package httpapi

import (
	"net"
	"testing"
)

func TestThePeerWithMostIdleConnectionsLosesOne(t *testing.T) {
	l := &connListener{budget: 4 * connCost}
	open := func(peer string) (*conn, net.Conn) {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { theirs.Close() })
		c := &conn{Conn: ours, listener: l, peer: peer, cost: connCost}
		c.update(func() { c.idle = true })
		return c, theirs
	}
	quiet, _ := open("a")
	busy, _ := open("b")
	done := busy.use()
	first, _ := open("b")
	for range 10 {
		open("b")
	}
	if quiet.closed || busy.closed || !first.closed || len(l.idle) != 4 {
		t.Errorf("closed: quiet %v, busy %v, first %v; %d are idle", quiet.closed, busy.closed, first.closed, len(l.idle))
	}
	done()

	wordy, client := open("c")
	headers := make([]byte, 4*connCost/byteCost)
	go func() { _, _ = client.Write(headers) }()
	if _, _ = wordy.Read(headers); !wordy.closed || quiet.closed {
		t.Errorf("closed after long headers: their sender %v, another %v", wordy.closed, quiet.closed)
	}
}
