package proxy

import (
	"io"
	"net"
	"slices"
	"testing"

	"skilld/sandbox"
)

func TestRoutedConnectionsPassTheSameChecks(t *testing.T) {
	f := newFixture(t, Options{}, map[string]string{"api.test": public, "inner.test": "10.0.0.5", "other.test": public}, "api.test:22", "inner.test:22")
	for host, want := range map[string]string{"api.test": "HTTP/1.0 200", "inner.test": "", "other.test": "", "a b": ""} {
		script, ours := net.Pipe()
		go f.serveRouted(ours, sandbox.Destination{Host: host, Port: 22})
		_, _ = io.WriteString(script, "GET / HTTP/1.0\r\n\r\n")
		if answer, _ := io.ReadAll(io.LimitReader(script, 12)); string(answer) != want {
			t.Errorf("%s answered %q", host, answer)
		}
		script.Close()
	}
	f.Refused(sandbox.Destination{Host: "api.test", Port: 23})
	var denied []string
	for _, note := range f.Close().Denials {
		denied = append(denied, note.Target)
	}
	slices.Sort(denied)
	slices.Sort(f.asked)
	if !slices.Equal(denied, []string{"a b:22", "api.test:23", "inner.test:22", "other.test:22"}) ||
		!slices.Equal(f.asked, []string{"api.test", "inner.test"}) || !slices.Equal(f.dialed, []string{public + ":22"}) {
		t.Errorf("denied %q, looked up %q, dialed %q", denied, f.asked, f.dialed)
	}
}
