package httpapi_test

import (
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestDoctorTouchesOnlyTheBackendNamed(t *testing.T) {
	r := newRig(t, "version: 1\n")
	var dialed atomic.Bool
	for _, name := range []string{"no-docker", "no-containerd"} {
		listener, err := net.Listen("unix", filepath.Join(r.Dir, name))
		r.check(err)
		t.Cleanup(func() { listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				dialed.Store(true)
				conn.Close()
			}
		}()
	}
	for _, c := range []struct {
		backend string
		dials   bool
	}{{"native", false}, {"docker", true}} {
		out, _ := r.Command("doctor", "--backend", c.backend).Output()
		if dialed.Load() != c.dials || strings.Contains(string(out), "containerd") {
			t.Errorf("with %s, dialed an engine: %v\n%s", c.backend, dialed.Load(), out)
		}
	}
}
