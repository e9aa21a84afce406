package inject

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"

	"skilld/internal/relay"
)

func TestValueTakesThePlaceholdersPlace(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		got := make(chan string, 1)
		f := newFixture(t, func(_ http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			got <- fmt.Sprintln(r.ProtoMajor == 2, r.Host, user, password, r.Header["X-Api-Key"], r.URL.Path, r.URL.Query().Get("key"), string(must(io.ReadAll(r.Body))))
		})
		r := must(http.NewRequest(http.MethodPost, api+"/"+placeholder+"?a=1;2&key="+placeholder, strings.NewReader(placeholder)))
		r.Header["X-Api-Key"] = []string{"a " + placeholder, placeholder + placeholder}
		r.SetBasicAuth("me", placeholder)
		f.want(f.do(f.client(http2), r).ProtoMajor == 2, http2)
		f.want(<-got, fmt.Sprintln(http2, "api.example.com me", value, []string{"a " + value, value + value}, "/"+placeholder, value, placeholder))

		f.do(f.client(http2), must(http.NewRequest(http.MethodGet, api, nil)))
		if c := f.proxy.Close().Connections; len(c) != 1 || c[0].Count != 2 || c[0].Injected != 1 || c[0].Sent == 0 {
			t.Errorf("got %+v", c)
		}
	})
}

func TestOnlyItsHostsGetTheValue(t *testing.T) {
	got := make(chan string, 1)
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, "https://"+to+"/?key="+url.QueryEscape(r.Header.Get("X-Key")), http.StatusFound)
		} else {
			got <- r.URL.Query().Get("key") + " " + r.Header.Get("X-Key")
		}
	}, func(s *setup) {
		s.secrets = append(s.secrets, Secret{Name: "OTHER", Value: "other-value", Placeholder: NewPlaceholder(""), Hosts: grants("second.example.com")})
	})
	for host, want := range map[string]string{"api.example.com": value, "granted.example.com": placeholder, "second.example.com": placeholder} {
		response := f.do(f.client(true), request(api+"?to="+host, "X-Key", placeholder))
		f.want(<-got, want+" "+want)
		f.want(response.TLS.PeerCertificates[0].Equal(f.secure.Certificate()), host == "granted.example.com")
	}
}

func TestNamesMustAgree(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		f := newFixture(t, tellToken)
		for host, want := range map[string]int{"API.example.com.": 200, "api.example.com:443": 200, "granted.example.com": 403, "api.example.com:8443": 403} {
			r := request(api)
			r.Host = host
			f.want(f.do(f.client(http2), r).StatusCode, want)
		}
		f.want(f.requests.Load(), 2)
		f.wantNote(f.proxy.TakeNotes().Denials, "the Host header is not")
	})
	f := newFixture(t, tellToken)
	if tls.Client(f.tunnel("api.example.com:443"), &tls.Config{ServerName: "granted.example.com", RootCAs: f.trusted}).Handshake() == nil {
		t.Error("another TLS name was served")
	}
	f.want(f.dials.Load(), 0)

	conn := tls.Client(f.tunnel("api.example.com:443"), &tls.Config{ServerName: "api.example.com", RootCAs: f.trusted})
	fmt.Fprintf(conn, "GET https://granted.example.com/ HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n\r\n")
	f.want(string(must(io.ReadAll(conn))[:12]), "HTTP/1.1 403")
	f.wantNote(f.proxy.Close().Denials, "the TLS name is not")
}

func TestServerIsVerified(t *testing.T) {
	for name, change := range map[string]func(*setup){
		"api.example.com":  func(s *setup) { s.Roots = x509.NewCertPool() },
		"a.b.example.com.": func(s *setup) { s.secrets[0].Hosts = grants("*.example.com") },
	} {
		f := newFixture(t, tellToken, change)
		response := f.do(f.client(true), request("https://"+name))
		f.want(fmt.Sprint(response.StatusCode, f.requests.Load()), "502 0")
		f.wantNote(f.proxy.Close().Failures, "certificate is not trusted")
	}
}

func TestAnotherSandboxsAuthorityIsNotTrusted(t *testing.T) {
	f, other := newFixture(t, tellToken), newFixture(t, tellToken)
	conn := f.tunnel("api.example.com:443")
	if tls.Client(conn, &tls.Config{ServerName: "api.example.com", RootCAs: other.trusted}).Handshake() == nil {
		t.Fatal("the certificate was accepted")
	}
	_, _ = io.ReadAll(conn)
	f.wantNote(f.proxy.Close().Failures, "did not accept skilld's certificate")
}

func TestPlainHTTP(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		f := newFixture(t, tellToken, func(s *setup) { s.secrets[0].PlainHTTP = allowed })
		tunnelled := &http.Client{Transport: &http.Transport{Dial: func(_, target string) (net.Conn, error) { return f.tunnel(target), nil }}}
		for _, client := range []*http.Client{f.client(false), tunnelled} {
			f.want(f.do(client, request("http://127.0.0.1")).text, "127.0.0.1 true")
			f.want(f.do(client, request("http://api.example.com", "Authorization", "none")).text, "api.example.com false")
			// The port of TLS is no promise of it.
			if !allowed {
				f.want(f.do(client, request("http://api.example.com:443")).StatusCode, 403)
			}
			f.want(f.do(client, request("http://api.example.com")).text == "api.example.com true", allowed)
		}
		if !allowed {
			f.want(f.requests.Load(), 4)
			f.wantNote(f.proxy.Close().Denials, "KEY is not sent over plain HTTP")
		}
	}
}

