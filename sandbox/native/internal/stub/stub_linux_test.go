package stub

import (
	"go/build"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestRefusesToStartByHand(t *testing.T) {
	mounts, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		t.Fatal(err)
	}
	defer mounts.Close()
	for name, flags := range map[string]uintptr{"plainly": 0, "as pid 1": syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID} {
		cmd := exec.Command("/proc/self/exe")
		cmd.Env, cmd.ExtraFiles = []string{Variable + "=1"}, []*os.File{mounts, mounts}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: flags}
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), "not in a mount namespace of its own") {
			t.Errorf("%s: %v: %s", name, cmd.ProcessState, out)
		}
	}
}

const setidDir = "../../../internal/setid"

func needSource(t *testing.T) {
	if _, err := os.Stat("serve_linux.go"); err != nil {
		t.Skip("needs the source")
	}
}

func TestImportsNextToNothing(t *testing.T) {
	needSource(t)
	for dir, want := range map[string][]string{".": {"skilld/sandbox/internal/setid", "syscall", "unsafe"}, setidDir: {"syscall", "unsafe"}} {
		if pkg, err := build.ImportDir(dir, 0); err != nil || !slices.Equal(pkg.Imports, want) {
			t.Errorf("%s imports %v (%v); any but %v delays the start", dir, pkg.Imports, err, want)
		}
	}
}

// A new compiler could add a call that nobody wrote.
func TestForkedCodeStaysOutOfTheRuntime(t *testing.T) {
	needSource(t)
	allowed := regexp.MustCompile(`^(skilld/.*/stub\.(receive|perform|supervise|closeTemporaries|exit)|skilld/.*/setid\.\w+|syscall\.RawSyscall6|runtime\.panicBounds)$`)
	listing, err := exec.Command("go", "build", "-gcflags=-S", ".", setidDir).CombinedOutput()
	calls := regexp.MustCompile(`(?:serve|setid)_linux\.go:\d+\)\tCALL\t(\S+)\(SB\)`).FindAllSubmatch(listing, -1)
	if err != nil || len(calls) == 0 {
		t.Fatalf("%v: %.500s", err, listing)
	}
	for _, call := range calls {
		if !allowed.Match(call[1]) {
			t.Errorf("%s", call[0])
		}
	}
}
