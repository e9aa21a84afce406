package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// fixture is a proxy whose resolver is a map, and whose dialer leads to one server
// of the test's, whatever the address.
type fixture struct {
	*Proxy
	t       *testing.T
	address string

	mu            sync.Mutex
	asked, dialed []string
}

const public = "93.184.216.34"

func newFixture(t *testing.T, options Options, names map[string]string, allow ...string) *fixture {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			fmt.Fprintf(w, "%s %s %s", r.Host, r.RequestURI, r.Header.Get("Proxy-Authorization"))
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\ntunnel %s %s", r.Host, r.Header.Get("Proxy-Authorization"))
		conn.Close()
	}))
	t.Cleanup(server.Close)
	w := &fixture{t: t}
	for _, text := range allow {
		grant, err := ParseGrant(text)
		w.check(err)
		options.Allow = append(options.Allow, grant)
	}
	options.Connections = cmp.Or(options.Connections, 2)
	options.Resolve = func(_ context.Context, name string) (addresses []netip.Addr, _ error) {
		w.log(&w.asked, name)
		for _, text := range strings.Fields(names[name]) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		return addresses, nil
	}
	if options.Dial == nil {
		options.Dial = func(_ context.Context, address string) (net.Conn, error) {
			w.log(&w.dialed, address)
			return net.Dial("tcp", server.Listener.Addr().String())
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	w.Proxy, w.address = New(options), listener.Addr().String()
	go w.Serve(listener)
	t.Cleanup(func() { w.Close() })
	return w
}

func (w *fixture) log(list *[]string, item string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, item)
}

func (w *fixture) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *fixture) open(request string) net.Conn {
	conn, err := net.Dial("tcp", w.address)
	w.check(err)
	w.t.Cleanup(func() { conn.Close() })
	w.check(conn.SetDeadline(time.Now().Add(20 * time.Second)))
	_, _ = io.WriteString(conn, request)
	return conn
}

