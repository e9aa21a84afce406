package workspace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/internal/testfault"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantCode(t *testing.T, err error, want string) {
	t.Helper()
	if _, code := refusal.Of(err); err == nil || code != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func put(dir, name, content string) {
	check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}
func get(dir, name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }

// wantEmpty checks that nothing is left of any run or removal.
func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	for _, area := range []string{liveArea, keptArea, trashArea} {
		if left := must(subfolders(filepath.Join(s.dir, area))); len(left) > 0 {
			t.Errorf("%s still holds %v", area, left)
		}
	}
}

func listed(s *Store, profile string) string {
	var lines []string
	for _, w := range must(s.List(profile)) {
		lines = append(lines, fmt.Sprint(w.Profile, " ", w.Name, " ", w.Size))
	}
	return strings.Join(lines, ", ")
}

func TestNamed(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	s := must(NewStore(state))
	if mode := must(os.Stat(state)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the state folder has mode %o", mode)
	}
	_, err := s.OpenExisting("a", "job")
	wantCode(t, err, "workspace_not_found")

	w := must(s.Open("a", "job"))
	for _, dir := range []string{w.Workspace, w.Uploads, w.Outputs, w.Tmp, w.Home} {
		put(dir, "f", "12")
		check(os.Chmod(dir, 0))
	}
	check(os.Chtimes(w.Dir, time.Unix(1, 0), time.Unix(1, 0)))
	wantCode(t, s.Remove("a", "job"), "workspace_in_use")
	check(w.Release())
	check(w.Release())
	if used := must(s.List("a"))[0].LastUsed; time.Since(used) > time.Hour {
		t.Errorf("last used %v", used)
	}

	s = must(NewStore(state))
	_, err = s.OpenExisting("b", "job")
	wantCode(t, err, "workspace_not_found")
	wantCode(t, s.Remove("b", "job"), "workspace_not_found")
	w = must(s.OpenExisting("a", "job"))
	if mode := must(os.Stat(w.Home)).Mode().Perm(); mode != 0o700 || get(w.Home, "f") != "12" {
		t.Errorf("home has mode %o, or lost its file", mode)
	}
	check(w.Release())
	check(must(s.Open("b", "Job")).Release())
	if all, own := listed(s, ""), listed(s, "b"); all != "a job 20480, b Job 0" || own != "b Job 0" {
		t.Errorf("listed %q and %q", all, own)
	}
	check(s.Remove("a", "job"))
	if got := listed(s, ""); got != "b Job 0" {
		t.Errorf("listed %q", got)
	}
	wantEmpty(t, s)
}

func TestNames(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	for _, name := range []string{"", ".", "..", ".a", "a/b", "a b", "a+1", "é", "a\x00b", strings.Repeat("a", 129)} {
		_, err := s.Open("p", name)
		wantCode(t, err, "invalid_workspace")
	}
	if _, err := s.Open("..", "a"); err == nil {
		t.Error("a profile led out of the store")
	}
	_, err := s.Open("p", NewRunID())
	wantCode(t, err, "workspace_not_found")

	seen := map[string]bool{}
	for _, name := range []string{"job", "Job", "jOb", "JOB", "run-1", "_a.b", "0f8fad5b-d9cb-469f-a165-70867728950e", strings.Repeat("A", 128)} {
		w := must(s.Open("p", name))
		check(w.Release())
		if decoded, _ := DecodeName(filepath.Base(w.Dir)); decoded != name || seen[strings.ToLower(w.Dir)] {
			t.Errorf("%s is stored as %s", name, w.Dir)
		}
		seen[strings.ToLower(w.Dir)] = true
	}
}

func TestRunIDsSortByTime(t *testing.T) {
	var ids []string
	for i := range 2000 {
		ids = append(ids, runIDAt(time.UnixMilli(1_800_000_000_000+int64(i*i))))
	}
	if !slices.IsSorted(ids) || !IsRunID(ids[0]) || runIDAt(time.Unix(1, 0)) == runIDAt(time.Unix(1, 0)) { //nolint:staticcheck // ids are random
		t.Errorf("ids such as %v", ids[:3])
	}
}

