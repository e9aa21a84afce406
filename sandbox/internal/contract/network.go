package contract

import (
	"net"
	"strconv"
)

// Route covers TCP connections that go to [Process.Proxy] although the process did
// not address them to it. It allows nothing: the proxy decides.
type Route struct {
	// Host is a name in lower case, "*.domain", "*" or an address. Only its own
	// route covers a loopback address, and only while the process does not listen there.
	Host string
	Port int // or AnyPort
}

// AnyPort is the Port of a [Route] that covers all.
const AnyPort = 0

// Destination is where a process tried to connect. Host is an address, or whatever
// text it looked up.
type Destination struct {
	Host string
	Port int
}

// Network makes it a [net.Addr].
func (Destination) Network() string { return "tcp" }

func (d Destination) String() string { return net.JoinHostPort(d.Host, strconv.Itoa(d.Port)) }

// Router is a [Sandbox] that heeds [Spec.Routes].
type Router interface {
	// RouteError says why the routes are not in force, or is nil. The proxy's own
	// port works either way.
	RouteError() error
}
