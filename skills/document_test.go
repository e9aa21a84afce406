package skills

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	clean := "---\nname: a\ndescription: |\n  Café\n  two\n---\n\nOne\n---\nTwo\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for form, content := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\ufeff" + clean,
		"no last newline": strings.TrimSpace(clean),
		"UTF-16":          utf16,
		"blank lines":     "\n \n" + clean + " \n\n",
		"comments on top": "<!-- Licence\n---\nname: b\n-->\n\n<!-- lint --> \n" + clean,
		"trailing spaces": strings.Replace(clean, "---\n", "--- \n", 2),
	} {
		t.Run(form, func(t *testing.T) {
			s, _ := files{"s/a/SKILL.md": content}.load(t)
			wantProblems(t, s)
			equal(t, s.Skills[0].Description, "Café\ntwo")
			body, _, err := s.Skills[0].Instructions()
			must(t, err)
			equal(t, body, "One\n---\nTwo\n")
		})
	}
}

func TestDescriptionsThatNeedQuotes(t *testing.T) {
	for written, want := range map[string]string{
		`Use when: the user says "a: b" or \n`: `Use when: the user says "a: b" or \n`,
		"Use when: issue #12 is open":          "Use when: issue #12 is open",
		"Use it for:":                          "Use it for:",
		"First line\n  triggers: a, b\n  end":  "First line triggers: a, b end",
		"\n  Use when: asked":                  "Use when: asked",
		"[Beta] Does things":                   "[Beta] Does things",
		"[TODO: say what it does]":             "[TODO: say what it does]",
		`"Fast" and good`:                      `"Fast" and good`,
		"`x` does things":                      "`x` does things",
		"!count tallies rows":                  "!count tallies rows",
		"! Mind this":                          "! Mind this",
		"!!! Mind this":                        "!!! Mind this",
		"!count":                               "!count",
		"!count: tallies\n  rows":              "!count: tallies rows",
		"&copy; notices":                       "&copy; notices",
		"&more of it":                          "&more of it",
		"*.csv":                                "*.csv",
		"#1 in sales":                          "#1 in sales",
		"> 100 rows":                           "> 100 rows",
		"| a | b | tables":                     "| a | b | tables",
		"@mentions":                            "@mentions",
		"% of rows":                            "% of rows",
		"- and so on":                          "- and so on",
		"**Bold** start":                       "**Bold** start",
	} {
		s, _ := files{"s/a/SKILL.md": "---\ndescription: " + written + "\nname: A\n---\n"}.load(t)
		line := 3 + strings.Count(written, "\n")
		wantProblems(t, s,
			`warning public/a/SKILL.md:2: the value of "description" needs quotes`,
			fmt.Sprintf(`warning public/a/SKILL.md:%d: the name "A" should be lower-case`, line),
			fmt.Sprintf(`warning public/a/SKILL.md:%d: the name "A" is not the folder's`, line))
		equal(t, s.Skills[0].Description, want)
	}
}

func TestDescriptionsKeepTheirWords(t *testing.T) {
	for written, want := range map[string]string{
		"Fix issue #12 now":             "Fix issue #12 now",
		"Counts\n  the # of rows":       "Counts the # of rows",
		"One\n  # a comment":            "One",
		"One\n\n  two # three":          "One two # three",
		"# a comment\n  One":            "One",
		`"One" # a comment`:             "One",
		"> # a comment\n  One # two":    "One # two",
		"!!str One":                     "One",
		"&text One\nsummary: *text":     "One",
		"*text":                         "Shared",
		"Q&A! In C#\n\n  and elsewhere": "Q&A! In C#\nand elsewhere",
	} {
		s, _ := files{"s/a/SKILL.md": "---\nname: a # a comment\nfirst: &text Shared\nsecond: *text\ndescription: " + written + "\n---\n"}.load(t)
		equal(t, summary(s), "a@public/a")
		equal(t, s.Skills[0].Description, want)
	}
}

func TestLenientLoading(t *testing.T) {
	for head, want := range map[string]string{
		"description: d":                                     ":1: the frontmatter has no name",
		"name: a\ndescription: Fix issue #12":                `:3: other tools end the description at " #"`,
		"name: b\nname: a\ndescription: d":                   `:3: the key "name" is repeated`,
		"name: a\ndescription: d\nargument-hint: [a] [b]":    `:4: the value of "argument-hint" needs quotes`,
		"name: a\ndescription: d\nmetadata: [x]":             ":4: metadata has a shape",
		"name: a\ndescription: " + strings.Repeat("é", 1025): ":3: the description has 1025 characters",
	} {
		s, _ := files{"s/a/SKILL.md": "---\n" + head + "\n---"}.load(t)
		equal(t, summary(s), "a@public/a")
		wantProblems(t, s, "warning public/a/SKILL.md"+want)
	}
}

func TestFieldsAreKept(t *testing.T) {
	s, _ := files{"s/a/SKILL.md": `---
name: a
description: d
license: MIT
compatibility: {python: ">=3.9"}
metadata: &m
  version: 1.10
  deep: {list: [1, 2.5, true, null], 7: .inf, day: 2025-01-02}
requires: [{capability: x}]
more: {<<: *m, deep: own}
---
`}.load(t)
	wantProblems(t, s)
	a := s.Skills[0]
	got, err := json.Marshal([]any{a.License, a.Compatibility, a.Metadata, a.Extra})
	must(t, err)
	equal(t, string(got), `["MIT",{"python":"\u003e=3.9"},`+
		`{"deep":{"7":".inf","day":"2025-01-02","list":[1,2.5,true,null]},"version":"1.10"},`+
		`{"more":{"deep":"own","version":"1.10"},"requires":[{"capability":"x"}]}]`)
}

