package inject

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
)

func TestNoValueFollowsAnUnfinishedEscape(t *testing.T) {
	f := newFixture(t, tellToken)
	client := f.client(false)
	for status, starts := range map[int][]string{
		403: {"%", "%4", "%+", "%25", "%25254", "%%32%35", "%u", "%u00", `\`, `\x4`, `\u{`, `\1`, "%5Cu00", "%26%23x", "%C3", placeholder + "%", "%" + strings.Repeat("25", 20)},
		200: {"", "Bearer%20", "%22k%22%3A%22", "100%25,b=", `\%22`, "%C3%A9", "%2520"},
	} {
		for _, start := range starts {
			text, basic := start+placeholder, request(api)
			basic.SetBasicAuth("me", text)
			got := []int{f.do(client, request(api+"?a="+text)).StatusCode, f.do(client, request(api, "Cookie", text)).StatusCode, f.do(client, basic).StatusCode}
			if got[0] != status || got[1] != status || got[2] != status {
				t.Errorf("%q: got %v, want %d", start, got, status)
			}
		}
	}
	f.want(f.requests.Load(), 3*7)
	f.wantNote(f.proxy.Close().Denials, "KEY is not sent after an unfinished escape")
}

// deaf is a client's connection that reads no answer.
type deaf struct{ net.Conn }

func (deaf) Read([]byte) (int, error) { return 0, io.EOF }

func TestAClientThatGivesUpIsNotSaidToDistrust(t *testing.T) {
	for _, cause := range []string{"had not answered", "connection refused", "did not finish the TLS handshake"} {
		stalled := make(chan struct{})
		f := newFixture(t, tellToken, func(s *setup) {
			dial := s.Dial
			s.Dial = func(ctx context.Context, address string) (net.Conn, error) {
				switch cause {
				case "had not answered":
					close(stalled)
					<-ctx.Done()
					return nil, ctx.Err()
				case "connection refused":
					return nil, syscall.ECONNREFUSED
				}
				return dial(ctx, address)
			}
		})
		conn := f.tunnel("api.example.com:443")
		_ = tls.Client(deaf{conn}, &tls.Config{ServerName: "api.example.com"}).Handshake()
		if _ = conn.(*net.TCPConn).CloseWrite(); cause == "had not answered" {
			<-stalled
		} else {
			_, _ = io.ReadAll(conn)
		}
		f.wantNote(f.proxy.Close().Failures, cause)
	}
}
