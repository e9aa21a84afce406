package testfault

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// parentVariable names the mount namespace of the test that started this one.
const parentVariable = "SKILLD_TEST_PARENT_MOUNTS"

// SmallDisk runs a top-level test again in a mount namespace of its own, where it
// returns a tmpfs of this size. In the first process it returns "" once the
// second has ended, and the test must return.
func SmallDisk(t *testing.T, size string) string {
	t.Helper()
	own, err := os.Readlink("/proc/self/ns/mnt")
	if err != nil {
		t.Fatal(err)
	}
	if parent := os.Getenv(parentVariable); parent == "" || parent == own {
		rerun(t, own)
		return ""
	}
	dir := t.TempDir()
	if err := unix.Mount("small", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func rerun(t *testing.T, namespace string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a small disk")
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), parentVariable+"="+namespace)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS} // also makes all mounts private
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}