func TestOtherProtocolsAreExplained(t *testing.T) {
	f := newFixture(t, tellToken)
	conn := f.tunnel("api.example.com:443")
	fmt.Fprint(conn, "SSH-2.0-OpenSSH\r\n")
	_, _ = io.ReadAll(conn)
	f.wantNote(f.proxy.Close().Failures, "takes only HTTP")
	f.want(f.dials.Load(), 0)
}

func TestWholeHTTPSURLSentToTheProxy(t *testing.T) {
	f := newFixture(t, tellToken)
	conn := must(net.Dial("tcp", f.address))
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s/ HTTP/1.0\r\nHost: granted.example.com\r\nAuthorization: Bearer %s\r\n\r\n", api, placeholder)
	_, text, _ := strings.Cut(string(must(io.ReadAll(conn))), "\r\n\r\n")
	f.want(text, "api.example.com true")
}

func TestUpstreamProxySeesNoValue(t *testing.T) {
	var f *fixture
	seen := make(chan string, 1)
	f = newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			tellToken(w, r)
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		server := must(net.Dial("tcp", f.secure.Listener.Addr().String()))
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		var sent strings.Builder
		relay.Join(conn, io.TeeReader(buffered, &sent), server, server)
		seen <- fmt.Sprint(r.Host, " ", strings.Contains(sent.String(), value))
	}, func(s *setup) {
		s.Upstream = func(*url.URL) (*url.URL, error) { return url.Parse("http://upstream.example.com:3128") }
	})
	f.want(f.do(f.client(false), request(api)).text, "api.example.com true")
	f.want(f.do(f.client(false), request("http://127.0.0.1")).StatusCode, 403)
	f.proxy.Close()
	f.want(<-seen, "api.example.com:443 false")
}

func TestScriptGetsTheServersVersionOfHTTP(t *testing.T) {
	f := newFixture(t, tellToken, func(s *setup) { s.noHTTP2 = true })
	response := f.do(f.client(true), request(api))
	f.want(response.Proto+" "+response.text, "HTTP/1.1 api.example.com true")
}

func TestServerMayCloseBetweenRequests(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			tellToken(w, r)
		})
		for client, i := f.client(http2), 0; i < 3; i++ {
			f.want(f.do(client, request(api)).text, "api.example.com true")
		}
	})
}

func TestStreamsShareOneConnectionUpToTheLimit(t *testing.T) {
	release := make(chan struct{})
	f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
		flush(w)
		<-release
	})
	defer close(release)
	var streams sync.WaitGroup
	for range 2 {
		client := f.client(true)
		f.open(client, request(api))
		for range maxRequests/2 - 1 {
			streams.Go(func() { f.open(client, request(api)) })
		}
	}
	streams.Wait()
	f.want(fmt.Sprint(f.requests.Load(), f.dials.Load()), fmt.Sprint(maxRequests, 2))
	f.want(f.do(f.client(true), request(api)).StatusCode, 403)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeBodiesTakeNoMemory(t *testing.T) {
	const size = 64 << 20
	inBothVersions(t, func(t *testing.T, http2 bool) {
		heap := func() uint64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return stats.HeapAlloc
		}
		halfway := func(body io.Reader) {
			if must(io.CopyN(io.Discard, body, size/2)); heap() > size/3 {
				t.Errorf("%d bytes are in use", heap())
			}
			must(io.CopyN(io.Discard, body, size/2))
		}
		f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
			halfway(r.Body)
			must(io.CopyN(w, zeros{}, size))
		})
		response := must(f.client(http2).Post(api, "", io.LimitReader(zeros{}, size))) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		halfway(response.Body)
	})
}

// Each side waits for the other, so whatever is held back stops the test.
func TestStreamsGoBothWaysAtOnce(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			flush(w)
			for lines := bufio.NewScanner(r.Body); lines.Scan(); flush(w) {
				fmt.Fprint(w, strings.ReplaceAll(lines.Text(), "|", "\n"))
			}
		})
		from, to := io.Pipe()
		response := must(f.client(http2).Post(api, "", from)) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		defer to.Close()
		for _, event := range []string{"data: " + value[:9] + "||", `{"a":1}`, "a word that ends in " + value[:1]} {
			fmt.Fprintln(to, event)
			got := make([]byte, len(event))
			must(io.ReadFull(response.Body, got))
			f.want(string(got), strings.ReplaceAll(event, "|", "\n"))
		}
	})
}

func TestRotation(t *testing.T) {
	const next = "the-next-value"
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+next, " ", next, " ", value)
	})
	client := f.client(true)
	f.want(f.do(client, request(api)).text, "false "+next+" "+placeholder)
	f.injector.Rotate([]Secret{{Name: "KEY", Value: next, Placeholder: "unused"}})
	f.want(f.do(client, request(api)).text, "true ************** "+placeholder)
}

func TestPlaceholders(t *testing.T) {
	for _, size := range []int{1, 16, 51, 32 << 10} {
		value := strings.Repeat("x", size)
		if p := NewPlaceholder(value); len(p) != max(size, minPlaceholder) || p == NewPlaceholder(value) || p != url.QueryEscape(p) {
			t.Errorf("got %q for %d bytes", p, size)
		}
	}
}
