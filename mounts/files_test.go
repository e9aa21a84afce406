package mounts

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
)

const work = "state/w/work/"

func names(files []File, show func(string) string) string {
	var paths []string
	for _, f := range files {
		paths = append(paths, show(f.Path))
	}
	return strings.Join(paths, " ")
}

func filesPlan(t *testing.T) (tree, *Plan) {
	h := newTree(t, "outside/SECRET", "s/SKILL.md", "s/off/SECRET", "op/SECRET", work+"a.txt", work+"d/b.txt", work+"d/.env",
		work+"locked/f", work+"holder/op/", work+"host -> @/outside", work+"up -> ../../../outside", work+"loop -> loop",
		work+"env -> d/.env", work+"skill -> /mnt/skills/p/s", work+"op -> /op", work+"dangling -> "+OutputsDir+"/made")
	check(t, syscall.Mkfifo(h.at(work+"fifo"), 0o644))
	return h, h.plan(t, Layout{
		Skills: []Skill{{"@/s", "/mnt/skills/p/s", true}, {"@/s/off", "/mnt/skills/p/s/off", false}},
		Mounts: []Mount{{"@/op", "/op", true}, {"@/op", WorkspaceDir + "/holder/op", true}},
		Rules:  rules(t, "deny read,write /**/.env", "deny write /**/*.key W/locked/**"),
	})
}

func TestFileRefusals(t *testing.T) {
	h, p := filesPlan(t)
	before := h.dump(t, ".")
	do := map[string]func(string) error{
		"open":   func(name string) error { _, err := p.Open(name); return err },
		"write":  func(name string) error { _, err := p.Write(name, strings.NewReader("x"), 1); return err },
		"big":    func(name string) error { _, err := p.Write(name, strings.NewReader("xx"), 1); return err },
		"list":   func(name string) error { _, _, err := p.List(t.Context(), name); return err },
		"delete": func(name string) error { return p.Delete(t.Context(), name, false) },
		"purge":  func(name string) error { return p.Delete(t.Context(), name, true) },
	}
	for code, cases := range map[string][]string{
		"file_not_found": {
			"open no", "open no/../a.txt", "write no/../x", "open skill/off/SECRET", "list /mnt/skills/p/other", "delete no",
		},
		"path_denied": {"open d/.env", "open env", "write env", "write new/dir/a.key", "write a.key/x", "delete locked/f", "purge d"},
		"read_only":   {"write skill/SKILL.md", "write skill/off/x", "write /mnt/skills/new/x", "purge /mnt/skills/p/s", "purge /"},
		"outside_mounts": {
			"open /etc/passwd", "open up/SECRET", "open op/SECRET", "write /op/x", "open holder/op/SECRET", "purge holder/op", "open ../../../../etc/passwd",
		},
		"protected_path":     {"purge .", "purge holder", "purge /tmp"},
		"is_a_folder":        {"open d", "write d", "write new/", "open /mnt"},
		"not_a_folder":       {"list a.txt", "list fifo", "write a.txt/x", "open a.txt/"},
		"not_a_regular_file": {"open fifo", "write fifo"},
		"folder_not_empty":   {"delete d"},
		"symlink_loop":       {"open loop", "write loop"},
		"file_too_large":     {"big a.txt", "big new/dir/x"},
		"invalid_path":       {"open ", "open a\x00", "write new/" + strings.Repeat("x", 256), "open " + strings.Repeat("x/", 3000)},
	} {
		for _, c := range cases {
			op, name, _ := strings.Cut(c, " ")
			if err := do[op](name); codeOf(err) != code || strings.Contains(err.Error(), string(h)) {
				t.Errorf("%.50q: got %s (%.200v), want %s", c, codeOf(err), err, code)
			}
		}
	}
	if err := do["open"]("host/SECRET"); err == nil {
		t.Error("a link to a host path was followed")
	}
	if err := do["purge"]("d"); strings.Contains(err.Error(), "d/.env") || !strings.Contains(err.Error(), "rules.yaml:1") {
		t.Errorf("want the rule but not the unreadable name: %v", err)
	}
	broken := errors.New("the caller hung up")
	if _, err := p.Write("a.txt", iotest.ErrReader(broken), 9); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if after := h.dump(t, "."); !slices.Equal(before, after) {
		t.Errorf("the host changed:\n%q\n%q", before, after)
	}
	if denials, _ := p.Denials(); len(denials) > 0 {
		t.Errorf("a caller's denials count as the run's: %v", denials)
	}
}

