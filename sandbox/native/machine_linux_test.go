package native

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skilld/sandbox"
)

func TestVarTmpIsTmp(t *testing.T) {
	s, p := prepare(t, sandbox.Mount{Source: t.TempDir(), Target: "/tmp", Writable: true})
	// An interpreter that is installed there keeps it a folder.
	if strings.Contains(p.Env[0], "/var/tmp/") {
		t.Skip("the host image has something in /var/tmp")
	}
	if got := s.bash(t, p, "echo a >/var/tmp/f; cat /tmp/f"); got != "a\n" {
		t.Errorf("got %q", got)
	}
}

func TestAMountTakesThePlaceOfWhatIsMadeUp(t *testing.T) {
	source := t.TempDir()
	if err := os.WriteFile(filepath.Join(source, "f"), []byte("mine"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{"/var", "/var/tmp", "/var/tmp/a", "/var/run/a", "/sys", "/sys/devices/system/cpu/a", "/sys/fs/cgroup"} {
		for _, writable := range []bool{false, true} {
			s, p := prepare(t, sandbox.Mount{Source: source, Target: target, Writable: writable})
			if got := s.bash(t, p, "cd "+target+"; cat f; ls"); got != "minef\n" {
				t.Errorf("%s: got %q", target, got)
			}
		}
	}
}
