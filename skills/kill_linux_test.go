package skills

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const changeVariable = "SKILLD_TEST_CHANGE"

// As a child of the test below, make one change. Package initialisation runs on
// the main thread, which is the one traced.
func init() {
	action, dir, isChild := strings.Cut(os.Getenv(changeVariable), ":")
	if !isChild {
		return
	}
	m, err := NewManager(Options{Sources: []Source{{Name: CustomSource, Path: dir + "/s/custom"}}})
	if err != nil {
		panic(err)
	}
	switch ctx := context.Background(); action {
	case "install":
		var b *Bundle
		if b, err = Fetch(ctx, dir+"/new", FetchOptions{}); err == nil {
			_, err = m.Install(ctx, b, true)
		}
	case "rollback":
		_, err = m.Rollback(ctx, "a")
	case "remove":
		_, err = m.Remove(ctx, "a")
	}
	if err != nil {
		panic(err)
	}
	os.Exit(0)
}

// atEachSystemCall runs a change in a child, and calls look while it is stopped.
// What is on disk then is what a SIGKILL would leave.
func atEachSystemCall(t *testing.T, action, dir string, look func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), changeVariable+"="+action+":"+dir), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		if os.Getenv("CI") == "true" && os.Geteuid() == 0 {
			t.Fatal(err)
		}
		t.Skip("cannot trace a child: ", err)
	}
	defer func() { _ = cmd.Process.Kill() }()
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(cmd.Process.Pid, &status, 0, nil)
		must(t, err)
		if !status.Stopped() {
			equal(t, status.ExitStatus(), 0)
			return
		}
		look()
		_ = syscall.PtraceSyscall(cmd.Process.Pid, 0) // it fails once the child is exiting
	}
}

// state is the skill a as a reader finds it, with its record.
func (s site) state() string {
	snapshot := s.manager().catalog.Snapshot()
	skill, err := snapshot.Find("a")
	if err != nil {
		return fmt.Sprint(summary(snapshot), slices.ContainsFunc(snapshot.Problems, func(p Problem) bool { return p.Severity == Error }))
	}
	hash, err := Hash(skill.Dir)
	installed := describe(skill)
	return fmt.Sprint(summary(snapshot), hash, err, installed.SHA256, installed.CanRollBack)
}

func listing(dir string) (names string) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(name); err == nil {
			target, _ := os.Readlink(name)
			names += fmt.Sprintln(name, info.Size(), target)
		}
		return nil
	})
	return names
}

func TestAKillAtAnyPointLeavesTheOldOrTheNew(t *testing.T) {
	for _, c := range []struct {
		action, before string
	}{{"install", "none"}, {"install", "installed"}, {"install", "by hand"}, {"rollback", "installed"}, {"remove", "by hand"}} {
		t.Run(c.action+" on "+c.before, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, files{"new/SKILL.md": md("a"), "new/version": "new", "new/scripts/x.sh": "true", "s/custom/.keep": ""})
			switch c.before {
			case "installed":
				s.install("1")
				s.install("2")
			case "by hand":
				files{"s/custom/a/SKILL.md": md("a"), "s/custom/a/version": "hand"}.writeTo(t, s.dir)
			}
			seen, last := []string{s.state()}, ""
			var wrecks []site
			atEachSystemCall(t, c.action, s.dir, func() {
				if now := listing(s.dir + "/s/custom"); now != last {
					last, seen = now, append(seen, s.state())
					wreck := site{t, t.TempDir()}
					must(t, os.CopyFS(wreck.dir+"/s", os.DirFS(s.dir+"/s")))
					wrecks = append(wrecks, wreck)
				}
			})
			equal(t, slices.Compact(seen), []string{seen[0], s.state()})
			if len(wrecks) < 8 {
				t.Errorf("only %d steps were seen", len(wrecks))
			}
			// The next change works, and clears up.
			for _, wreck := range wrecks {
				installed := wreck.install("again")
				versions := map[bool]int{false: 1, true: 2}[installed.CanRollBack]
				equal(t, []any{wreck.read("s/custom/a/version"), wreck.count(".skilld/versions/*"), wreck.count(".skilld/private/*")}, []any{"again", versions, versions})
			}
		})
	}
}
