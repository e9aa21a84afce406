package config

import (
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Listen is the TCP listener. A reload compares two of them, so it holds no
// position.
type Listen struct {
	Address         string // host:port; empty when there is no listener
	TLSCert, TLSKey string
	Hosts           []string // in lower case
	Origins         []string // as browsers send them
}

// Files returns the host paths that scripts must not read.
func (l Listen) Files() []string {
	if l.TLSKey == "" {
		return nil
	}
	return []string{l.TLSCert, l.TLSKey}
}

func (d *decoder) listen(v value, l *Listen) {
	ok := d.fields(v, fields{
		"address":  func(v value) { l.Address = d.address(v) },
		"tls_cert": func(v value) { l.TLSCert = d.hostPath(v) },
		"tls_key":  func(v value) { l.TLSKey = d.hostPath(v) },
		"hosts":    orNull(func(v value) { l.Hosts = listOf(d, v, "[skilld.example.com]", d.hostName) }),
		"origins":  orNull(func(v value) { l.Origins = listOf(d, v, `["https://app.example.com"]`, d.origin) }),
	}, "address")
	host, _, _ := net.SplitHostPort(l.Address)
	switch {
	case !ok:
	case (l.TLSCert == "") != (l.TLSKey == ""):
		d.fail(v, "give both tls_cert and tls_key")
	case l.TLSCert == "" && !net.ParseIP(host).IsLoopback():
		d.fail(v, "%s is not loopback, so tokens would cross the network in the clear; give tls_cert and tls_key, or listen on 127.0.0.1", l.Address)
	}
}

// address takes no name but localhost: what a name leads to can change.
func (d *decoder) address(v value) string {
	const want = "an IP address and a port, such as 127.0.0.1:8080, 0.0.0.0:8443 or \"[::1]:8080\""
	s := strings.TrimSpace(d.scalar(v, want))
	if s == "" {
		return ""
	}
	host, port, err := net.SplitHostPort(s)
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host != "" && net.ParseIP(host) == nil {
		d.fail(v, "%.80q is not %s", s, want)
		return ""
	}
	return net.JoinHostPort(host, port)
}

func (d *decoder) hostName(v value) string {
	s := strings.TrimSuffix(strings.ToLower(d.word(v, "a host name")), ".")
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" {
		d.fail(v, "%.80q is not a host name; write it like skilld.example.com, with no port or pattern", s)
	}
	return s
}

func (d *decoder) origin(v value) string {
	s := strings.TrimSuffix(strings.ToLower(d.word(v, "an origin")), "/")
	if s == "" {
		return ""
	}
	u, err := url.Parse(s)
	if err != nil || u.Host == "" || s != u.Scheme+"://"+u.Host || strings.Contains(s, "*") {
		d.fail(v, "%.80q is not an origin; write it like https://app.example.com, with no path or pattern", s)
		return ""
	}
	// A browser leaves out its scheme's usual port.
	return strings.TrimSuffix(s, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}
