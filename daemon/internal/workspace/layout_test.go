package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func modeOf(name string) os.FileMode { return must(os.Lstat(name)).Mode() }

// disarrange does what a script can do on a plain mount.
func disarrange(w *Workspace, outside string) {
	check(errors.Join(os.Chmod(w.UserData, 0o700), os.Rename(w.Workspace, w.UserData+"/moved"), os.Remove(w.Uploads), os.Remove(w.Outputs)))
	put(w.UserData, "uploads", "a file")
	check(errors.Join(os.Symlink(outside, w.Outputs), os.Chmod(w.UserData, 0)))
}

func TestFoldersThatAScriptReplacedAreMadeAgain(t *testing.T) {
	s, outside := must(NewStore(t.TempDir())), t.TempDir()
	defer s.Close()
	put(outside, "f", "outside")
	w := must(s.Open("p", "job"))
	disarrange(w, outside)
	second := must(s.Open("p", "job"))
	for _, dir := range []string{w.Workspace, w.Uploads, w.Outputs} {
		if modeOf(dir) != os.ModeDir|0o700 {
			t.Errorf("%s is %v", dir, modeOf(dir))
		}
	}
	check(w.Release())
	inUse := modeOf(w.UserData).Perm()
	check(second.Release())
	if idle := modeOf(w.UserData).Perm(); inUse != 0o500 || idle != 0o700 {
		t.Errorf("user-data has mode %o in use, and %o after", inUse, idle)
	}

	w = must(s.Ephemeral("p", NewRunID()))
	disarrange(w, outside)
	check(w.Release())
	wantEmpty(t, s)
	if get(outside, "f") != "outside" {
		t.Error("a file outside changed")
	}
}

func TestFormat1MovesWhole(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	dir := must(s.locate("p", "job"))
	for _, folder := range []string{"workspace", "uploads", "tmp", "home", "home-0123", "user-data/outputs"} { // a crash left the last
		check(os.MkdirAll(filepath.Join(dir, folder), 0o700))
		put(filepath.Join(dir, folder), "f", folder)
	}
	check(os.Chmod(dir+"/uploads", 0))
	put(s.dir, "format", "1\n")
	s.Close()
	s = must(NewStore(filepath.Dir(s.dir)))
	defer s.Close()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			w := must(s.Open("p", "job"))
			got := get(w.Workspace, "f") + get(w.Uploads, "f") + get(w.Outputs, "f") + get(w.Tmp, "f") + get(w.Home, "f") + get(dir, "home-0123/f")
			if check(w.Release()); got != "workspaceuploadsuser-data/outputstmphomehome-0123" {
				t.Errorf("the files hold %q", got)
			}
		})
	}
	group.Wait()
	if got := listed(s, ""); got != "p job 24576" || get(s.dir, "format") != "2\n" {
		t.Errorf("listed %q, in format %q", got, get(s.dir, "format"))
	}
	// A daemon of format 1 that still runs refuses a workspace in which this is no folder.
	fresh := must(s.Open("p", "fresh"))
	check(fresh.Release())
	if !modeOf(dir+"/workspace").IsRegular() || !modeOf(fresh.Dir+"/workspace").IsRegular() {
		t.Error("an earlier skilld would take the workspaces for empty")
	}
}

func TestFoldersInheritTheSetgidBit(t *testing.T) {
	state := t.TempDir()
	check(os.Chmod(state, os.ModeSetgid|0o700))
	s := must(NewStore(state))
	defer s.Close()
	for _, w := range []*Workspace{must(s.Open("p", "job")), must(s.Ephemeral("p", NewRunID()))} {
		if modeOf(w.Outputs) != modeOf(w.Tmp) {
			t.Errorf("outputs is %v, and tmp %v", modeOf(w.Outputs), modeOf(w.Tmp))
		}
		check(w.Release())
	}
}

func TestAFileAnywhereMakesAWorkspaceNotEmpty(t *testing.T) {
	s := must(NewStore(t.TempDir()))
	defer s.Close()
	w := must(s.Ephemeral("p", NewRunID()))
	check(os.Chmod(w.UserData, 0o700))
	for _, dir := range []string{w.UserData, w.Workspace, w.Uploads, w.Outputs, w.Tmp, w.Home} {
		before := w.Empty()
		if put(dir, "f", ""); !before || w.Empty() {
			t.Errorf("without a file in %s, Empty is %v, and with it %v", dir, before, w.Empty())
		}
		check(os.Remove(dir + "/f"))
	}
	check(w.Release())
}
