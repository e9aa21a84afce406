package skills

import (
	"path/filepath"
	"testing"
)

func off(name string) string { return `{"skills": {"` + name + `": {"enabled": false}}}` }

func TestWhereStateIsFound(t *testing.T) {
	const on = `{"mcpServers": {}, "skills": {"a": {"enabled": true}, "b": {}}}`
	for _, c := range []struct{ skills, disabling, enabling string }{
		{"s/public", "", "s/"},
		{"s/public", "s/", ""},
		{"s", "s/", ""},
		{"s", "", "s/"},
	} {
		s, _ := files{
			c.skills + "/a/SKILL.md": md("a"), c.skills + "/b/SKILL.md": md("b"),
			c.disabling + stateFileName: "\ufeff" + off("A"), c.enabling + stateFileName: on,
		}.load(t)
		equal(t, summary(s), "a@public/a! b@public/b")
		wantProblems(t, s)
	}
}

func TestStateFilesAreListedBeforeTheyExist(t *testing.T) {
	s, dir := files{"s/public/a/SKILL.md": md("a")}.load(t)
	var want []string
	for _, name := range []string{stateFileName, manifestName} {
		for _, folder := range []string{"/s/public/", "/s/", "/", "/s/custom/"} {
			want = append(want, dir+folder+name)
		}
	}
	equal(t, s.StateFiles, want)
}

func TestNamedStateFileReplacesTheSearch(t *testing.T) {
	dir := files{"a/SKILL.md": md("a"), "b/SKILL.md": md("b"), stateFileName: off("a"), "mine.json": off("b")}.write(t)
	s := openCatalog(t, Options{StateFile: dir + "/mine.json"}, dir).Snapshot()
	equal(t, summary(s), "a@public/a b@public/b!")
	equal(t, s.StateFiles, []string{dir + "/mine.json", dir + "/skill.json", filepath.Dir(dir) + "/skill.json"})

	s = openCatalog(t, Options{StateFile: dir + "/typo.json"}, dir).Snapshot()
	equal(t, summary(s), "a@public/a! b@public/b!")
	wantProblems(t, s, "error typo.json: the file cannot be read: no such file")
}

func TestFaultyStateFailsClosed(t *testing.T) {
	for content, want := range map[string]string{
		"":                                     ":1: it is not valid JSON",
		"{\n\"skills\": {},\n}":                ":3: it is not valid JSON",
		"{\"skills\":\n{\"x\": false}}":        ":2: a JSON bool does not fit",
		`{"skills": {"x": {"enabled": "no"}}}`: ":1: a JSON string does not fit",
		fifo:                                   ": the file cannot be read",
		"-> gone":                              ": the file cannot be read",
	} {
		s, _ := files{"s/a/SKILL.md": md("a"), stateFileName: content}.load(t)
		wantProblems(t, s, "error "+stateFileName+want)
		_, err := s.Lookup("a")
		wantRefusal(t, err, "skill_disabled", stateFileName+want)
	}
}

func TestStateReachesOtherSourcesByName(t *testing.T) {
	dir := files{"near/s/a/SKILL.md": md("a"), "far/s/b/SKILL.md": md("b"), "far/s/c/SKILL.md": md("c")}.write(t)
	c := openCatalog(t, Options{}, dir+"/near/s", "far="+dir+"/far/s")
	files{"near/" + stateFileName: off("b")}.writeTo(t, dir)
	equal(t, summary(c.Snapshot()), "a@public/a b@far/b! c@far/c")
	files{"near/" + stateFileName: off("b") + ","}.writeTo(t, dir)
	equal(t, summary(c.Snapshot()), "a@public/a! b@far/b! c@far/c")
}

func TestDisablingAFolderNameWarns(t *testing.T) {
	s, _ := files{"s/folder/SKILL.md": md("a"), stateFileName: off("folder")}.load(t)
	wantProblems(t, s, "warning", `warning public/folder/SKILL.md:2: extensions_config.json disables "folder"`)
}
