package inject

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"skilld/daemon/internal/proxy"
)

const (
	value       = "sk-Real/Key+0123456789abcdef=="
	placeholder = "skilldPLACEHOLDER0123456789ABC"
	api         = "https://api.example.com"
)

// fixture is a proxy with one secret for api.example.com. Every name has a made-up public
// address, and its dialer leads to the test's own servers: one with TLS and one without.
type fixture struct {
	testing.TB
	proxy    *proxy.Proxy
	injector *Injector
	address  string
	// trusted has the sandbox's authority, and the servers' for hosts that are not intercepted.
	trusted         *x509.CertPool
	secure, plain   *httptest.Server
	requests, dials atomic.Int64
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func grants(texts ...string) (all []proxy.Grant) {
	for _, text := range texts {
		all = append(all, must(proxy.ParseGrant(text)))
	}
	return all
}

type setup struct {
	proxy.Options
	secrets []Secret
	noHTTP2 bool
}

func newFixture(t testing.TB, handler http.HandlerFunc, changes ...func(*setup)) *fixture {
	f := &fixture{TB: t, trusted: x509.NewCertPool()}
	s := setup{secrets: []Secret{{Name: "KEY", Value: value, Placeholder: placeholder, Hosts: grants("api.example.com", "127.0.0.1:80")}}}
	s.Options = proxy.Options{Allow: grants("*.example.com", "127.0.0.1:80"), Connections: 16, Roots: x509.NewCertPool()}
	s.Resolve = func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("93.184.216.34")}, nil
	}
	s.Dial = func(_ context.Context, address string) (net.Conn, error) {
		if f.dials.Add(1); strings.HasSuffix(address, ":443") {
			return net.Dial("tcp", f.secure.Listener.Addr().String())
		}
		return net.Dial("tcp", f.plain.Listener.Addr().String())
	}
	roots := s.Roots
	for _, change := range changes {
		change(&s)
	}
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requests.Add(1)
		handler(w, r)
	})
	f.plain, f.secure = httptest.NewServer(counted), httptest.NewUnstartedServer(counted)
	f.secure.EnableHTTP2, f.secure.Config.ErrorLog = !s.noHTTP2, silent()
	if !s.noHTTP2 {
		f.secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	}
	f.secure.StartTLS()
	t.Cleanup(f.plain.Close)
	t.Cleanup(f.secure.Close)

	authority := must(NewAuthority())
	roots.AddCert(f.secure.Certificate())
	f.trusted.AddCert(f.secure.Certificate())
	f.trusted.AppendCertsFromPEM(authority.PEM)
	f.injector = New(authority, s.secrets)
	s.Interceptor = f.injector
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.proxy, f.address = proxy.New(s.Options), listener.Addr().String()
	go f.proxy.Serve(listener)
	t.Cleanup(func() { f.proxy.Close() })
	return f
}

// client is a script's, which speaks HTTP/1.1 or, where it can, HTTP/2.
func (f *fixture) client(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: f.address}), ForceAttemptHTTP2: http2,
		TLSClientConfig: &tls.Config{RootCAs: f.trusted}, DisableCompression: true,
	}}
}

func inBothVersions(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

// request has the placeholder as its bearer token, and then these names and values of headers.
func request(address string, headers ...string) *http.Request {
	r := must(http.NewRequest(http.MethodGet, address, nil))
	r.Header.Set("Authorization", "Bearer "+placeholder)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

// reply is a response that has been read.
type reply struct {
	*http.Response
	text string
}

func (f *fixture) do(client *http.Client, r *http.Request) reply {
	f.Helper()
	response, err := client.Do(r)
	if err != nil {
		f.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		f.Fatal(err)
	}
	return reply{response, string(text)}
}

// open returns the body of a response, which is closed with the test.
func (f *fixture) open(client *http.Client, r *http.Request) io.ReadCloser {
	response, err := client.Do(r)
	if err != nil {
		panic(err)
	}
	f.Cleanup(func() { response.Body.Close() })
	return response.Body
}

// tunnel returns a connection to the target, as CONNECT gives it.
func (f *fixture) tunnel(target string) net.Conn {
	conn := must(net.Dial("tcp", f.address))
	f.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	must(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))
	return conn
}

func (f *fixture) want(got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Errorf("got %.300q, want %.300q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (f *fixture) wantNote(notes []proxy.Note, cause string) {
	f.Helper()
	if !slices.ContainsFunc(notes, func(n proxy.Note) bool { return strings.Contains(n.Cause, cause) }) {
		f.Errorf("no %q in %v", cause, notes)
	}
}

// tellToken says whether the value arrived, in words that are no echo.
func tellToken(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, " ", r.Header.Get("Authorization") == "Bearer "+value)
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }
