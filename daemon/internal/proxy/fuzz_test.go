package proxy

import (
	"net/netip"
	"strings"
	"testing"
)

// FuzzCanonicalHost checks that a host has one spelling, which is plain text.
func FuzzCanonicalHost(f *testing.F) {
	for _, host := range []string{"API.Example.com.", "bücher.example", "xn--bcher-kva.example", "::ffff:192.0.2.1", "0x7f.1", "e\xff", "ａ。example"} {
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		name, err := canonicalHost(host)
		if err != nil {
			return
		}
		if again, err := canonicalHost(name); err != nil || again != name {
			t.Errorf("%q becomes %q, %v", name, again, err)
		}
		if _, err := netip.ParseAddr(name); err != nil && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Errorf("%q is neither an address nor a name", name)
		}
	})
}

// FuzzParseGrant checks that a grant prints as itself, and keeps to its host.
func FuzzParseGrant(f *testing.F) {
	for _, text := range []string{"example.com", "*.Example.com:*", "*:8080", "[2001:db8::1]:443", "192.0.2.1:80", "a*.example"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g, err := ParseGrant(text)
		if err != nil {
			return
		}
		if again, err := ParseGrant(g.String()); err != nil || again != g {
			t.Errorf("%s reads back as %s, %v", g, again, err)
		}
		domain, port := strings.TrimPrefix(g.host, "*."), g.port
		if port <= 0 {
			port = 443
		}
		if !g.matches(target{strings.Replace(g.host, "*", "x", 1), port}) {
			t.Errorf("%s does not match its own host", g)
		}
		if g.host != anyHost && g.matches(target{"x" + domain, port}) {
			t.Errorf("%s matches x%s", g, domain)
		}
	})
}