// send returns all that comes back for a request's first line and what follows its head.
func (w *fixture) send(line, after string) string {
	conn := w.open(line + " HTTP/1.1\r\nHost: elsewhere.test\r\nConnection: close\r\n\r\n" + after)
	defer conn.Close()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func (w *fixture) want(answer, part string) {
	w.t.Helper()
	if !strings.Contains(answer, part) {
		w.t.Errorf("no %q in %q", part, answer)
	}
}

func TestGrants(t *testing.T) {
	for _, c := range []struct{ grant, allowed, refused string }{
		{"API.Example.test.", "api.example.test:80 Api.Example.Test.:443", "api.example.test:22 x.api.example.test:443 example.test:443"},
		{"*.example.test:8443", "a.example.test:8443 a.b_c.example.test:8443", "example.test:8443 badexample.test:8443 a.example.test:443"},
		{"bücher.test:*", "xn--bcher-kva.test:1 BÜCHER.test:65535", "bucher.test:1"},
		{"*:443", "any.test:443", "any.test:80"},
		{"127.0.0.1:81", "127.0.0.1:81 [::ffff:127.0.0.1]:81", "127.0.0.1:80 127.0.0.2:81 localhost:81"},
	} {
		grant, err := ParseGrant(c.grant)
		if err != nil {
			t.Fatal(err)
		}
		for want, list := range map[bool]string{true: c.allowed, false: c.refused} {
			for _, host := range strings.Fields(list) {
				if to, err := targetOf(&url.URL{Host: host}); err != nil || grant.matches(to) != want {
					t.Errorf("%s for %s: want %t (%v)", c.grant, host, want, err)
				}
			}
		}
	}
	for _, bad := range []string{
		"", "a.test:0", "a.test:65536", "a.test:", "https://a.test", "10.0.0.0/8", "10.0.0.1", "::1", "10.0.0.1:*", "0.0.0.0:80",
		"a*.test", "*.*.test", "a..test", "a b.test", "127.1:80", "0x7f.0.0.1:80", "2130706433:80", "0177.0.0.1:80", "[fe80::1%eth0]:80",
	} {
		if grant, err := ParseGrant(bad); err == nil {
			t.Errorf("%q is taken as %v", bad, grant)
		}
	}
}

func TestNoNameLeadsInside(t *testing.T) {
	for _, inside := range strings.Fields(`127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1
		fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 224.0.0.1 ff02::1 255.255.255.255 198.18.0.1`) {
		w := newFixture(t, Options{}, map[string]string{"a.test": public + " " + inside}, "*")
		w.want(w.send("CONNECT a.test:443", ""), " 403 ")
		w.want(w.send("GET http://a.test/", ""), " 403 ")
		w.want(w.send("CONNECT "+net.JoinHostPort(strings.TrimSuffix(inside, "%eth0"), "443"), ""), " 403 ")
		if report := w.Close(); len(w.dialed) > 0 || len(report.Denials) != 3 {
			t.Errorf("%s: dialed %v, and denied %v", inside, w.dialed, report.Denials)
		}
	}
}

func TestTheCheckedAddressIsDialed(t *testing.T) {
	names := map[string]string{"a.test": public, "nat.test": "64:ff9b::" + public, "corp.test": "10.0.0.5"}
	w := newFixture(t, Options{}, names, "*.test", "10.0.0.5:80")
	w.want(w.send("GET http://A.test./x?a=1;b", ""), "a.test /x?a=1;b")
	w.want(w.send("CONNECT a.test:443", "GET /early HTTP/1.0\r\n\r\n"), "/early")
	w.want(w.send("GET http://nat.test/", ""), " 200 ")
	w.want(w.send("GET http://corp.test/", ""), " 200 ")
	w.want(w.send("CONNECT corp.test:443", ""), "private address")
	w.want(w.send("CONNECT not.granted:443", ""), NotGranted)
	w.want(w.send("CONNECT 127.1:443", ""), " 403 ")
	w.want(w.send("CONNECT absent.test:443", ""), " 502 ")
	w.want(w.send("GET /", ""), " 400 ")
	report := w.Close()
	if want := []string{public + ":80", public + ":443", "[64:ff9b::5db8:d822]:80", "10.0.0.5:80"}; !slices.Equal(w.dialed, want) {
		t.Errorf("dialed %v, want %v", w.dialed, want)
	}
	if slices.Contains(w.asked, "not.granted") {
		t.Error("a name that is not granted was looked up")
	}
	tunnel := report.Connections[1]
	if tunnel.Target != "a.test:443" || tunnel.Address != public || tunnel.Sent != 23 || tunnel.Received == 0 || len(report.Denials) != 3 || len(report.Failures) != 1 {
		t.Errorf("the report is %+v", report)
	}
}

func TestUpstream(t *testing.T) {
	upstream := func(*url.URL) (*url.URL, error) { return url.Parse("http://u:p@proxy.test:8080") }
	w := newFixture(t, Options{Upstream: upstream}, map[string]string{"inside.test": "10.0.0.1"}, "*.test", "*")
	w.want(w.send("CONNECT far.test:443", ""), "tunnel far.test:443 Basic dTpw")
	w.want(w.send("GET http://far.test/x", ""), "http://far.test/x Basic dTpw")
	w.want(w.send("CONNECT inside.test:443", ""), " 403 ")
	w.want(w.send("CONNECT intranet:443", ""), " 502 ")
	if report := w.Close(); !slices.Equal(w.dialed, []string{"proxy.test:8080", "proxy.test:8080"}) || report.Connections[0].Address != ViaUpstream {
		t.Errorf("dialed %v, and reported %+v", w.dialed, report)
	}
}

func TestNothingPassesUnrecorded(t *testing.T) {
	full := func(Connection) error { return errors.New("disk full") }
	w := newFixture(t, Options{OnConnect: full}, map[string]string{"a.test": public}, "a.test")
	w.want(w.send("GET http://a.test/", ""), "cannot be recorded")
}

func TestBounds(t *testing.T) {
	w := newFixture(t, Options{}, map[string]string{"a.test": public}, "a.test")
	w.want(w.send("GET http://a.test/"+strings.Repeat("x", maxHeader+8<<10), ""), " 431 ")
	for i := range maxNotes + 1 {
		w.send(fmt.Sprintf("CONNECT b.test:%d", i+1), "")
	}

	var tunnels []net.Conn
	for range 3 {
		tunnels = append(tunnels, w.open("CONNECT a.test:443 HTTP/1.1\r\n\r\n"))
	}
	firstLine := func(conn net.Conn, wait time.Duration) string {
		w.check(conn.SetDeadline(time.Now().Add(wait)))
		line, _ := bufio.NewReader(conn).ReadString('\n')
		return line
	}
	w.want(firstLine(tunnels[0], time.Minute), " 200 ")
	w.want(firstLine(tunnels[1], time.Minute), " 200 ")
	if line := firstLine(tunnels[2], 100*time.Millisecond); line != "" {
		t.Errorf("a third connection was served: %q", line)
	}
	tunnels[0].Close()
	w.want(firstLine(tunnels[2], time.Minute), " 200 ")

	report := w.Close()
	if _, err := tunnels[1].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a tunnel outlived the proxy: %v", err)
	}
	if len(report.Denials) != maxNotes || !report.MoreDenials {
		t.Errorf("%d denials are kept, and more is %t", len(report.Denials), report.MoreDenials)
	}
}
