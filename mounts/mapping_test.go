package mounts

import (
	"slices"
	"strings"
	"testing"
)

func mappingPlan(t *testing.T) (tree, *Plan) {
	h := newTree(t, "repo/skills/one/x.py", "repo/skills/off/SKILL.md", "repo/sub/data.csv", "repo/test", "repo/over/under",
		"repo/rel -> sub/data.csv", "repo/abs -> @/repo/sub/data.csv", "repo/out -> ../loose.csv",
		"repo-extra/a", "reports/r.md", "alias -> repo", "loose.csv", "single")
	return h, h.plan(t, Layout{
		Dir:       "@/alias",
		Skills:    []Skill{{"@/repo/skills/one", "/mnt/skills/p/one", true}, {"@/repo/skills/off", "/mnt/skills/p/off", false}},
		Mounts:    []Mount{{"@/reports", WorkspaceDir + "/over", true}, {"@/single", "/one-file", false}},
		Protected: []Protected{{Host: "@/repo/skills"}},
	})
}

func TestMapping(t *testing.T) {
	h, p := mappingPlan(t)
	for host, want := range map[string]string{
		"@/repo":                     WorkspaceDir,
		"@/alias/sub/new":            WorkspaceDir + "/sub/new",
		"@/repo/skills":              WorkspaceDir + "/skills",
		"@/repo/skills/one/x.py":     "/mnt/skills/p/one/x.py",
		"@/reports/r.md":             WorkspaceDir + "/over/r.md",
		"@/single":                   "/one-file",
		"@/state/w/outputs/a":        OutputsDir + "/a",
		"@/repo-extra/a":             "",
		"@/repo/../loose.csv":        "",
		"@/repo/out":                 "",
		"@/repo/over/under":          "",
		"@/repo/skills/off/SKILL.md": "",
		"@/single/x":                 "",
		"@/state":                    "",
	} {
		if got, ok := p.ContainerPath(h.expand(host)); got != want || ok != (want != "") {
			t.Errorf("ContainerPath(%s) = %q, %v; want %q", host, got, ok, want)
		}
	}
	for container, want := range map[string]string{
		WorkspaceDir + "/":             "@/repo",
		WorkspaceDir + "/over/r.md":    "@/reports/r.md",
		WorkspaceDir + "/overt":        "@/repo/overt",
		"/mnt/skills/p/one/x.py":       "@/repo/skills/one/x.py",
		"/mnt/skills/p/one/../off":     "",
		"/mnt/skills/p/one-more":       "",
		WorkspaceDir + "/skills/off/a": "",
		"/usr/bin":                     "",
		"relative":                     "",
	} {
		if got, ok := p.HostPath(container); got != h.expand(want) || ok != (want != "") {
			t.Errorf("HostPath(%s) = %q, %v; want %q", container, got, ok, want)
		}
	}
}

func TestTranslateArgs(t *testing.T) {
	h, p := mappingPlan(t)
	for _, c := range []struct{ cwd, arg, want, unmounted string }{
		{"repo", "@/repo/sub/data.csv", "W/sub/data.csv", ""},
		{"repo", "--out=@/alias/new/file", "--out=W/new/file", ""},
		{"repo", "@/repo/sub/", "W/sub/", ""},
		{"repo", "@/repo/rel", "W/rel", ""},
		{"repo", "abs", "W/sub/data.csv", ""},
		{"repo", "../reports/new.md", "W/over/new.md", ""},
		{"repo", "../repo/test", "W/test", ""},
		{"repo/sub", "data.csv", "W/sub/data.csv", ""},
		{"repo/sub", "./new", "W/sub/new", ""},
		{"repo/sub", ".", "W/sub", ""},
		{"repo/sub", "new", "", ""},
		{"repo", "test", "", ""},
		{"repo", "rel", "", ""},
		{"repo", ".", "", ""},
		{"repo", "./new", "", ""},
		{"repo", "skills/one/x.py", "", ""},
		{"repo", "", "", ""},
		{"repo/sub", "-", "", ""},
		{"repo/sub", "--name=", "", ""},
		{"repo", "a=@/repo/test", "", ""},
		{"repo", OutputsDir + "/x", "", ""},
		{"repo", "@/absent", "", ""},
		{"repo", "/dev/stdin", "", ""},
		{"repo", "/tmp", "", ""},
		{"repo", "/usr/bin/env", "", ""},
		{"repo", "/etc", "", ""},
		{"repo", "--in=@/loose.csv", "", "@/loose.csv"},
		{"repo", "out", "", "out"},
		{"repo", "skills/off/SKILL.md", "", "skills/off/SKILL.md"},
		{".", "loose.csv", "", "loose.csv"},
		{".", ".", "", ""},
	} {
		arg, want := h.expand(c.arg), long(c.want)
		if want == "" {
			want = arg
		}
		got, unmounted := p.TranslateArgs([]string{arg}, h.at(c.cwd))
		if !slices.Equal(got, []string{want}) || strings.Join(unmounted, ",") != h.expand(c.unmounted) {
			t.Errorf("%q in %s: got %q, unmounted %q; want %q, %q", c.arg, c.cwd, got, unmounted, want, c.unmounted)
		}
	}
}
