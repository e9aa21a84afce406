package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestInstalledInVM changes the whole machine, so it runs only in the test VM.
func TestInstalledInVM(t *testing.T) {
	host, _ := os.Hostname()
	cwd, _ := os.Getwd()
	if host != "skilld-vm" || cwd != "/srv/tests/skilld/packaging" {
		t.Skip("it installs the .deb for real; use packaging/try-in-vm")
	}
	debs, _ := filepath.Glob(filepath.Join(cwd, "testdata/dist/*.deb"))
	if len(debs) != 1 {
		t.Fatalf("want one package, found %q; use packaging/try-in-vm", debs)
	}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := exec.Command("journalctl", "--no-pager", "--unit=skilld.*").CombinedOutput()
			t.Logf("the journal:\n%s", journal)
		}
	})
	testscript.Run(t, testscript.Params{
		Deadline: time.Now().Add(10 * time.Minute),
		Files:    []string{"testdata/installed.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("DEB", debs[0])
			return nil
		},
	})
}
