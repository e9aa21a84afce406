package native

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"skilld/internal/refusal"
	"skilld/sandbox"
)

func (s *nativeSandbox) bash(t *testing.T, p sandbox.Process, script string) string {
	t.Helper()
	var out bytes.Buffer
	p.Commands, p.Stdout, p.Stderr = [][]string{{"bash", "-c", script}}, &out, &out
	if _, err := s.Run(t.Context(), p); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestSandboxesOfOneTemplateShareNothingWritable(t *testing.T) {
	backend := New()
	first, p := prepareOn(t, backend)
	second, _ := prepareOn(t, backend)
	if first.zygote == second.zygote && len(first.zygote.templates) > 1 {
		t.Errorf("one spec has %d templates", len(first.zygote.templates))
	}
	const script = `ls -A /dev/shm; touch /dev/shm/left /left /.skilld/empty/left 2>/dev/null; echo /proc/[0-9]* /left /.skilld/empty/*
readlink /proc/self/ns/{mnt,pid,net,ipc,uts,cgroup}`
	// The first is not closed, so its namespaces' numbers cannot be reused.
	a, b := strings.Split(first.bash(t, p, script), "\n"), strings.Split(second.bash(t, p, script), "\n")
	if want := "/proc/2 /left /.skilld/empty/*"; a[0] != want || b[0] != want || len(a) != 8 || len(b) != 8 {
		t.Fatalf("they printed %q and %q", a, b)
	}
	for i := 1; i < 7; i++ {
		if a[i] == b[i] {
			t.Errorf("both have %s", a[i])
		}
	}
}

func TestInitKeepsNoCapabilityWhileAScriptRuns(t *testing.T) {
	sb, p := prepare(t)
	var status []byte
	p.Commands, p.Stdout = [][]string{{"echo"}}, writerFunc(func() {
		status, _ = os.ReadFile("/proc/self/fd/" + strconv.Itoa(int(sb.procs.Dir.Fd())) + "/1/status")
	})
	if _, err := sb.Run(t.Context(), p); err != nil || !bytes.Contains(status, []byte("CapPrm:\t0000000000000000\n")) {
		t.Errorf("%v\n%s", err, status)
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestANewMountOfTheHostsShowsInTheNextSandbox(t *testing.T) {
	const parent = "SKILLD_TEST_PARENT_MOUNTS"
	own, _ := os.Readlink("/proc/self/ns/mnt")
	if os.Geteuid() != 0 {
		t.Skip("only root can mount")
	}
	if theirs := os.Getenv(parent); theirs == "" || theirs == own {
		cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), parent+"="+own), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	backend, dir := New(), t.TempDir()
	point := filepath.Join(dir, "point")
	if err := os.Mkdir(point, 0o755); err != nil {
		t.Fatal(err)
	}
	prepareOn(t, backend, sandbox.Mount{Source: dir, Target: "/data"})
	if err := syscall.Mount("tmpfs", point, "tmpfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	defer syscall.Unmount(point, syscall.MNT_DETACH) //nolint:errcheck // the namespace ends anyway
	sb, p := prepareOn(t, backend, sandbox.Mount{Source: dir, Target: "/data"})
	if got := sb.bash(t, p, "stat -fc %T /data/point"); got != "tmpfs\n" {
		t.Errorf("it sees %q", got)
	}
}

func TestManyMountsAndLongArguments(t *testing.T) {
	var mounts []sandbox.Mount
	for i := range 300 {
		mounts = append(mounts, sandbox.Mount{Source: t.TempDir(), Target: "/data/" + strconv.Itoa(i), Writable: i%2 == 0})
	}
	sb, p := prepare(t, mounts...)
	for i := range 10 {
		p.Env = append(p.Env, "V"+strconv.Itoa(i)+"="+strings.Repeat("x", 100_000))
	}
	if got := sb.bash(t, p, `grep -c ' /data/.* rw,nosuid' /proc/mounts; grep -c ' /data/' /proc/mounts; echo ${#V9}`); got != "150\n300\n100000\n" {
		t.Errorf("got %q", got)
	}
}

func TestArgumentsThatCannotBePassedAreRefused(t *testing.T) {
	for _, arg := range []string{"a\x00b", strings.Repeat("x", 200_000), strings.Repeat("x", 9<<20)} {
		sb, p := prepare(t)
		p.Commands = [][]string{{"true", arg}}
		_, err := sb.Run(t.Context(), p)
		if _, code := refusal.Of(err); code != "start_failed" {
			t.Errorf("with %d bytes: %v", len(arg), err)
		}
	}
}

func TestReadOnlyMountsAreInTheTemplate(t *testing.T) {
	sb, _ := prepare(t, sandbox.Mount{Source: t.TempDir(), Target: "/skill"}, sandbox.Mount{Source: t.TempDir(), Target: "/work", Writable: true})
	sb.zygotes.mu.Lock()
	defer sb.zygotes.mu.Unlock()
	for _, template := range sb.zygote.templates {
		var deferred []string
		for _, i := range template.deferred {
			deferred = append(deferred, template.steps[i].Target)
		}
		if slices.Contains(deferred, "/skill") || !slices.Contains(deferred, "/work") {
			t.Errorf("each sandbox mounts %v", deferred)
		}
	}
}

func TestACoverHoldsInASourceThatEachSandboxMounts(t *testing.T) {
	outer := t.TempDir()
	for _, name := range []string{"a/x", "private/token"} {
		if err := errors.Join(os.Chmod(outer, 0o755), os.MkdirAll(filepath.Join(outer, name), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	_, p := prepare(t)
	target := target(t, New())
	// The first cover keeps the outer source out of the template.
	target.Image.Entries = append(target.Image.Entries, sandbox.Entry{Path: "/o/a", Source: outer + "/a"}, sandbox.Entry{Path: "/o/a/x"},
		sandbox.Entry{Path: "/o", Source: outer}, sandbox.Entry{Path: "/o/private"})
	prepared, err := target.Backend.Prepare(t.Context(), sandbox.Spec{Image: target.Image})
	if err != nil {
		t.Fatal(err)
	}
	defer prepared.Close()
	if got := prepared.(*nativeSandbox).bash(t, p, "echo /o/*/*"); got != "/o/a/x\n" {
		t.Errorf("it sees %q", got)
	}
}

func TestASandboxOutlivesItsTemplate(t *testing.T) {
	sb, p := prepare(t)
	sb.zygotes.retire(sb.zygote)
	if got := sb.bash(t, p, "sleep 0.1; ulimit -Sn"); got != "1024\n" || len(sb.zygote.templates) > 0 {
		t.Errorf("got %q, with %d templates left", got, len(sb.zygote.templates))
	}
}
