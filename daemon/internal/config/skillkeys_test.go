package config

import (
	"fmt"
	"strings"
	"testing"
)

// Each entry has a rule that names it, so the rules show which applied, the most specific first.
func TestPatternsAsKeys(t *testing.T) {
	inFolder(t, nil)
	entries := func(indent string, keys ...string) (text string) {
		for _, key := range keys {
			text += fmt.Sprintf("%s%q: {image: %q, permissions: [{operations: [read], paths: [/a]}]}\n", indent, key, key)
		}
		return text
	}
	c := load(t, "skills:\n"+entries("  ", "pdf-a", "pdf-*", "*", "p*", "*a", "team/**", "team/pdf-?", "team/exact", "{x,y}", "{x,y}*")+
		"profiles:\n  p:\n    skills:\n"+entries("      ", "?df*"))
	lines := map[int]string{}
	for _, key := range c.SkillKeys() {
		lines[key.Line] = key.Key
	}
	for _, test := range []struct{ profile, name, folder, want string }{
		{"default", "", "", ""},
		{"default", "other", "public/other", "*"},
		{"default", "pdf-b", "public/b", "pdf-* p* *"},
		{"default", "pdf-a", "team/pdf-a", "pdf-a team/pdf-? team/** pdf-* *a p* *"},
		{"default", "pdf-a", "team/exact", "team/exact pdf-a team/** pdf-* *a p* *"},
		{"default", "other", "team/deep/er", "team/** *"},
		{"p", "pdf-a", "public/a", "?df* pdf-a pdf-* *a p* *"},
		{"default", "x", "public/x", "{x,y}* *"},
		// A name cannot pose as a folder, nor as an exact key.
		{"default", "team/pdf-a", "public/impostor", ""},
		{"default", "team", "public/impostor", "*"},
		{"default", "*", "team/impostor", "team/** *"},
	} {
		settings := c.Resolve(test.profile, test.name, test.folder)
		var applied []string
		for _, rule := range settings.Permissions {
			applied = append(applied, lines[rule.Line])
		}
		equal(t, fmt.Sprint(test), strings.Join(applied, " "), test.want)
		if len(applied) > 0 {
			equal(t, fmt.Sprint(test, " image"), settings.Image, applied[0])
		}
	}
	equal(t, "a pattern's own settings", c.ResolveKey("default", "{x,y}*").Image, "{x,y}*")
}

func TestGrantsOfPatterns(t *testing.T) {
	inFolder(t, nil)
	c := load(t, `skills: {"api-*": {secrets: {KEY: {env: KEY}}}, "team/*": {network: {allow: [example.com]}}}`)
	byName, byFolder := c.Resolve("default", "api-a", "public/a"), c.Resolve("default", "a", "team/a")
	equal(t, "granted by a pattern for names", byName.GrantedByName(), true)
	equal(t, "granted by a pattern for folders", byFolder.Granted() && !byFolder.GrantedByName(), true)
	equal(t, "a command is granted", c.ResolveCommand("default", "api-a", "team/a").Granted(), false)
}

func BenchmarkResolve(b *testing.B) {
	for _, patterns := range []int{0, 20} {
		s := scope{skills: map[string]skillEntry{}}
		for i := range 2000 {
			s.skills[fmt.Sprint("public/skill-", i)] = skillEntry{}
		}
		for i := range patterns {
			s.patterns = append(s.patterns, fmt.Sprintf("public/group%d-*", i))
		}
		c := &Config{global: s}
		b.Run(fmt.Sprint(patterns, " patterns"), func(b *testing.B) {
			for b.Loop() {
				c.Resolve(DefaultProfile, "skill-7", "public/skill-7")
			}
		})
	}
}
