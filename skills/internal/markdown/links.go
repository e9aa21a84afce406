// Package markdown finds the links of a Markdown page.
package markdown

import (
	"regexp"
	"strings"
	"sync"
)

// Link is the destination of a link or an image, as it was written.
type Link struct {
	Line   int
	Target string
}

var patterns = sync.OnceValue(func() (p struct{ fence, inline, definition, escape *regexp.Regexp }) {
	const title = `(?:\s+(?:"[^"]*"|'[^']*'|\([^()]*\)))?\s*`
	p.fence = regexp.MustCompile("^[\\s>]*(?:(?:[-*+]|\\d+[.)])\\s+)?(`{3,}|~{3,})([^`]*)$")
	p.inline = regexp.MustCompile(`\]\(\s*(<[^<>]*>|(?:[^\s()\\]|\\.|\([^\s()]*\))+)` + title + `\)`)
	p.definition = regexp.MustCompile(`^ {0,3}\[[^\]^][^\]]*\]:\s*(<[^<>]*>|\S+)` + title + `$`)
	p.escape = regexp.MustCompile(`\\([[:punct:]])`)
	return p
})

// Links returns the links outside code and comments. Lines end in LF.
func Links(page string) (links []Link) {
	p := patterns()
	fence, inComment := "", false
	for i, line := range strings.Split(page, "\n") {
		if m := p.fence.FindStringSubmatch(line); m != nil && !inComment {
			if fence == "" {
				fence = m[1]
			} else if strings.HasPrefix(m[1], fence) && strings.TrimSpace(m[2]) == "" {
				fence = ""
			}
			continue
		}
		if fence != "" {
			continue
		}
		line, inComment = prose(line, inComment)
		for _, m := range append(p.inline.FindAllStringSubmatch(line, -1), p.definition.FindStringSubmatch(line)) {
			if m != nil && strings.Contains(line, "[") {
				links = append(links, Link{i + 1, p.escape.ReplaceAllString(strings.Trim(m[1], "<>"), "$1")})
			}
		}
	}
	return links
}

// prose returns a line without its code spans, comments and escaped brackets.
func prose(line string, inComment bool) (string, bool) {
	var kept strings.Builder
	for line != "" {
		switch {
		case inComment:
			var closed bool
			_, line, closed = strings.Cut(line, "-->")
			inComment = !closed
		case strings.HasPrefix(line, "<!--"):
			inComment = true
		case strings.HasPrefix(line, `\[`), strings.HasPrefix(line, `\]`), strings.HasPrefix(line, "\\`"):
			line = line[2:]
		case line[0] == '`':
			rest := strings.TrimLeft(line, "`")
			_, line, _ = strings.Cut(rest, line[:len(line)-len(rest)])
			kept.WriteByte('x')
		default:
			kept.WriteByte(line[0])
			line = line[1:]
		}
	}
	return kept.String(), inComment
}
