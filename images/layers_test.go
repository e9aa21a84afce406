package images

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"skilld/sandbox"
)

func TestLayers(t *testing.T) {
	for name, test := range map[string]struct {
		layers []string
		want   string
	}{
		"replace":                  {[]string{"usr/a=1 usr/b=1", "usr/ ./usr/a=2 /usr/c=2"}, "usr/a=2 usr/b=1 usr/c=2"},
		"whiteout":                 {[]string{"usr/a=1 usr/d/x=1 usr/k=1", "usr/.wh.a usr/.wh.d usr/.wh.none"}, "usr/k=1"},
		"whiteout, same layer":     {[]string{"usr/d/old=1", "usr/a=2 usr/d/new=2 usr/.wh.a usr/.wh.d"}, "usr/a=2 usr/d/new=2"},
		"whiteout of dots":         {[]string{"usr/d/a=1", "usr/d/.wh... usr/d/.wh.. usr/d/.wh."}, "usr/d/a=1"},
		"whiteout of a symlink":    {[]string{"usr/d/a=1 usr/l->d", "usr/.wh.l"}, "usr/d/a=1"},
		"opaque first":             {[]string{"usr/d/a=1 usr/k=1", "usr/d/.wh..wh..opq usr/d/b=2"}, "usr/d/b=2 usr/k=1"},
		"opaque last":              {[]string{"usr/d/s/a=1", "usr/d/s/b=2 usr/d/.wh..wh..opq"}, "usr/d/s/b=2"},
		"file and folder swap":     {[]string{"usr/a=1 usr/d/x=1", "usr/a/ usr/a/x=2 usr/d=2"}, "usr/a/x=2 usr/d=2"},
		"folder over a symlink":    {[]string{"usr/d/a=1 usr/l->d", "usr/l/ usr/l/b=2"}, "usr/d/a=1 usr/l/b=2"},
		"file over a symlink":      {[]string{"usr/a=1 usr/l->a", "usr/l=2"}, "usr/a=1 usr/l=2"},
		"through a symlink":        {[]string{"usr/bin/ bin->usr/bin up->../../usr", "bin/a=2 up/b=2"}, "usr/b=2 usr/bin/a=2"},
		"hard link outlives":       {[]string{"usr/a=1 usr/b=>usr/a", "usr/c=>usr/a usr/a=2"}, "usr/a=2 usr/b=1 usr/c=1"},
		"device":                   {[]string{"usr/a=1 usr/k=1", "usr/a! usr/b=>usr/a"}, "usr/k=1"},
		"python is added":          {[]string{"usr/bin/python3=3"}, "usr/bin/python->python3 usr/bin/python3=3"},
		"the image's python stays": {[]string{"usr/bin/python3=3 usr/sbin/python=2"}, "usr/bin/python3=3 usr/sbin/python=2"},
	} {
		t.Run(name, func(t *testing.T) {
			store := NewStore(t.TempDir())
			var layers [][]byte
			for _, entries := range test.layers {
				layers = append(layers, layer(t, strings.Fields(entries)...))
			}
			_, err := importLayers(t, store, "x", layers...)
			must(t, err)
			if got := contents(t, get(t, store, "x")); got != test.want {
				t.Errorf("got %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestModes(t *testing.T) {
	store := NewStore(t.TempDir())
	_, err := importLayers(t, store, "x", layer(t, "usr/su=x 6755", "usr/shadow=secret 640", "usr/mine=x 600 1000", "usr/ro/ 555", "usr/ro/a=x 444",
		"usr/closed/ 700", "usr/closed/a=x 644", "usr/b=>usr/closed/a", "usr/c=>usr/b", "usr/tmp/ 1777"))
	must(t, err)
	root := unpacked(t, get(t, store, "x")) + "/usr/"
	stat := func(name string) fs.FileInfo {
		info, err := os.Lstat(root + name)
		must(t, err)
		return info
	}
	for name, want := range map[string]fs.FileMode{
		"su": 0o755, "shadow": 0, "mine": 0o644, "ro/a": 0o444, "b": 0o644, "closed": fs.ModeDir, "tmp": fs.ModeDir | 0o755,
	} {
		if got := stat(name).Mode(); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if _, err := os.Lstat(root + "closed/a"); err == nil || stat("shadow").Size() != 0 {
		t.Error("what the sandbox may not read was kept")
	}
	if !os.SameFile(stat("b"), stat("c")) || !stat("b").ModTime().Equal(modified) {
		t.Error("a hard link or a time was lost")
	}
}

func TestEntriesLeaveRoomForMounts(t *testing.T) {
	store := NewStore(t.TempDir())
	_, err := importLayers(t, store, "x", layer(t, "usr/a", "bin->usr/bin", "srv/", "mnt->usr", "tmp/a", "proc/a", "dev/a", ".skilld/a",
		"home/node/a", "home/skill=file", "etc/passwd=root:x:0:0\nnode:x:1000:1000"))
	must(t, err)
	image := get(t, store, "x")
	root := unpacked(t, image)
	want := []sandbox.Entry{{Path: "/bin", Link: "usr/bin"}, {Path: "/etc", Source: root + "/etc"}, {Path: "/mnt"}, {Path: "/run"}, {Path: "/srv"},
		{Path: "/usr", Source: root + "/usr"}, {Path: "/home/node", Source: root + "/home/node"}, {Path: "/home/skill"}}
	if !slices.EqualFunc(image.Root.Entries, want, func(a, b sandbox.Entry) bool { return a.Path == b.Path && a.Link == b.Link && a.Source == b.Source }) {
		t.Errorf("got %+v", image.Root.Entries)
	}
	if got, _ := os.ReadFile(root + "/etc/passwd"); string(got) != "root:x:0:0\nskill:x:1000:1000:skill:/home/skill:/bin/sh\n" {
		t.Errorf("passwd is %q", got)
	}
}

func TestBadLayersLeaveNothing(t *testing.T) {
	for _, test := range []struct{ entries, code, text string }{
		{"../a", "invalid_image", "outside"},
		{"usr/a=>../a", "invalid_image", "outside"},
		{"usr/a=>/etc/passwd", "invalid_image", "no file of the image"},
		{"usr/d/ usr/a=>usr/d", "invalid_image", "no file of the image"},
		{"a->b b->a a/x", "invalid_image", "loop"},
		{"a a/x", "invalid_image", "is a file"},
		{strings.Repeat("d/", 200) + "a", "invalid_image", "deep"},
		{strings.Repeat("n", 256), "invalid_image", "longer"},
		{strings.Repeat("a/ ", 301), "image_too_large", "300 files"},
		{"a=" + strings.Repeat("0", 2<<20), "image_too_large", "1 MiB"},
	} {
		store := NewStore(t.TempDir())
		store.limits.Entries, store.limits.Bytes = 300, 1<<20
		_, err := importLayers(t, store, "x", layer(t, strings.Fields(test.entries)...))
		wantCode(t, err, test.code, test.text)
		wantEmpty(t, store)
	}
}

func TestNoEntryReachesOutside(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/a", []byte("mine"), 0o600))
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	store, accepted := NewStore(t.TempDir()), 0
	for range 40 {
		var entries []string
		for range 5 {
			entries = append(entries, pick("", "a/", "b/", "etc/")+pick("a", "b", "etc", "home", "passwd", ".wh.a", ".wh..wh..opq")+
				pick("=x", "/", "->"+outside, "->"+outside+"/a", "->"+strings.Repeat("../", 20)+outside, "=>b/a"))
		}
		if _, err := importLayers(t, store, "x", layer(t, "b->"+outside, "b/a=x"), layer(t, entries...)); err == nil {
			accepted++
		}
		left, _ := os.ReadDir(outside)
		if data, _ := os.ReadFile(outside + "/a"); len(left) != 1 || string(data) != "mine" {
			t.Fatalf("%q changed the host", entries)
		}
	}
	if accepted < 5 {
		t.Errorf("only %d images were unpacked", accepted)
	}
}
