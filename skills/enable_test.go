package skills

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

func (s site) set(name string, enabled bool) {
	s.Helper()
	installed, err := s.manager().SetEnabled(s.Context(), name, enabled)
	must(s, err)
	equal(s.T, installed.Enabled, enabled)
}

func TestDisableKeepsTheRestOfTheFile(t *testing.T) {
	const before = "\ufeff{\r\n  \"mcpServers\": {\"z\": {\"env\": \"$KEY\xe9\", \"n\": 1.10}, \"a\": {}},\r\n  \"skills\": {\"BASE\": {\"x\": 1, \"enabled\": true}}\r\n}"
	s := newSite(t, files{"real.json": before, stateFileName: "-> real.json"})
	must(t, os.Chmod(s.dir+"/real.json", 0o640))
	s.set("base", false)
	equal(t, s.read("real.json"), strings.Replace(before, "true", "false", 1))
	s.set("public/base", true)
	equal(t, s.read("real.json"), before)
	info, err := os.Stat(s.dir + "/real.json")
	must(t, err)
	equal(t, info.Mode(), os.FileMode(0o640))
	equal(t, s.read("s/"+stateFileName), "")
}

func TestEnableChangesEveryFileThatDisables(t *testing.T) {
	s := newSite(t, files{stateFileName: off("base"), "s/public/" + stateFileName: off("Base"), "s/skill.json": `{"skills": {"base": {}}}`})
	m := s.manager()
	m.Approve = func(string, string) error { return errors.New("no") }
	_, err := m.SetEnabled(t.Context(), "base", true)
	equal(t, []any{fmt.Sprint(err), s.read(stateFileName)}, []any{"no", off("base")})
	s.set("base", true)

	files{stateFileName: off("base") + ","}.writeTo(t, s.dir)
	_, err = s.manager().SetEnabled(t.Context(), "base", true)
	wantRefusal(t, err, "state_file_broken", stateFileName+":1")
	equal(t, s.read(stateFileName), off("base")+",")
}

func TestConcurrentDisablesAllCount(t *testing.T) {
	f := files{}
	for i := range 8 {
		f[fmt.Sprintf("s/custom/s%d/SKILL.md", i)] = md(fmt.Sprint("s", i))
	}
	s := newSite(t, f)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() { s.set(fmt.Sprint("s", i), false) })
	}
	all.Wait()
	equal(t, strings.Count(s.read("s/"+stateFileName), "false"), 8)
}

const workspaceManifest = `{"schema_version": "workspace-skill-manifest.v1", "version": 7, "skills": {
  "on": {"enabled": true, "channels": ["all"], "config": {"k": 1}},
  "folder": {"enabled": false},
  "chat": {"enabled": true, "channels": ["Discord", "console"]}}}`

func qwenWorkspace(t *testing.T, manifest string) string {
	return files{
		"w/skill.json": manifest, "w/skills/on/SKILL.md": md("on"), "w/skills/folder/SKILL.md": md("off"),
		"w/skills/chat/SKILL.md": md("chat"), "w/skills/new/SKILL.md": md("new"), "other/x/SKILL.md": md("x"),
	}.write(t)
}

func TestQwenPawWorkspace(t *testing.T) {
	dir := qwenWorkspace(t, workspaceManifest)
	for source, want := range map[string]string{
		"/w/skills":        "chat@public/chat new@public/new! off@public/folder! on@public/on x@o/x",
		"/w":               "chat@public/skills/chat new@public/skills/new! off@public/skills/folder! on@public/skills/on x@o/x",
		"/w/skills/folder": "off@public/folder! x@o/x",
	} {
		equal(t, summary(openCatalog(t, Options{}, dir+source, "o="+dir+"/other").Snapshot()), want)
	}
	c := openCatalog(t, Options{}, dir+"/w/skills")
	for profile, want := range map[string]int{"discord": 4, "default": 3} {
		equal(t, len(c.Snapshot().Filter(func(s *Skill) bool { return s.OnChannel(profile) }).Skills), want)
	}

	wantProblems(t, openCatalog(t, Options{Profiles: []string{"default"}}, dir+"/w/skills").Snapshot(),
		"warning public/folder", `warning skill.json: nobody can use 1 of the skills: their channels, ["Discord" "console"]`)

	m, err := NewManager(Options{Sources: c.sources})
	must(t, err)
	for name, enabled := range map[string]bool{"new": true, "off": true, "on": false} {
		_, err := m.SetEnabled(t.Context(), name, enabled)
		must(t, err)
	}
	equal(t, summary(c.Snapshot()), "chat@public/chat new@public/new off@public/folder on@public/on!")
	after := site{t, dir}.read("w/skill.json")
	if !strings.Contains(after, `"on": {"enabled": false, "channels": ["all"], "config": {"k": 1}}`) || strings.Contains(after, `"version": 7,`) {
		t.Error(after)
	}
}

func TestOtherFilesNamedLikeTheManifest(t *testing.T) {
	for manifest, disabled := range map[string]int{
		`{"name": "a tool's own file", "skills": ["on"]}`:                     0,
		`{"schema_version": "skill-pool-manifest.v1", "skills": {"on": {}}}`:  0,
		`{"skills": {"on": {"enabled": true, "channels": "discord"}}}`:        4,
		`{"schema_version": "workspace-skill-manifest.v1", "skills": ["on"]}`: 4,
		workspaceManifest + ",": 4,
	} {
		s := openCatalog(t, Options{}, qwenWorkspace(t, manifest)+"/w/skills").Snapshot()
		equal(t, []int{strings.Count(summary(s), "!"), len(s.Problems)}, []int{disabled, 1 + disabled/4}) // one is of the name "off"
	}
	s, _ := files{"s/SKILL.md": md("s"), "s/skill.json": "{"}.load(t)
	equal(t, summary(s), "s@public/s")
}

func TestEntryWithoutEnabledWarns(t *testing.T) {
	s, _ := files{"s/a/SKILL.md": md("a"), stateFileName: `{"skills": {"a": {"enable": false}}}`}.load(t)
	wantProblems(t, s, `warning public/a/SKILL.md: its entry in extensions_config.json has no "enabled"`)
}
