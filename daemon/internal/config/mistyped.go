package config

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Nearly any text is a valid glob, since a name can hold any character. So a
// pattern that was meant otherwise loads, matches nothing, and as a deny leaves
// its files open. This file knows the usual slips, and warns of them.

// Warning is about a value that loads, but probably not as it was meant.
type Warning struct {
	Position
	Text string
}

// checkPattern warns of a pattern that seems mistyped.
func (d *decoder) checkPattern(v value, pattern string) {
	// An alias can repeat a pattern many thousand times.
	if plainPattern(pattern) || d.checked[pattern] == v.node.Line || len(d.warnings) == maxProblems {
		return
	}
	if d.checked == nil {
		d.checked = map[string]int{}
	}
	d.checked[pattern] = v.node.Line
	problem, fixes := mistyped(pattern)
	if problem == "" {
		return
	}
	text := fmt.Sprintf("the pattern %.200q %s", pattern, problem)
	if len(fixes) > 0 {
		for i, fix := range fixes {
			fixes[i] = fmt.Sprintf("%.200q", fix)
		}
		text += "; write " + strings.Join(fixes[:min(len(fixes), 10)], ", ")
	}
	if w := (Warning{d.at(v), text}); !slices.Contains(d.warnings, w) {
		d.warnings = append(d.warnings, w)
	}
}

// plainPattern spares most configurations the compiling of the expressions below.
func plainPattern(pattern string) bool {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("*?._-", r)
	}
	return !slices.ContainsFunc(strings.Split(pattern, "/"), func(name string) bool {
		return name != "**" && (strings.Contains(name, "**") || strings.ContainsFunc(name, odd))
	})
}

// mistyped returns a pattern's first slip, and the patterns that were probably
// meant, if it can tell.
func mistyped(pattern string) (problem string, fixes []string) {
	parts := splitJoined(pattern)
	if len(parts) > 1 {
		problem = "is one pattern, not a list"
	} else {
		parts = []string{pattern}
	}
	known := true
	for _, part := range parts {
		for _, s := range slips() {
			if !s.sign.MatchString(maskEscapes(part, s.seesEscapes)) {
				continue
			}
			if problem == "" {
				problem = s.problem
			}
			if known = known && s.fix != nil; known {
				part = s.fix(part)
			}
		}
		if len(fixes) > 0 && path.IsAbs(fixes[0]) && !path.IsAbs(part) {
			part = path.Join(path.Dir(fixes[len(fixes)-1]), strings.TrimPrefix(part, "**/"))
		}
		fixes = append(fixes, part)
	}
	if !known || problem == "" {
		return problem, nil
	}
	return problem, fixes
}

// maskEscapes replaces each escaped byte and its backslash, which say that a
// character is meant as it stands. The offsets stay the same.
func maskEscapes(pattern string, keep bool) string {
	masked := []byte(pattern)
	for i := 0; i < len(masked)-1 && !keep; i++ {
		if masked[i] == '\\' {
			masked[i], masked[i+1] = '_', '_'
		}
	}
	return string(masked)
}

var (
	groups     = lazy(`\{[^{}]*\}|\[[^\[\]/]*\]|\([^()]*\)`)
	separators = lazy(`["']?(?:\s*[,;|，；、]\s*|\s+(?:(?:and|or|-|\+|&&?)\s+)?|:)["']?`)
	wholeName  = lazy(`(?:^|/)(?:\*?\.\w+|\*\*)$`)
	endsPath   = lazy(`(?:\*|\.\w{1,4})$`)
)

