package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

const lookupTimeout = 10 * time.Second

// NotGranted is the rule of a denial that a grant of its target would lift.
const NotGranted = "not in network.allow"

// AskRule is the rule by which [Options.Ask] is asked.
const AskRule = "network.ask"

// denied is the error for what the grants or the guard refuse.
type denied struct{ rule string }

func (d denied) Error() string { return d.rule }

// route is a checked way to a target: an upstream proxy, or else addresses.
type route struct {
	target
	addresses []netip.Addr
	upstream  *url.URL
}

// check decides on a target. A name is looked up only once it is granted, as a
// lookup is itself a message to the outside. The client's context ends only a wait for
// an approver, since it also ends when a client has merely done sending.
func (p *Proxy) check(client context.Context, t target, scheme string) (*route, error) {
	if !slices.ContainsFunc(p.Allow, func(g Grant) bool { return g.matches(t) }) {
		if err := p.ask(client, t); err != nil {
			return nil, err
		}
	}
	r := &route{target: t}
	var err error
	if r.upstream, err = p.upstreamFor(t, scheme); err != nil {
		return nil, err
	}
	if addr, notAddress := netip.ParseAddr(t.host); notAddress == nil {
		r.addresses = []netip.Addr{addr}
	} else if r.addresses, err = p.resolve(p.ctx, t.host); err != nil {
		// Many networks leave outside names to their proxy. That is good enough for
		// a name that the operator chose, but not for any that a script likes.
		chosen := slices.ContainsFunc(p.Allow, func(g Grant) bool { return g.host != anyHost && g.matches(t) })
		if r.upstream == nil || !chosen {
			return nil, err
		}
	}
	for _, addr := range r.addresses {
		if err := p.checkAddress(addr, t.port); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (p *Proxy) checkAddress(addr netip.Addr, port int) error {
	if kind := notPublic(addr); kind != "" && !slices.Contains(p.Allow, Grant{addr.String(), port}) {
		return denied{fmt.Sprintf("leads to a %s address, which needs a grant of its own as IP:port", kind)}
	}
	return nil
}

func (p *Proxy) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := p.Resolve(ctx, name)
	if err != nil || len(found) == 0 {
		// The resolver's own error names the host's DNS server.
		return nil, failure("the name cannot be resolved")
	}
	var addresses []netip.Addr
	for _, addr := range found {
		addresses = append(addresses, addr.Unmap().WithZone(""))
	}
	return addresses, nil
}

// notPublic names the kind of an address that is not on the internet.
func notPublic(addr netip.Addr) string {
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
	}
	switch {
	case within("64:ff9b::/96"): // NAT64 stands for the IPv4 address at its end
		return notPublic(netip.AddrFrom4([4]byte(addr.AsSlice()[12:])))
	case addr.IsLoopback():
		return "loopback"
	case addr.IsLinkLocalUnicast():
		return "link-local"
	// Carrier-grade NAT, and the address at which Azure serves its guests.
	case addr.IsPrivate(), within("100.64.0.0/10", "168.63.129.16/32"):
		return "private"
	case addr.IsMulticast():
		return "multicast"
	case within("0.0.0.0/8", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4"),
		// Teredo and 6to4 are among these, and can wrap any IPv4 address.
		addr.Is6() && !within("2000::/3"), within("2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"):
		return "reserved"
	}
	return ""
}