// A daemon that runs as root must not pass a mode that stops a script.
func TestModesBindFileAccess(t *testing.T) {
	h := newTree(t, work+"closed/f", work+"fixed/f", work+"unreadable")
	p := h.plan(t, Layout{})
	for name, mode := range map[string]os.FileMode{"closed": 0, "fixed": 0o555, "unreadable": 0o244} {
		check(t, os.Chmod(h.at(work+name), mode))
		t.Cleanup(func() { _ = os.Chmod(h.at(work+name), 0o700) })
	}
	failure := func(_ any, err error) error { return err }
	search := func(_ any, _ bool, err error) error { return err }
	for what, err := range map[string]error{
		"open":          failure(p.Open("unreadable")),
		"open beneath":  failure(p.Open("closed/f")),
		"list":          search(p.List(t.Context(), "closed")),
		"glob":          search(p.Glob(t.Context(), "closed", "*")),
		"grep":          search(p.Grep(t.Context(), Search{Path: "closed", Pattern: "w"})),
		"write":         failure(p.Write("fixed/new/f", strings.NewReader("x"), 1)),
		"delete":        p.Delete(t.Context(), "fixed/f", false),
		"delete a tree": p.Delete(t.Context(), "fixed", true),
	} {
		if codeOf(err) != "permission_denied" {
			t.Errorf("%s: got %v", what, err)
		}
	}
	if left := h.dump(t, work+"fixed"); len(left) != 2 {
		t.Errorf("the host changed: %q", left)
	}
	files, _, err := p.Glob(t.Context(), ".", "**/f")
	if got := names(files, filepath.Dir); err != nil || got != WorkspaceDir+"/fixed" {
		t.Errorf("got %q, %v", got, err)
	}
}

// spy is content that looks around when it is read.
type spy func()

func (s spy) Read([]byte) (int, error) { s(); return 0, io.EOF }

func TestWriteAndDelete(t *testing.T) {
	h, p := filesPlan(t)
	owner := uint32(os.Geteuid())
	if owner == 0 {
		owner = 4321
		check(t, os.Chown(h.at(work), 4321, 4321))
	}
	check(t, os.Chmod(h.at(work+"a.txt"), 0o751))
	for name, host := range map[string]string{"a.txt": work + "a.txt", "x/y/z": work + "x/y/z", "dangling": "state/w/outputs/made"} {
		before := h.dump(t, work, "state/w/outputs")
		f, err := p.Write(name, io.MultiReader(strings.NewReader("hello"), spy(func() {
			if during := h.dump(t, work, "state/w/outputs"); !slices.Equal(before, during) {
				t.Errorf("%s: an unfinished write shows: %q", name, during)
			}
		})), 5)
		check(t, err)
		if data, _ := os.ReadFile(h.at(host)); string(data) != "hello" || f.Size != 5 {
			t.Errorf("%s: got %q, %+v", name, data, f)
		}
	}
	for name, mode := range map[string]os.FileMode{"a.txt": 0o751, "x/y/z": 0o644} {
		if f, err := p.Stat(name); err != nil || f.Mode != mode {
			t.Errorf("%s: got %+v, %v", name, f, err)
		}
	}
	for _, name := range []string{"a.txt", "x", "x/y/z"} {
		if info, err := os.Stat(h.at(work + name)); err != nil || info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%s does not belong to the folder's owner (%v)", name, err)
		}
	}
	h.make(t, work+"x/link -> @/outside")
	for _, name := range []string{"x", "host", "skill", "fifo"} {
		check(t, p.Delete(t.Context(), name, true))
		if left := h.dump(t, work+name); left != nil {
			t.Errorf("left: %q", left)
		}
	}
	if left, _ := filepath.Glob(h.at("state/w/.*")); left != nil || h.dump(t, "outside/SECRET") == nil {
		t.Errorf("a temporary file stayed (%q), or a delete followed a link", left)
	}
}

