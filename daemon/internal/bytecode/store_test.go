package bytecode

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func output(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, _ = io.WriteString(w, text)
		return nil
	}
}

func file(name, content string) string {
	return fmt.Sprintf("%s\x00%d\x00%s", name, len(content), content)
}

var twoFiles = file("/__pycache__/sitecustomize.pyc", "hook") + file("/a/b.pyc", "code")

func TestOnlyBytecodeIsTakenFromACompiler(t *testing.T) {
	for _, bad := range []string{
		file("/../../x.pyc", "x"), file("x.pyc", "x"), file("/sitecustomize.py", "x"), file("/entry.json", "x"), file("/a/b.pyc/c.pyc", "x"),
		"/x.pyc\x00-1\x00x", fmt.Sprintf("/x.pyc\x00%d\x00x", maxEntry), strings.Repeat("x", 1<<20),
	} {
		s, e := storeIn(t.TempDir()), &entry{scope: "scope", name: "entry"}
		if err := s.put(e, "digest", output(twoFiles+bad)); err == nil || s.find(e) != "" {
			t.Errorf("%.40q was stored", bad)
		}
		if left, _ := filepath.Glob(s.path("*", "*")); len(left) > 0 {
			t.Errorf("%.40q left %s", bad, left)
		}
	}
}

func TestOutputThatBreaksOffKeepsItsWholeFiles(t *testing.T) {
	last := file("/a/cut.pyc", "code")
	for length := range len(last) {
		s, e := storeIn(t.TempDir()), &entry{scope: "scope", name: "entry"}
		err := s.put(e, "digest", output(twoFiles+last[:length]))
		if files, _ := filepath.Glob(s.path(e.dir(), "a", "*")); err != nil || len(files) != 1 || s.find(e) == "" || !s.renew(e, "digest") {
			t.Errorf("after %q: %v, %s", last[:length], err, files)
		}
	}
}

func TestSweep(t *testing.T) {
	s := storeIn(t.TempDir())
	date := func(age time.Duration, parts ...string) {
		if err := os.Chtimes(s.path(parts...), time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
	}
	for name, idle := range map[string]time.Duration{"new": 0, "old": time.Hour, "older": 2 * time.Hour, "unused": maxIdle + time.Hour} {
		e := &entry{scope: name, name: "entry"}
		if err := s.put(e, "digest", output(twoFiles)); err != nil {
			t.Fatal(err)
		}
		date(idle, e.dir(), recordFile)
	}
	for name, age := range map[string]time.Duration{"filling": 0, "left": 2 * abandoned} {
		if err := os.Mkdir(s.path(draftsDir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		date(age, draftsDir, name)
	}
	check := func(room int64, pattern string, want ...string) {
		t.Helper()
		err := s.sweep(room)
		got, _ := filepath.Glob(s.path(pattern))
		for i := range got {
			got[i], _ = filepath.Rel(s.path(), got[i])
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("the store has %q (%v), want %q", got, err, want)
		}
	}
	check(maxStore, "*/*", "drafts/filling", "new/entry", "old/entry", "older/entry")
	check(2*s.read("new/entry").Size, "*/*", "drafts/filling", "new/entry", "old/entry")
	date(2*abandoned, "unused")
	check(maxStore, "*", "drafts", "new", "old", "older")
}