func TestAllowedTools(t *testing.T) {
	for _, written := range []string{
		"Read Bash(gh issue:*) Bash(a, b)",
		"Read, Bash(gh issue:*),Bash(a, b)",
		"\n- Read\n- Bash(gh issue:*)\n- Bash(a, b)",
		`[Read, Bash(gh issue:*), "Bash(a, b)"]`,
	} {
		s, _ := files{"s/a/SKILL.md": "---\nname: a\ndescription: d\nallowed-tools: " + written + "\n---\n"}.load(t)
		wantProblems(t, s)
		equal(t, s.Skills[0].AllowedTools, []string{"Read", "Bash(gh issue:*)", "Bash(a, b)"})
	}
}

func TestBrokenSkillIsReportedAndAffectsNoOther(t *testing.T) {
	bomb := "---\nname: bad\ndescription: d\nk0: &k0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("k%d: &k%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*k%d,", i-1), 9))
	}
	wide := "---\nx: &x " + strings.Repeat("y", 100_000) + "\nz: [" + strings.Repeat("*x,", 100) + "]\n---\n"
	for name, c := range map[string]struct{ content, want string }{
		"empty":          {"", ":1: the file has no frontmatter"},
		"no frontmatter": {"# Title\n---\n", ":1: the file has no frontmatter"},
		"open comment":   {"<!--\n" + md("bad"), ":1: the file has no frontmatter"},
		"Windows-1252":   {"---\nname: bad\ndescription: caf\xe9\n---\n", ":3: the text is not UTF-8"},
		"in the body":    {"\ufeff" + md("bad") + "\x93a\x94\n", ":6: the text is not UTF-8"},
		"after comment":  {"<!--\n-->\n---\nname: [a]\n---\n", ":4: the name is a list"},
		"unclosed":       {"---\nname: bad\n", ":1: the frontmatter has no closing"},
		"no keys":        {"---\n---\n", ":1: the frontmatter has no keys"},
		"no description": {"---\nname: bad\n---\n", ":1: the frontmatter has no description"},
		"open list":      {"---\nname: bad\ndescription: [open\n---\n", ":3: the frontmatter is not valid YAML"},
		"open quote":     {"---\nname: bad\ndescription: \"open\n---\n", ":3: the frontmatter is not valid YAML"},
		"indentation":    {"---\nname: bad\n  description: d\n---\n", ":3: the frontmatter is not valid YAML"},
		"stray key":      {"---\nname: bad\ndescription: d\nmetadata:\n    a: 1\n  b: 2\n---\n", ":6: the frontmatter is not valid YAML"},
		"no-break space": {"---\nname: bad\ndescription:\u00a0d\n---\n", ":3: the frontmatter is not valid YAML: could not find expected ':'; it has a no-break"},
		"list for name":  {"---\nname: [a]\ndescription: d\n---\n", ":2: the name is a list"},
		"control name":   {"---\nname: \"a\\e[2J\"\ndescription: d\n---\n", ":2: the name holds"},
		"alias bomb":     {bomb + "---\n", ":4: the frontmatter is past the limit"},
		"wide aliases":   {wide, ":3: the frontmatter is past the limit"},
		"alias loop":     {"---\nx: &x [*x]\n---\n", ":2: the frontmatter nests deeper"},
		"huge head":      {"---\nx: " + strings.Repeat("y", 300<<10) + "\n---\n", ":1: the frontmatter has no closing --- line within"},
		"huge file":      {md("bad") + strings.Repeat("y", maxFileSize), ": the file cannot be read: it is larger than the limit of 10 MiB"},
		"FIFO":           {fifo, ": the file cannot be read: it is not a regular file"},
		"link out":       {"-> ../good/SKILL.md", ": the file cannot be read: it is a symlink that"},
		"link loop":      {"-> SKILL.md", ": the file cannot be read: too many levels"},
		"dangling link":  {"-> gone", ": the file cannot be read: no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			s, dir := files{"s/bad/SKILL.md": c.content, "s/good/SKILL.md": md("good")}.load(t)
			equal(t, summary(s), "good@public/good")
			wantProblems(t, s, "error public/bad/SKILL.md"+c.want)
			equal(t, s.Failed[0].Dir, dir+"/s/bad")
			_, err := s.Lookup("bad")
			wantRefusal(t, err, "skill_broken", c.want)
		})
	}
}

func TestFileAtTheSizeLimitLoads(t *testing.T) {
	content := md("a") + strings.Repeat("y", maxFileSize-len(md("a")))
	s, _ := files{"s/a/SKILL.md": content}.load(t)
	body, _, err := s.Skills[0].Instructions()
	must(t, err)
	equal(t, strings.HasSuffix(content, "---\n"+strings.TrimSpace(body)), true)
}

func TestAnyFrontmatterFailsOrEncodes(t *testing.T) {
	pieces := []string{
		"\n", "\n", "\n  ", "\n- ", "name: ", "description: ", "metadata: ", "<<: ", "k: ", ": ", "? ", "&a ", "*a", "!!binary ",
		"!!float ", "[", "]", "{", "}", ",", "\"", "'", "|", "#", " ", "\t", "x", "1", ".nan", "~", "\xff", "\x00",
	}
	random := rand.New(rand.NewPCG(1, 2))
	loaded := 0
	for range 5000 {
		head := "description: d\nk: "
		for range random.IntN(10) {
			head += pieces[random.IntN(len(pieces))]
		}
		d := parseDocument([]byte("---\n" + head + "\n---\n"))
		if d.err != nil {
			continue
		}
		loaded++
		if _, err := json.Marshal(d.skill); err != nil {
			t.Fatalf("%q: %v", head, err)
		}
	}
	if loaded < 1000 {
		t.Errorf("only %d of the inputs loaded", loaded)
	}
}