func TestWriteStreams(t *testing.T) {
	p := newTree(t).plan(t, Layout{})
	zero, err := os.Open("/dev/zero")
	check(t, err)
	defer zero.Close()
	const size = 32 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, err := p.Write("big", io.LimitReader(zero, size), size)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || f.Size != size || used > 1<<20 {
		t.Errorf("got %+v, %v, using %d bytes", f, err, used)
	}
}

func TestARacingSwapNeverLeadsToTheHost(t *testing.T) {
	h := newTree(t, "outside/f", work+"real/f", work+"link -> @/outside")
	p := h.plan(t, Layout{})
	before := h.dump(t, "outside")
	stop := make(chan struct{})
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
			}
			name := h.at(work + []string{"real", "link"}[i%2])
			_ = os.Rename(name, h.at(work+"d"))
			if os.Rename(h.at(work+"d"), name) != nil || i%2 == 1 {
				_ = os.Symlink(h.at("outside"), h.at(work+"link"))
			}
		}
	})
	for i := range 3000 {
		if f, err := p.Open("d/f"); err == nil {
			if data, _ := io.ReadAll(f); string(data) == "outside/f" {
				t.Error("read a host file")
			}
			f.Close()
		}
		if i%100 == 0 {
			_, _ = p.Write("d/f", strings.NewReader("evil"), 9)
			_ = p.Delete(t.Context(), "d/f", false)
			_, _ = p.Write("real/f", strings.NewReader("again"), 9)
		}
	}
	close(stop)
	swapper.Wait()
	if after := h.dump(t, "outside"); !slices.Equal(before, after) {
		t.Errorf("the host changed: %q", after)
	}
}

func TestListAndGlob(t *testing.T) {
	_, p := filesPlan(t)
	for dir, want := range map[string]string{
		"d": "W/d/b.txt", "skill": "/mnt/skills/p/s/SKILL.md", "/mnt/skills": "/mnt/skills/p", UserData: OutputsDir + " " + UploadsDir + " W",
	} {
		if files, cut, err := p.List(t.Context(), dir); names(files, short) != want || cut || err != nil {
			t.Errorf("List(%s): got %v, %v, %v", dir, files, cut, err)
		}
	}
	for pattern, want := range map[string]string{
		"*.txt": "W/a.txt", "**/*.{txt,md}": "W/a.txt W/d/b.txt", "*/*": "W/d/b.txt W/locked/f", "d/b.txt": "W/d/b.txt",
		"no/*": "", "/**/SECRET": "", "/mnt/**/SKILL.md": "/mnt/skills/p/s/SKILL.md",
	} {
		if files, cut, err := p.Glob(t.Context(), ".", pattern); names(files, short) != want || cut || err != nil {
			t.Errorf("Glob(%s): got %v, %v, %v", pattern, files, cut, err)
		}
	}
	for _, pattern := range []string{"", "[", strings.Repeat("{a,b}", 30)} {
		if _, _, err := p.Glob(t.Context(), ".", pattern); codeOf(err) != "invalid_pattern" {
			t.Errorf("Glob(%s): got %v", pattern, err)
		}
	}
}