func lazy(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// splitJoined cuts a pattern where a second one seems to start. Names have spaces
// and commas too, so it goes by what stands on either side.
func splitJoined(pattern string) (parts []string) {
	masked := maskEscapes(pattern, false)
	for range 4 { // braces nest
		masked = groups().ReplaceAllStringFunc(masked, func(group string) string { return strings.Repeat("_", len(group)) })
	}
	start := 0
	for _, at := range separators().FindAllStringIndex(masked, 100) {
		before, separator, after := masked[start:at[0]], masked[at[0]:at[1]], masked[at[1]:]
		listed := strings.ContainsAny(separator, ",;|，；、\n")
		var cut bool
		switch {
		case before == "" || after == "":
		case strings.Contains(separator, ":"):
			cut = strings.HasPrefix(after, "/**/") || strings.HasPrefix(after, "/mnt/")
		case after[0] == '/' || strings.HasPrefix(after, "**"):
			cut = true
		case !path.IsAbs(pattern):
			cut = listed || endsPath().MatchString(before) && strings.ContainsAny(after, "*/")
		case listed:
			cut = wholeName().MatchString(before) || strings.HasPrefix(after, "*.") || after[0] == '.'
		default:
			cut = wholeName().MatchString(before) && (after[0] == '*' || after[0] == '.')
		}
		if cut {
			parts, start = append(parts, pattern[start:at[0]]), at[1]
		}
	}
	return append(parts, pattern[start:])
}

// slip is one way to mistype a pattern.
type slip struct {
	sign        *regexp.Regexp
	seesEscapes bool
	problem     string
	fix         func(string) string // nil if there is no telling
}

// slips are in the order in which their fixes apply.
var slips = sync.OnceValue(func() []slip {
	// replace takes pairs of an expression and its replacement.
	replace := func(pairs ...string) func(string) string {
		return func(pattern string) string {
			for i := 0; i < len(pairs); i += 2 {
				pattern = regexp.MustCompile(pairs[i]).ReplaceAllString(pattern, pairs[i+1])
			}
			return pattern
		}
	}
	dropping := func(sign, problem string) slip {
		return slip{sign: regexp.MustCompile(sign), problem: problem, fix: replace(sign, "")}
	}
	alternatives := func(group string) func(string) string {
		return func(pattern string) string {
			return regexp.MustCompile(group).ReplaceAllStringFunc(pattern, func(found string) string {
				choices := strings.FieldsFunc(found, func(r rune) bool { return strings.ContainsRune("@()[]{},;| ", r) })
				return "{" + strings.Join(choices, ",") + "}"
			})
		}
	}
	const (
		quote        = "[\"'`“”‘’]"
		parenthesis  = `@?\([^()]*\|[^()]*\)`
		listInClass  = `\[[\w.*-]{2,}(?:[,|] ?[\w.*-]+)+\]`
		listInBraces = `\{[^{},]*[|;][^{},]*\}`
	)
	return []slip{
		dropping(`\s+# .*$`, "has a comment inside its quotes"),
		dropping(`^[\s\p{Z}]+|[\s\p{Z}]+$|[\p{Cc}\x{200B}\x{FEFF}]`, "has a space at one end, or an invisible character, which a name would need too"),
		dropping(`[,;，；]$`, "ends in a separator, which a name would need too"),
		{sign: regexp.MustCompile(`^\[[^\]]*(?:[/*][^\]]*\])?$|^[^\[]*\]$`), problem: "has stray brackets", fix: replace(`^\[|\]$`, "")},
		{
			sign:    regexp.MustCompile(`^` + quote + `|` + quote + `$|/` + quote + `[^/]*` + quote + `/`),
			problem: "has stray quotes, which a name would need too", fix: replace(quote+`?(^|$|/)`+quote+`?`, "$1"),
		},
		{sign: regexp.MustCompile(`\{[^{}]*(?:, | ,)[^{}]*\}|\{ | \}`), problem: "has a space between alternatives, which a name would need too", fix: replace(` *, *`, ",", `\{ +`, "{", ` +\}`, "}")},
		{
			sign:    regexp.MustCompile(`^~|\$[{(]|(?:^|/)\$[A-Z_]+(?:/|$)|%[A-Z_]{3,}%|\{\{[^{},]*\}\}`),
			problem: "has a variable or ~, which is not expanded; write the path itself",
		},
		{sign: regexp.MustCompile(`(?:^|/)!|[!+*?]\([^()]*\|`), problem: "has ! or an extended glob, which are not supported; use braces, or an earlier rule for an exception"},
		{sign: regexp.MustCompile(parenthesis), problem: "has alternatives as a regular expression writes them", fix: alternatives(parenthesis)},
		{
			sign: regexp.MustCompile(`\.\*\\\.|\.\+|\[\^/\]|(?:^|/)\^|[\w)}]\$$|\]\+|\]\{\d+\}|\\[dws](?:[+*{]|$)`), seesEscapes: true,
			problem: "reads like a regular expression, but is a glob",
			fix: replace(`(^|/)\^`, "$1", `\$$`, "", `/\.[*+]/`, "/**/", `\.[*+]|\[\^/\][*+]?|\\[ws][*+]?`, "*", `\\d`, "[0-9]",
				`\](?:\+|\{\d+\})`, "]*", `\\\.`, "."),
		},
		{sign: regexp.MustCompile(`\\(?:\w|\*\*)`), seesEscapes: true, problem: `has a \, which escapes a character and does not part folders`, fix: replace(`\\+`, "/")},
		{sign: regexp.MustCompile(listInClass), problem: "has a list in brackets, which match one character", fix: alternatives(listInClass)},
		{sign: regexp.MustCompile(listInBraces), problem: "has alternatives with no comma between them", fix: alternatives(listInBraces)},
		{
			sign:    regexp.MustCompile(`[^/{,]\*\*|\*\*(?:[^/,{}]|\{[^/,])`),
			problem: "has ** inside a name, where it does not cross folders",
			fix:     replace(`\*{3,}`, "**", `([^/{,])\*\*`, "$1*/**", `\*\*([^/,}])`, "**/*$1"),
		},
	}
})
