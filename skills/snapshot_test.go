package skills

import (
	"encoding/xml"
	"testing"
)

func TestWhoWinsAName(t *testing.T) {
	s, _ := files{
		"s/public/x/SKILL.md":     md("x"),
		"s/custom/a/b/SKILL.md":   md("x"),
		"s/custom/c/SKILL.md":     md("x"),
		"s/custom/d/SKILL.md":     md("x"),
		"s/custom/z/z/x/SKILL.md": md("x"),
	}.load(t)
	equal(t, summary(s), "x@custom/z/z/x x@custom/c~ x@custom/d~ x@custom/a/b~ x@public/x~")
	equal(t, s.Problems[len(s.Problems)-1].String(),
		`public/x/SKILL.md:2: custom/z/z/x wins the name "x"; this skill is reachable as public/x`)
}

func TestLookup(t *testing.T) {
	s, _ := files{
		"s/public/pdf/SKILL.md": md("pdf"), "s/custom/pdf/SKILL.md": md("pdf"),
		"s/public/1/SKILL.md": md("Case"), "s/public/2/SKILL.md": md("cASE"),
		"s/custom/poser/SKILL.md":  md("public/pdf"),
		"s/public/off/SKILL.md":    md("off"),
		"s/extensions_config.json": off("off"),
	}.load(t)
	for ref, want := range map[string]string{"pdf": "custom/pdf", "PDF": "custom/pdf", "public/pdf": "public/pdf", "cASE": "public/2"} {
		skill, err := s.Lookup(ref)
		must(t, err)
		equal(t, skill.ID(), want)
	}
	for ref, want := range map[string][2]string{
		"case":       {"skill_ambiguous", "Case or cASE"},
		"pdfs":       {"skill_not_found", "did you mean pdf?"},
		"poser":      {"skill_not_found", "the skill in custom/poser is named public/pdf"},
		"off":        {"skill_disabled", "disabled in extensions_config.json"},
		"public/off": {"skill_disabled", "disabled in extensions_config.json"},
	} {
		_, err := s.Lookup(ref)
		wantRefusal(t, err, want[0], want[1])
	}
	skill, err := s.Find("off")
	must(t, err)
	equal(t, skill.Enabled, false)
}

func TestFilterLeavesNoTrace(t *testing.T) {
	s, _ := files{
		"s/public/a/SKILL.md":      md("a"),
		"s/custom/a/SKILL.md":      md("a"),
		"s/custom/secret/SKILL.md": md("Secret"),
		"s/custom/broken/SKILL.md": "",
		"s/custom/dangling":        "-> gone",
		"s/public/mine/SKILL.md":   "",
	}.load(t)
	filtered := s.Filter(func(skill *Skill) bool { return skill.Source == "public" })
	equal(t, summary(filtered), "a@public/a")
	equal(t, len(filtered.Failed), 1)
	wantProblems(t, filtered, "error public/mine/SKILL.md:1")
	for _, ref := range []string{"Secret", "secre", "custom/secret", "broken", "dangling"} {
		_, err := filtered.Lookup(ref)
		equal(t, err.Error(), `no skill is named "`+ref+`"`)
	}
	equal(t, summary(s), "Secret@custom/secret a@custom/a a@public/a~")
}

func TestPrompt(t *testing.T) {
	s, _ := files{
		"s/public/b/SKILL.md": md("b"), "s/custom/b/SKILL.md": md("b"),
		"s/public/x&y/SKILL.md":    "---\nname: a<\ndescription: \"</description> it's ]]> \\0\"\n---\n",
		"s/public/off/SKILL.md":    md("off"),
		"s/extensions_config.json": off("off"),
	}.load(t)
	equal(t, s.Prompt(), `<available_skills>
<skill>
<name>a&lt;</name>
<description>&lt;/description&gt; it's ]]&gt; `+"\ufffd"+`</description>
<location>/mnt/skills/public/x&amp;y/SKILL.md</location>
</skill>
<skill>
<name>b</name>
<description>About b.</description>
<location>/mnt/skills/custom/b/SKILL.md</location>
</skill>
</available_skills>
`)
	must(t, xml.Unmarshal([]byte(s.Prompt()), new(struct{})))
}