func TestGrep(t *testing.T) {
	h, p := filesPlan(t)
	for name, content := range map[string]string{
		"crlf.csv": "\xef\xbb\xbfone\r\ntwo a+b\r\n", "wide.csv": "\xff\xfeo\x00n\x00e\x00\n\x00", "binary": "one\n\x00",
		"long": strings.Repeat("x", 2000) + "needle" + strings.Repeat("x", 2<<20) + "\nlast",
	} {
		check(t, os.WriteFile(h.at(work+"d/"+name), []byte(content), 0o644))
	}
	for _, c := range []struct {
		q    Search
		want string
		cut  bool
	}{
		{Search{Path: ".", Pattern: "^one$", Regexp: true, Include: "*.csv"}, "[{W/d/crlf.csv 1 one} {W/d/wide.csv 1 one}]", false},
		{Search{Path: ".", Pattern: "A+B", IgnoreCase: true, Include: "d/*.csv"}, "[{W/d/crlf.csv 2 two a+b}]", false},
		{Search{Path: "d", Pattern: "one", MaxMatches: 1}, "[{W/d/crlf.csv 1 one}]", true},
		{Search{Path: "/", Pattern: `SECRET|\.env`, Regexp: true, Include: "{SECRET,.env,env,fifo}"}, "[]", false},
		{Search{Path: "d/long", Pattern: "last"}, "[{W/d/long 2 last}]", true},
		{Search{Path: "d/long", Pattern: "needle"}, "[{W/d/long 1 " + strings.Repeat("x", 100) + "needle" + strings.Repeat("x", 394) + "}]", true},
	} {
		matches, cut, err := p.Grep(t.Context(), c.q)
		if got := short(fmt.Sprint(matches)); got != c.want || cut != c.cut || err != nil {
			t.Errorf("%+v: got %s, %v, %v", c.q, got, cut, err)
		}
	}
	for code, q := range map[string]Search{
		"invalid_pattern": {Path: ".", Pattern: "(", Regexp: true}, "path_denied": {Path: "env", Pattern: "x"}, "not_a_regular_file": {Path: "fifo", Pattern: "x"},
	} {
		if _, _, err := p.Grep(t.Context(), q); codeOf(err) != code {
			t.Errorf("%+v: got %v", q, err)
		}
	}
}

func TestChangedOutputs(t *testing.T) {
	const maxChanged = 1000
	const out = "state/w/outputs/"
	h := newTree(t, out+"same.md", out+"edited.md", out+"gone.md", out+"d/moved.md")
	p := h.plan(t, Layout{Rules: rules(t, "allow read /**/*.md", "deny read /**")})
	snapshot := p.Snapshot()
	h.make(t, out+"edited.md", out+"new/deep.md", out+"unreadable", out+"link.md -> same.md")
	check(t, os.Remove(h.at(out+"gone.md")))
	check(t, os.Rename(h.at(out+"d"), h.at(out+"e")))
	files, cut := snapshot.Changed()
	if got := names(files, filepath.Base); got != "moved.md edited.md deep.md" || cut || files[1].Size != int64(len(out+"edited.md")) {
		t.Errorf("got %v, %v", files, cut)
	}
	for i := range maxChanged {
		h.make(t, fmt.Sprint(out, i, ".md"))
	}
	if files, cut := snapshot.Changed(); len(files) != maxChanged || !cut {
		t.Errorf("got %d files, %v", len(files), cut)
	}
}

func TestNoHomeUploads(t *testing.T) {
	h := newTree(t, "state/w/work/link -> /home/skill")
	p := h.plan(t, Layout{NoHomeUploads: true})
	for name, want := range map[string]string{"/home/skill/.local/a.pth": "read_only", "link/.gitconfig": "read_only", "/tmp/a": "", "a": ""} {
		if _, err := p.Write(name, strings.NewReader("x"), 1); codeOf(err) != want {
			t.Errorf("%s: %v; want the code %q", name, err, want)
		}
	}
	if left := h.dump(t, "state/w/home"); len(left) != 1 {
		t.Errorf("the home folder holds %q", left)
	}
}
