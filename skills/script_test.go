package skills

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func scriptedSkill(t *testing.T) *Skill {
	t.Helper()
	s, _ := files{
		"s/a/SKILL.md":                    md("a"),
		"s/a/scripts/report.py":           "abc",
		"s/a/scripts/report":              "notes",
		"s/a/scripts/both.py":             "",
		"s/a/scripts/both.sh":             "",
		"s/a/scripts/tool":                "#!/bin/sh\n",
		"s/a/scripts/sub/deep.ts":         "",
		"s/a/scripts/sub/report.py":       "",
		"s/a/scripts/__init__.py":         "",
		"s/a/scripts/data.json":           "{}",
		"s/a/scripts/__pycache__/x.pyc":   "",
		"s/a/scripts/node_modules/m/i.js": "",
		"s/a/scripts/.venv/x.py":          "",
		"s/a/scripts/inner/SKILL.md":      md("inner"),
		"s/a/scripts/inner/theirs.py":     "",
		"s/a/scripts/stolen.py":           "-> inner/theirs.py",
		"s/a/scripts/alias.py":            "-> ../lib/core.py",
		"s/a/scripts/escape.py":           "-> ../../../outside.py",
		"s/a/scripts/up":                  "-> ../../..",
		"s/a/scripts/loop":                "-> .",
		"s/a/scripts/pipe.py":             fifo,
		"s/a/lib/core.py":                 "",
		"s/a/report.py":                   "",
		"outside.py":                      "",
	}.load(t)
	return s.Skills[0]
}

func TestFiles(t *testing.T) {
	got, err := scriptedSkill(t).Files(nil)
	must(t, err)
	equal(t, got, Files{
		Scripts: strings.Fields("scripts/alias.py scripts/both.py scripts/both.sh scripts/report.py " +
			"scripts/sub/deep.ts scripts/sub/report.py scripts/tool"),
		Resources: strings.Fields("lib/core.py report.py scripts/__init__.py scripts/data.json scripts/report"),
	})
}

func TestListsAreBounded(t *testing.T) {
	tree := files{"s/SKILL.md": md("s"), "s/scripts/x.py": ""}
	for i := range maxListed + 1 {
		tree[fmt.Sprint("s/assets/", i)] = ""
	}
	s, _ := tree.load(t)
	got, err := s.Skills[0].Files(nil)
	must(t, err)
	equal(t, []any{got.Scripts, len(got.Resources), got.Truncated}, []any{[]string{"scripts/x.py"}, maxListed, true})
}

func TestScript(t *testing.T) {
	skill := scriptedSkill(t)
	const location = "/mnt/skills/public/a/scripts/report.py"
	for _, ref := range []string{"scripts/report.py", "./scripts/report.py", "scripts/report", "report.py", "report", location} {
		got, err := skill.Script(ref, nil)
		must(t, err)
		equal(t, got, &Script{
			Path: "scripts/report.py", Location: location,
			SHA256:   "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
			Commands: [][]string{{"python3", location}, {"python", location}},
		})
	}
	for ref, want := range map[string]string{
		"sub/report": "sub/report.py", "deep": "sub/deep.ts", "deep.ts": "sub/deep.ts", "tool": "tool", "alias": "alias.py",
	} {
		got, err := skill.Script(ref, nil)
		must(t, err)
		equal(t, got.Path, "scripts/"+want)
	}
}

func TestScriptRefusals(t *testing.T) {
	skill := scriptedSkill(t)
	for ref, want := range map[string][2]string{
		"both":                           {"script_ambiguous", "scripts/both.py or scripts/both.sh"},
		"tol":                            {"script_not_found", "did you mean scripts/tool?"},
		"zzzzzzzz":                       {"script_not_found", "it has scripts/alias.py, "},
		"sub":                            {"script_not_found", ""},
		"inner/theirs.py":                {"script_not_found", ""},
		"stolen.py":                      {"script_not_found", ""},
		"lib/core.py":                    {"script_not_allowed", "`scripts`"},
		"core":                           {"script_not_allowed", "lib/core.py"},
		"/mnt/skills/public/a/report.py": {"script_not_allowed", "`scripts`"},
		"escape.py":                      {"script_not_allowed", "symlink"},
		"up/outside.py":                  {"script_not_allowed", "symlink"},
		"data.json":                      {"script_not_runnable", "neither a #! line"},
		"pipe.py":                        {"script_not_runnable", "not a regular file"},
		"scripts/../lib/core.py":         {"invalid_script", `".."`},
		"/mnt/skills/public/ab/x.py":     {"invalid_script", "not inside"},
		"":                               {"invalid_script", ""},
		"x\x00":                          {"invalid_script", ""},
	} {
		_, err := skill.Script(ref, nil)
		wantRefusal(t, err, want[0], want[1])
		if strings.Contains(fmt.Sprint(err), skill.Dir) {
			t.Errorf("a host path is in %v", err)
		}
	}
	must(t, os.Truncate(skill.Dir+"/scripts/tool", maxScriptSize+1))
	_, err := skill.Script("tool", nil)
	wantRefusal(t, err, "script_too_large", "256 MiB")
}

func TestScriptPatterns(t *testing.T) {
	skill := scriptedSkill(t)
	got, err := skill.Script("core", []string{"lib/*.py"})
	must(t, err)
	equal(t, got.Path, "lib/core.py")
	_, err = skill.Script("tool", []string{})
	wantRefusal(t, err, "script_not_allowed", "`scripts`")
	_, err = skill.Script("tool", []string{"["})
	wantRefusal(t, err, "invalid_pattern", `"["`)
}