func TestAssignedOutputsFollowTheRun(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	ahead, id := NewRunID(), NewRunID()
	w, named := must(s.Ephemeral("p", ahead)), must(s.Open("p", "job"))
	defer func() { check(named.Release()) }()
	if s.Assign(named, "p", id) == nil || s.Assign(w, "p", "job") == nil || s.Assign(w, "..", id) == nil {
		t.Error("assigned a named workspace, or to no run")
	}
	check(s.Assign(w, "q", id))
	check(s.Sweep())
	put(w.Outputs, "report", "done")
	check(w.Release())

	kept := must(s.OpenExisting("q", id))
	defer func() { check(kept.Release()) }()
	if w.Name != id || get(kept.Outputs, "report") != "done" {
		t.Errorf("the workspace is named %s, or lost its report", w.Name)
	}
	_, err := s.OpenExisting("p", ahead)
	wantCode(t, err, "workspace_not_found")
}

func TestEphemeral(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	w := must(s.Ephemeral("p", NewRunID()))
	put(w.Workspace, "f", "x")
	check(w.Release())
	wantEmpty(t, s)

	// The hour counts from the end of a long run.
	id := runIDAt(time.Now().Add(-3 * KeptFor))
	w = must(s.Ephemeral("p", id))
	put(w.Home, "secret", "x")
	put(w.Outputs, "report", "done")
	check(os.Chmod(w.Outputs, 0))
	check(s.Sweep())
	check(w.Release())
	check(s.Sweep())
	_, err := s.OpenExisting("other", id)
	wantCode(t, err, "workspace_not_found")
	w = must(s.OpenExisting("p", id))
	if get(w.Outputs, "report") != "done" || listed(s, "p") != "p "+id+" 4096" {
		t.Errorf("kept %s", listed(s, "p"))
	}

	past := time.Now().Add(-KeptFor)
	check(os.Chtimes(filepath.Join(w.Dir, releasedFile), past, past))
	check(s.Sweep())
	if get(w.Outputs, "report") != "done" || listed(s, "") != "" {
		t.Errorf("after expiry, listed %q", listed(s, ""))
	}
	_, err = s.Open("p", id)
	wantCode(t, err, "workspace_not_found")
	check(w.Release())
	check(s.Sweep())
	wantEmpty(t, s)
}

// TestHolder is the other process of TestSweepAfterKill.
func TestHolder(t *testing.T) {
	state := os.Getenv("HOLD_IN")
	if state == "" {
		t.Skip("runs only as a child process")
	}
	w := must(must(NewStore(state)).Ephemeral("p", NewRunID()))
	put(w.Outputs, "f", "x")
	fmt.Println(w.Outputs)
	must(io.Copy(io.Discard, os.Stdin))
}

func TestSweepAfterKill(t *testing.T) {
	state := t.TempDir()
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^TestHolder$")
	child.Env = append(os.Environ(), "HOLD_IN="+state)
	defer must(child.StdinPipe()).Close()
	out := bufio.NewReader(must(child.StdoutPipe()))
	check(child.Start())
	outputs := strings.TrimSpace(must(out.ReadString('\n')))
	s := must(NewStore(state))
	check(s.Sweep())
	if get(outputs, "f") != "x" {
		t.Error("a live run lost its file")
	}
	check(child.Process.Kill())
	_ = child.Wait()
	check(s.Sweep())
	wantEmpty(t, s)
}

