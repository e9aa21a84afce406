package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// dig makes a chain of folders, longer than any path, with a byte in each.
func dig(path string, depth int, mode uint32) {
	dir := must(unix.Open(path, openFolder, 0))
	for range depth {
		file := must(unix.Openat(dir, "f", unix.O_WRONLY|unix.O_CREAT, 0))
		must(unix.Write(file, []byte{1}))
		check(unix.Close(file))
		check(unix.Mkdirat(dir, "deeper", 0o700))
		next := must(unix.Openat(dir, "deeper", openFolder, 0))
		check(unix.Fchmod(dir, mode))
		check(unix.Close(dir))
		dir = next
	}
	check(unix.Close(dir))
}

func TestWhatScriptsLeave(t *testing.T) {
	var limit unix.Rlimit
	check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: limit.Max}))
	defer func() { check(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()

	outside := t.TempDir()
	put(outside, "precious", "mine")
	check(os.Chmod(outside, 0o755))
	s := must(NewStore(t.TempDir()))
	w := must(s.Open("p", "job"))
	dig(w.Workspace, 3000, 0o700)
	check(os.Symlink(outside, filepath.Join(w.Outputs, "link")))
	check(unix.Mkfifo(filepath.Join(w.Outputs, "fifo"), 0o600))
	if got := listed(s, "p"); got != fmt.Sprint("p job ", 6002*4096) {
		t.Errorf("listed %q", got)
	}
	dig(w.Tmp, 50, 0)
	dig(w.Home, 50, 0o500)
	dig(w.Uploads, 50, 0o400)
	if size := must(s.List("p"))[0].Size; size < 6102*4096 {
		t.Errorf("closed folders hid others: %d bytes", size)
	}
	check(w.Release())
	check(s.Remove("p", "job"))

	w = must(s.Ephemeral("p", NewRunID()))
	check(os.Symlink(outside, filepath.Join(w.Tmp, "link")))
	dir := must(unix.Open(w.Tmp, openFolder, 0))
	_ = grantOwner(dir, "link")
	check(unix.Close(dir))
	dig(w.Tmp, 100, 0)
	check(w.Release())

	wantEmpty(t, s)
	if get(outside, "precious") != "mine" || must(os.Stat(outside)).Mode().Perm() != 0o755 {
		t.Error("a symlink was followed")
	}
}

func TestWalkStopsWhenAFolderMoves(t *testing.T) {
	top, outside := t.TempDir(), t.TempDir()
	check(os.MkdirAll(filepath.Join(top, "a/b/c"), 0o700))
	dir := must(unix.Open(top, openFolder, 0))
	defer unix.Close(dir)
	var left []string
	err := walker{
		enter: func(_ int, name string) (bool, error) {
			if name == "c" {
				check(os.Rename(filepath.Join(top, "a/b"), filepath.Join(outside, "b")))
			}
			return name != "c", nil
		},
		leave: func(_ int, name string) error {
			left = append(left, name)
			return nil
		},
	}.walk(dir, []string{"a"})
	if err == nil || len(left) > 0 {
		t.Errorf("went on to %v, with error %v", left, err)
	}
}
