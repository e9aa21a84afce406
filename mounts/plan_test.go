package mounts

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"skilld/internal/subpath"
	"skilld/sandbox"
)

// describe lists a plan's mounts, but for the workspace's own. W is the cwd.
func describe(t *testing.T, h tree, p *Plan) []string {
	t.Helper()
	mounts, err := p.Mounts()
	check(t, err)
	var lines []string
	for _, m := range mounts {
		kind := "ro"
		switch {
		case m.Kind == sandbox.Pin:
			kind = "pin"
		case m.Kind == sandbox.Hide:
			kind = "hide"
		case m.View != nil:
			kind = "gate"
		case m.Writable && subpath.Within(m.Source, h.at("state/w")):
			continue
		case m.Writable:
			kind = "rw"
		}
		lines = append(lines, kind+" "+short(m.Target))
	}
	return lines
}

func TestPlan(t *testing.T) {
	h := newTree(t, "repo/a/skills/one/in/deep/", "repo/a/skills/one/x.py", "repo/a/skills/one/in/far -> @/other",
		"repo/a/skills/two/data/", "repo/lib/real/", "repo/etc/conf.yaml", "repo/etc/token",
		"repo/conf -> etc/conf.yaml", "repo/hop -> lib", "repo/a/skills/linked -> ../../hop/real", "repo/data/sub/", "other/f")
	one := Skill{"@/repo/a/skills/one", "/mnt/skills/p/one", true}
	two := Skill{"@/repo/a/skills/two", "/mnt/skills/p/two", false}
	in := Skill{one.Host + "/in", one.Container + "/in", true}
	inHidden := Skill{in.Host, in.Container, false}
	deep := Skill{in.Host + "/deep", in.Container + "/deep", true}
	source := Protected{Host: "@/repo/a/skills"}
	const none = "hide /mnt/skills"
	for name, c := range map[string]struct {
		layout Layout
		want   []string
	}{
		"no skill":       {Layout{Skills: []Skill{two}}, []string{none}},
		"only visible":   {Layout{Skills: []Skill{one, two}}, []string{"ro /mnt/skills/p/one"}},
		"nested visible": {Layout{Skills: []Skill{in, one}}, []string{"ro /mnt/skills/p/one"}},
		"visible in invisible in visible": {Layout{Skills: []Skill{one, inHidden, deep}},
			[]string{"ro /mnt/skills/p/one/in/deep", "ro /mnt/skills/p/one/x.py"}},
		"nested behind a symlink": {Layout{Skills: []Skill{one, {"@/other", one.Container + "/in/far", true}}},
			[]string{"ro /mnt/skills/p/one/in/deep", "ro /mnt/skills/p/one/in/far", "ro /mnt/skills/p/one/x.py"}},
		"nested invisible":     {Layout{Skills: []Skill{one, inHidden}}, []string{"ro /mnt/skills/p/one", "hide /mnt/skills/p/one/in"}},
		"visible in invisible": {Layout{Skills: []Skill{inHidden, deep}}, []string{"ro /mnt/skills/p/one/in/deep"}},
		"one folder, two names": {Layout{Skills: []Skill{one, {one.Host, "/mnt/skills/c/alias", false}}},
			[]string{"ro /mnt/skills/p/one"}},
		"source in the cwd": {Layout{Dir: "@/repo", Skills: []Skill{one, two}, Protected: []Protected{source}},
			[]string{"ro /mnt/skills/p/one", "rw W", "pin W/a", "ro W/a/skills", "hide W/a/skills/two"}},
		"cwd in a source": {Layout{Dir: one.Host, Protected: []Protected{source}}, []string{none, "ro W"}},
		"symlinked skill": {Layout{
			Dir: "@/repo", Skills: []Skill{{"@/repo/lib/real", "/mnt/skills/p/linked", true}},
			Protected: []Protected{source, {Host: "@/repo/a/skills/linked"}},
		}, []string{"ro /mnt/skills/p/linked", "rw W", "pin W/a", "ro W/a/skills", "pin W/hop", "pin W/lib", "ro W/lib/real"}},
		"symlinked configuration": {Layout{Dir: "@/repo", Protected: []Protected{{Host: "@/repo/conf"}}},
			[]string{none, "rw W", "pin W/conf", "pin W/etc", "ro W/etc/conf.yaml"}},
		"secrets in a read-only mount": {Layout{Mounts: []Mount{{"@", "/all", false}}, Protected: []Protected{{Host: "@/repo/etc/token", As: Secret}}},
			[]string{"ro /all", "hide /all/repo/etc/token", "hide /all/state", none}},
		"mount in an invisible skill": {Layout{Skills: []Skill{two}, Mounts: []Mount{{two.Host + "/data", "/d", false}}},
			[]string{"hide /d", none}},
		"way to another mount": {Layout{Dir: "@/repo", Mounts: []Mount{{"@/repo/hop/real", "/r", false}}},
			[]string{none, "rw W", "pin W/hop", "pin W/lib", "pin W/lib/real", "ro /r"}},
		"another profile's mount": {Layout{Dir: "@/repo", Protected: []Protected{{Host: "@/repo/data", As: Pinned}}},
			[]string{none, "rw W", "pin W/data"}},
		"nested mounts": {Layout{Mounts: []Mount{{"@/other", "/r/data/sub", false}, {"@/repo", "/r", true}}},
			[]string{none, "rw /r", "pin /r/data", "ro /r/data/sub"}},
		"file in the workspace": {Layout{Mounts: []Mount{{"@/other/f", WorkspaceDir + "/x/f", false}}},
			[]string{none, "pin W/x", "ro W/x/f"}},
		"absent but harmless": {Layout{Dir: "@/repo", Protected: []Protected{source, {Host: "@/repo/ext.json", Optional: true}, {Host: "@/repo/a/skills/x"}}},
			[]string{none, "rw W", "pin W/a", "ro W/a/skills"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := describe(t, h, h.plan(t, c.layout)); !slices.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestBadLayouts(t *testing.T) {
	h := newTree(t, "d/file", "d/link -> sub", "d/sub/", "loop -> loop", "skill/")
	at := func(targets ...string) Layout {
		var l Layout
		for _, target := range targets {
			l.Mounts = append(l.Mounts, Mount{Host: "@/d", Container: target})
		}
		return l
	}
	for _, c := range []struct {
		layout     Layout
		code, text string
	}{
		{at("data"), "invalid_mount", "must start with /"},
		{at("/a/../b/"), "invalid_mount", `write "/b"`},
		{at("/a\x00"), "invalid_mount", "NUL"},
		{at("/a", "/a"), "invalid_mount", "two mounts"},
		{at("/"), "invalid_mount", "cannot be /"},
		{at("/proc/x"), "invalid_mount", "/proc"},
		{at("/dev"), "invalid_mount", "/dev"},
		{at("/.skilld"), "invalid_mount", "/.skilld"},
		{at("/mnt"), "invalid_mount", "skills_path"},
		{at("/mnt/skills/x"), "invalid_mount", "skills_path"},
		{at(OutputsDir), "invalid_mount", "workspace"},
		{at("/a", "/a/missing"), "invalid_mount", "must be a folder"},
		{at("/a", "/a/file"), "invalid_mount", "must be a folder"},
		{at("/a", "/a/link"), "invalid_mount", "no symlink"},
		{Layout{SkillsPath: "/tmp/skills"}, "invalid_mount", "collides with /tmp"},
		{Layout{Mounts: []Mount{{Host: "@/nope", Container: "/a"}}}, "invalid_mount", "no such file"},
		{Layout{Mounts: []Mount{{Host: "@/loop", Container: "/a"}}}, "invalid_mount", "too many"},
		{Layout{Mounts: []Mount{{Container: "/a"}}}, "invalid_mount", "no host_path"},
		{Layout{Dir: "@/d/file"}, "invalid_mount", "not a folder"},
		{Layout{Dir: "@/d", Mounts: []Mount{{Host: "@/d", Container: WorkspaceDir + "/new"}}}, "invalid_mount", "create it"},
		{Layout{Dir: "@/state/w"}, "protected_path", "private"},
		{Layout{Dir: "@/skill", Skills: []Skill{{"@/skill", "/mnt/skills/p/s", false}}}, "protected_path", "disabled"},
		{Layout{Dir: "@/d", Protected: []Protected{{Host: "@/d/x/token", As: Secret}}}, "protected_path_missing", "could create"},
	} {
		_, err := New(h.layout(c.layout))
		if codeOf(err) != c.code || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%+v: got %v, want %s with %q", c.layout, err, c.code, c.text)
		}
	}
}

func TestMountPointIsNeverMadeThroughALink(t *testing.T) {
	h := newTree(t, "d/", "victim/", "state/w/work/x -> @/victim")
	_, err := h.plan(t, Layout{Mounts: []Mount{{Host: "@/d", Container: WorkspaceDir + "/x/y"}}}).Mounts()
	if left, _ := os.ReadDir(h.at("victim")); codeOf(err) != "mount_point_taken" || len(left) > 0 {
		t.Errorf("got %v, and %v on the host", err, left)
	}
}

func BenchmarkPlan(b *testing.B) {
	h := newTree(b, "repo/skills/")
	for _, n := range []int{200, 2000} {
		l := h.layout(Layout{Dir: "@/repo", Protected: []Protected{{Host: "@/repo/skills"}}})
		for i := range n {
			l.Skills = append(l.Skills, Skill{h.at(fmt.Sprint("repo/skills/s", i)), fmt.Sprint("/mnt/skills/p/s", i), i%2 == 0})
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				p, err := New(l)
				check(b, err)
				_, err = p.Mounts()
				check(b, err)
			}
		})
	}
}

func TestHostRootIsRefused(t *testing.T) {
	h := newTree(t, "root -> /")
	for _, l := range []Layout{{Dir: "/"}, {Dir: "@/root"}, {Mounts: []Mount{{"@/root", "/host", false}}}} {
		if _, err := New(h.layout(l)); codeOf(err) != "invalid_mount" || !strings.Contains(err.Error(), "host's root") {
			t.Errorf("%+v: %v", l, err)
		}
	}
}