func TestHeldWorkspacesNeverVanish(t *testing.T) {
	state := t.TempDir()
	var group sync.WaitGroup
	repeat := func(do func(*Store) error) {
		group.Go(func() {
			s := must(NewStore(state))
			for range 200 {
				if err := do(s); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	use := func(w *Workspace, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(filepath.Join(w.Tmp, "f"), nil, 0o600), w.Release())
	}
	for range 2 {
		repeat(func(s *Store) error { return use(s.Open("p", "job")) })
		repeat(func(s *Store) error { return use(s.Ephemeral("p", NewRunID())) })
		repeat((*Store).Sweep)
		repeat(func(s *Store) error {
			err := s.Remove("p", "job")
			if class, _ := refusal.Of(err); class != refusal.Internal {
				return nil
			}
			return err
		})
	}
	group.Wait()
	wantEmpty(t, must(NewStore(state)))
}

// The fixture is what released versions wrote. Never change it.
func TestFormat1(t *testing.T) {
	const id = "run-06kq4mj1e0000000000000000g"
	state := t.TempDir()
	check(os.CopyFS(state, os.DirFS("testdata/format1")))
	s := must(NewStore(state))
	check(s.Sweep())
	if got := listed(s, ""); got != "support Thread-1 4096, support "+id+" 4096" {
		t.Errorf("listed %q", got)
	}
	named, kept := must(s.OpenExisting("support", "Thread-1")), must(s.OpenExisting("support", id))
	if get(named.Workspace, "notes.txt") != "notes\n" || get(kept.Outputs, "report.txt") != "report\n" {
		t.Error("files changed")
	}
	check(errors.Join(named.Release(), kept.Release(), s.Remove("support", id)))
	wantEmpty(t, s)
}

func TestAnotherHostIsRefused(t *testing.T) {
	// Two folders that share a file lock as two clients of NFS do.
	here, there := must(NewStore(t.TempDir())), t.TempDir()
	check(os.Mkdir(filepath.Join(there, "workspaces"), 0o700))
	check(os.Link(filepath.Join(here.dir, "format"), filepath.Join(there, "workspaces/format")))
	_, err := NewStore(there)
	if wantCode(t, err, "state_unusable"); !errors.Is(err, lease.ErrOtherHost) {
		t.Errorf("the cause is %v", err)
	}
	here.Close()
	must(NewStore(there)).Close()
}

func TestFailuresAreNotEmptiness(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	id := runIDAt(time.Now().Add(-2 * KeptFor))
	w := must(s.Ephemeral("p", id))
	put(w.Outputs, "report", "done")
	check(w.Release())

	var list []Info
	testfault.UntilEnough(t, func() (err error) { list, err = s.List("p"); return err }, func() {
		if len(list) > 0 && list[0].Size == 0 {
			t.Error("a failed measurement is listed as 0")
		}
	})
	if len(list) != 1 {
		t.Errorf("listed %v", list)
	}

	// Any failure to read the date will do, and this one needs no failing disk.
	if _, err := expired(filepath.Join(s.dir, "format")); !errors.Is(err, unix.ENOTDIR) {
		t.Errorf("outputs whose date cannot be read got %v", err)
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	for _, content := range []string{"3\n", "junk"} {
		state := t.TempDir()
		s := must(NewStore(state))
		put(s.dir, "format", content)
		_, err := NewStore(state)
		wantCode(t, err, "state_format")
		if get(s.dir, "format") != content {
			t.Error("the version was overwritten")
		}
	}
}

func TestSymlinkIsNoFolder(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	w := must(s.Open("p", "job"))
	check(errors.Join(w.Release(), os.Remove(w.Tmp), os.Symlink(t.TempDir(), w.Tmp)))
	if _, err := s.Open("p", "job"); err == nil {
		t.Error("opened a workspace whose tmp is a symlink")
	}
	check(s.Remove("p", "job"))
	if _, err := os.Lstat(w.Dir); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func BenchmarkEphemeral(b *testing.B) {
	s := must(NewStore(b.TempDir()))
	for b.Loop() {
		check(must(s.Ephemeral("p", NewRunID())).Release())
	}
}
