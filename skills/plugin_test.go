package skills

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// pluginOf is "root: shared items", as paths in the source.
func pluginOf(t *testing.T, s *Snapshot, name string) string {
	t.Helper()
	skill, err := s.Find(name)
	must(t, err)
	var items []string
	for _, item := range skill.PluginFiles {
		items = append(items, strings.TrimPrefix(item.Container, skill.Plugin+"/")+map[bool]string{true: "/"}[item.Dir])
	}
	slices.Sort(items)
	return strings.TrimSpace(strings.TrimPrefix(skill.Plugin, "/mnt/skills/") + ": " + strings.Join(items, " "))
}

func TestWhatAPluginShares(t *testing.T) {
	s, _ := files{
		"s/.claude-plugin/marketplace.json": "{}", "s/README.md": "", "s/loose/SKILL.md": md("loose"), "outside/x": "",

		"s/p/.claude-plugin/plugin.json": "{}", "s/p/.claude-plugin/.env": "", "s/p/.env": "", "s/p/.git/config": "", "s/p/.mcp.json": "",
		"s/p/skills/a/SKILL.md": md("a"), "s/p/skills/a/lib": "-> ../../lib", "s/p/skills/broken/SKILL.md": "", "s/p/skills/common/x.md": "",
		"s/p/lib/.gitkeep": "", "s/p/lib/deep/x.py": "", "s/p/node_modules/.bin/x": "", "s/p/package.json": "",
		"s/p/server/app/x.js": "", "s/p/server/conf/.env": "", "s/p/server/conf/x.json": "", "s/p/run/pipe": fifo,
		"s/p/alias.py": "-> lib/deep/x.py", "s/p/env": "-> .env", "s/p/out": "-> ../../outside", "s/p/peek": "-> skills/broken/SKILL.md",
		"s/p/inner/.claude-plugin/plugin.json": "{}", "s/p/inner/x.py": "",

		"s/bare/skills/b/SKILL.md": md("b"), "s/bare/x.py": "",
		"s/self/SKILL.md": md("self"), "s/self/.claude-plugin/plugin.json": "{}", "s/self/x.py": "", "s/self/skills/c/SKILL.md": md("c"),
	}.load(t)
	wantProblems(t, s, "error public/p/skills/broken/SKILL.md")
	for name, want := range map[string]string{
		"a":     "public/p: .claude-plugin/plugin.json alias.py lib/ node_modules/ package.json server/app/ server/conf/x.json skills/common/",
		"b":     "public/bare: x.py",
		"loose": ":",
		"self":  "public/self:",
		"c":     "public/self:",
	} {
		equal(t, pluginOf(t, s, name), want)
	}
}

func TestAPluginEndsAtTheSource(t *testing.T) {
	dir := files{"p/.claude-plugin/plugin.json": "{}", "p/x.py": "", "p/skills/a/SKILL.md": md("a"), "s/a": "-> ../p/skills/a"}.write(t)
	for source, want := range map[string]string{"p": "public: .claude-plugin/plugin.json x.py", "p/skills": ":", "p/skills/a": ":", "s": ":"} {
		equal(t, pluginOf(t, openCatalog(t, Options{}, dir+"/"+source).Snapshot(), "a"), want)
	}
}

func TestSharedFilesFollowChanges(t *testing.T) {
	dir := files{".claude-plugin/plugin.json": "{}", "lib/x.py": "", "y.py": "", "skills/a/SKILL.md": md("a")}.write(t)
	c := openCatalog(t, Options{Watch: true}, dir)
	before := c.Snapshot()
	files{"new": ""}.writeTo(t, dir)
	must(t, os.Rename(dir+"/new", dir+"/y.py"))
	if c.Snapshot() == before {
		t.Error("a sandbox that was made ahead would show the replaced file")
	}
	files{"lib/.env": ""}.writeTo(t, dir)
	equal(t, pluginOf(t, c.Snapshot(), "a"), "public: .claude-plugin/plugin.json lib/x.py y.py")
	for i := range maxShared {
		files{fmt.Sprint(i): ""}.writeTo(t, dir)
	}
	wantProblems(t, c.Snapshot(), "warning public: only the first 256")
	equal(t, len(c.Snapshot().Skills[0].PluginFiles), maxShared)
}
