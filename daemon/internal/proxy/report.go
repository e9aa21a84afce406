package proxy

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	maxNotes = 100
	// maxTarget is the longest host name with a port.
	maxTarget = 260
	// maxDestinations bounds the record of a run. More are refused, since none may
	// go unrecorded.
	maxDestinations = 1024
)

// ViaUpstream is the address of a connection that an upstream proxy made.
const ViaUpstream = "upstream"

// Report tells what a run did. Each list is in order of first occurrence.
type Report struct {
	Connections []Connection
	// Denials were refused. Failures were allowed, and did not work.
	Denials, Failures []Note
	MoreDenials       bool
}

// Connection sums up the connections to one host:port at one address.
type Connection struct {
	Target, Address       string
	Count, Sent, Received int64
	// Injected counts the requests that were given a secret. A target's first address has them all.
	Injected int64
}

// Note is a host:port, and why no connection was made to it.
type Note struct{ Target, Cause string }

type usage struct {
	Connection
	sent, received atomic.Int64
	record         func() error // calls OnConnect once
}

func (p *Proxy) note(list *[]Note, where, cause string) {
	// Cutting it could leave a part of a secret, which redaction would miss.
	if len(where) > maxTarget {
		where = "(too long)"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch note := (Note{where, cause}); {
	case slices.Contains(*list, note):
	case len(*list) < maxNotes:
		*list = append(*list, note)
	case list == &p.report.Denials:
		p.report.MoreDenials = true
	}
}

// count takes over a new connection, which it closes if it cannot be recorded.
func (p *Proxy) count(c net.Conn, t target, address string) (net.Conn, error) {
	u, err := p.use(Connection{Target: t.String(), Address: address})
	if err != nil {
		c.Close()
		return nil, err
	}
	return counted{withContext(p.ctx, c, func() {}), u}, nil
}

// use counts a connection once its destination is recorded. That can wait for the
// disk, so it holds no lock, and delays only connections to the same destination.
func (p *Proxy) use(to Connection) (*usage, error) {
	if !p.enter() {
		return nil, p.ctx.Err()
	}
	defer p.handlers.Done()
	u, err := p.usageOf(to)
	if err != nil {
		return nil, err
	}
	err = u.record()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.used = slices.DeleteFunc(p.used, func(other *usage) bool { return other == u })
		return nil, failure("the connection cannot be recorded in the audit log")
	}
	u.Count++
	return u, nil
}

func (p *Proxy) usageOf(to Connection) (*usage, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.used {
		if u.Target == to.Target && u.Address == to.Address {
			return u, nil
		}
	}
	if len(p.used) == maxDestinations {
		return nil, denied{fmt.Sprintf("a run is limited to %d destinations", maxDestinations)}
	}
	u := &usage{Connection: to, record: sync.OnceValue(func() error { return p.OnConnect(to) })}
	p.used = append(p.used, u)
	return u, nil
}

// TakeNotes returns the denials and failures so far, which no later report repeats.
func (p *Proxy) TakeNotes() (report Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	report, p.report = p.report, Report{}
	return report
}

func (p *Proxy) summary() Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	report := p.report
	for _, u := range p.used {
		c := u.Connection
		c.Sent, c.Received = u.sent.Load(), u.received.Load()
		report.Connections = append(report.Connections, c)
	}
	return report
}
