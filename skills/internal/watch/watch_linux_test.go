package watch

import (
	"os"
	"testing"
)

func walk(t *testing.T, w *Watcher, dir string) {
	t.Helper()
	w.Begin()
	defer w.End()
	root, err := w.Root(dir)
	if err != nil {
		t.Fatal(err)
	}
	w.Dir(root)
}

func TestQuietUntilSomethingChanges(t *testing.T) {
	w := New(true)
	defer w.Close()
	old, dir := t.TempDir(), t.TempDir()
	walk(t, w, old)
	walk(t, w, dir)
	if w.kernel == nil {
		t.Skip("inotify cannot watch the temporary folder")
	}
	if err := os.Remove(old); err != nil {
		t.Fatal(err)
	}
	if w.Changed() || len(w.kernel.watches) != 1 {
		t.Errorf("an earlier walk still counts: %v", w.kernel.watches)
	}
	if err := os.Mkdir(dir+"/new", 0o755); err != nil {
		t.Fatal(err)
	}
	if !w.Changed() {
		t.Error("a new folder went unseen")
	}
}

// Like a network file system, /proc takes a watch and changes without events.
func TestSilentFileSystemIsAlwaysWalked(t *testing.T) {
	w := New(true)
	defer w.Close()
	walk(t, w, "/proc/self")
	if !w.Changed() {
		t.Error("the watch on /proc is trusted")
	}
}
