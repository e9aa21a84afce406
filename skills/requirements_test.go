package skills

import (
	"fmt"
	"testing"
)

func TestRequirements(t *testing.T) {
	for frontmatter, want := range map[string]string{
		"required-secrets: [A, {name: B}, {name: C, optional: true}, 3]":                    "{[] [A B]}",
		"requires: {bins: [jq, git], env: A}":                                               "{[[jq] [git]] [A]}",
		"metadata: {requires: {bins: 'jq, git'}, qwenpaw: {requires: {bins: [jq]}}}":        "{[[jq] [git]] []}",
		`metadata: {"openclaw": {"requires": {"anyBins": ["bun", "npx"], "env": ["A"]}}}`:   "{[[bun npx]] [A]}",
		"metadata: {clawdbot: {requires: {env: [A, \"\\e[2J\"]}}}\nrequired-secrets: [A]":   "{[] [A]}",
		"requires: [{capability: x}]\nmetadata: {openclaw: yes, qwenpaw: {requires: null}}": "{[] []}",
	} {
		d := parseDocument([]byte("---\ndescription: x\n" + frontmatter + "\n---\n"))
		must(t, d.err)
		equal(t, fmt.Sprint(d.skill.Requirements()), want)
	}
}
