package skills

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"skilld/internal/refusal"
)

// files describes a tree. A content of "-> x" is a symlink, and fifo a FIFO.
type files map[string]string

const fifo = "<fifo>"

func md(name string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: About %[1]s.\n---\nThe body.\n", name)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) writeTo(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, name))
		} else if content == fifo {
			must(t, syscall.Mkfifo(name, 0o644))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func (f files) write(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f.writeTo(t, dir)
	return dir
}

func openCatalog(t testing.TB, options Options, values ...string) *Catalog {
	t.Helper()
	var err error
	options.Sources, err = ParseSources(values)
	must(t, err)
	c, err := NewCatalog(options)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// load writes a tree and reads its folder s as --skills would.
func (f files) load(t *testing.T) (*Snapshot, string) {
	t.Helper()
	dir := f.write(t)
	s := openCatalog(t, Options{}, dir+"/s").Snapshot()
	for _, p := range s.Problems {
		if strings.Contains(p.String(), dir) || !strings.HasPrefix(p.HostPath, dir) {
			t.Errorf("the host path is misplaced in %#v", p)
		}
	}
	return s, dir
}

// summary has "name@id" for each skill, with "!" if disabled and "~" if shadowed.
func summary(s *Snapshot) string {
	var words []string
	for _, skill := range s.Skills {
		word := skill.Name + "@" + skill.ID()
		if !skill.Enabled {
			word += "!"
		}
		if skill.Shadowed {
			word += "~"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// wantProblems takes the start of each problem, severity first.
func wantProblems(t *testing.T, s *Snapshot, want ...string) {
	t.Helper()
	var got []string
	ok := len(s.Problems) == len(want)
	for i, p := range s.Problems {
		got = append(got, fmt.Sprint(p.Severity, " ", p))
		ok = ok && strings.HasPrefix(got[i], want[i])
	}
	if !ok {
		t.Errorf("problems:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantRefusal(t *testing.T, err error, code, text string) {
	t.Helper()
	if _, got := refusal.Of(err); got != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %s: %v\nwant %s: ...%s...", got, err, code, text)
	}
}
