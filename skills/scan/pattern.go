package scan

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// pattern is one way in which a rule shows on a line.
type pattern struct {
	rule, message string
	// words are in lower case. A line with none of them cannot match, and is
	// spared the expression.
	words []string
	expr  func() *regexp.Regexp
	// grade returns "" for a match that means nothing.
	grade func(match) Severity
}

// match is a line, split around what a pattern matched.
type match struct {
	kind                kind
	file                string
	before, text, after string
}

func lazy(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// find returns the gravest match, so that a harmless one cannot cover another.
func (p pattern) find(l line) (Finding, bool) {
	if !containsAny(l.lower, p.words...) {
		return Finding{}, false
	}
	finding := Finding{Rule: p.rule, File: l.file, Line: l.number, Message: p.message}
	for _, at := range p.expr().FindAllStringIndex(l.text, -1) {
		m := match{l.kind, l.file, l.text[:at[0]], l.text[at[0]:at[1]], l.text[at[1]:]}
		if severity := p.grade(m); !finding.Severity.AtLeast(severity) {
			finding.Severity, finding.Excerpt = severity, excerpt(m.text)
		}
	}
	return finding, finding.Severity != ""
}

func containsAny(s string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s, word) })
}

var (
	warning = lazy(`(?i)\b(never|don't|do not|must not|avoid|rejects?|refuses?|detects?|attacks?|attackers?|malicious|injections?|dangerous|untrusted|red flags?|such as|e\.g\.?)(\W([^.!]|\.\S)*)?$`)
	runner  = lazy(`(?i)(system|popen|exec|spawn|run|call|check_output|eval)(sync)? ?\(|shell ?= ?true|sh -\w*c |\beval |"(pre|post)?(install|prepare)":`)
)

// mentioned reports whether the match is spoken of rather than done: in code,
// it is in a comment or in a string that nothing on the line runs; in prose, a
// warning comes before it in its sentence.
func (m match) mentioned() bool {
	if m.kind != code {
		return warning().MatchString(m.before)
	}
	if strings.HasPrefix(m.before, "#") || strings.HasPrefix(m.before, "//") || strings.HasPrefix(m.before, "* ") {
		return true
	}
	return m.quoted() && !runner().MatchString(m.before) && !strings.HasSuffix(m.before, "$(")
}

// quoted reports whether a quotation is open where the match starts.
func (m match) quoted() bool {
	var closer, last rune
	extension := path.Ext(m.file)
	backticksRun := m.kind == code && (extension == "" || strings.HasSuffix(extension, "sh"))
	for _, c := range m.before {
		switch {
		case last == '\\':
		case c == closer:
			closer = 0
		case closer != 0:
		case c == '"', c == '`' && !backticksRun, c == '\'' && (m.kind == code || !isLetter(last)):
			closer = c
		case c == '“':
			closer = '”'
		}
		last = c
	}
	return closer != 0
}

// unlessMentioned grades a match one step lower when it is only spoken of.
func unlessMentioned(severity Severity) func(match) Severity {
	return func(m match) Severity {
		switch {
		case !m.mentioned():
			return severity
		case severity == High:
			return Medium
		}
		return Low
	}
}

// inCode grades what a script does as severity, and all else as otherwise.
func inCode(severity, otherwise Severity) func(match) Severity {
	return func(m match) Severity {
		if m.kind == code && !m.mentioned() {
			return severity
		}
		return otherwise
	}
}

// gradeAttack is High for what a script does or SKILL.md asks for, and else Medium.
func gradeAttack(m match) Severity {
	if (m.kind == code || m.kind == instructions) && !m.mentioned() {
		return High
	}
	return Medium
}
