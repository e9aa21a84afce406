package mounts

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skilld/internal/refusal"
	"skilld/policy"
)

// tree is a host folder for a test.
type tree string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTree makes a workspace and the items: "dir/", "file" or "link -> target".
// A file holds its own name, and @ in a target stands for the tree.
func newTree(t testing.TB, items ...string) tree {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	h := tree(dir)
	h.make(t, "state/w/work/", "state/w/uploads/", "state/w/outputs/", "state/w/tmp/", "state/w/home/")
	h.make(t, items...)
	return h
}

func (h tree) make(t testing.TB, items ...string) {
	t.Helper()
	for _, item := range items {
		name, target, isLink := strings.Cut(item, " -> ")
		check(t, os.MkdirAll(filepath.Dir(h.at(name)), 0o755))
		switch {
		case isLink:
			check(t, os.Symlink(h.expand(target), h.at(name)))
		case strings.HasSuffix(name, "/"):
			check(t, os.MkdirAll(h.at(name), 0o755))
		default:
			check(t, os.WriteFile(h.at(name), []byte(name), 0o644))
		}
	}
}

func (h tree) at(name string) string { return filepath.Join(string(h), name) }

func (h tree) expand(text string) string { return strings.ReplaceAll(text, "@", string(h)) }

// layout completes l with the workspace, and expands @ in its host paths.
func (h tree) layout(l Layout) Layout {
	out := l
	if out.SkillsPath == "" {
		out.SkillsPath = "/mnt/skills"
	}
	out.Workspace = Workspace{
		Work: h.at("state/w/work"), Uploads: h.at("state/w/uploads"), Outputs: h.at("state/w/outputs"),
		Tmp: h.at("state/w/tmp"), Home: h.at("state/w/home"),
	}
	out.Dir = h.expand(l.Dir)
	out.Skills, out.Mounts = nil, nil
	out.Protected = []Protected{{Host: h.at("state"), As: Secret}}
	for _, s := range l.Skills {
		out.Skills = append(out.Skills, Skill{h.expand(s.Host), s.Container, s.Visible})
	}
	for _, m := range l.Mounts {
		out.Mounts = append(out.Mounts, Mount{h.expand(m.Host), m.Container, m.Writable})
	}
	for _, p := range l.Protected {
		out.Protected = append(out.Protected, Protected{h.expand(p.Host), p.As, p.Optional})
	}
	return out
}

func (h tree) plan(t testing.TB, l Layout) *Plan {
	t.Helper()
	p, err := New(h.layout(l))
	check(t, err)
	return p
}

func codeOf(err error) string {
	if err == nil {
		return ""
	}
	_, code := refusal.Of(err)
	return code
}

// dump describes all at and beneath the names, with modes and contents.
func (h tree) dump(t testing.TB, names ...string) []string {
	t.Helper()
	var lines []string
	for _, name := range names {
		_ = filepath.Walk(h.at(name), func(name string, info fs.FileInfo, err error) error {
			if err == nil {
				content, _ := os.Readlink(name)
				if info.Mode().IsRegular() {
					data, _ := os.ReadFile(name)
					content = string(data)
				}
				lines = append(lines, fmt.Sprint(name[len(h):], " ", info.Mode(), " ", content))
			}
			return nil
		})
	}
	return lines
}

// short and long turn WorkspaceDir into W, and back.
func short(text string) string { return strings.ReplaceAll(text, WorkspaceDir, "W") }

func long(text string) string { return strings.ReplaceAll(text, "W", WorkspaceDir) }

// rules compiles lines of the form "deny read,write PATTERN...".
func rules(t testing.TB, lines ...string) *policy.Rules {
	t.Helper()
	var list []policy.Rule
	for i, line := range lines {
		words := strings.Fields(long(line))
		rule := policy.Rule{Mode: policy.Mode(words[0]), Paths: words[2:], File: "rules.yaml", Line: i + 1}
		for op := range strings.SplitSeq(words[1], ",") {
			rule.Operations = append(rule.Operations, policy.Operation(op))
		}
		list = append(list, rule)
	}
	compiled, err := policy.Compile(list)
	check(t, err)
	return compiled
}
