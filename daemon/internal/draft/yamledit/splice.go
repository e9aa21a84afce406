package yamledit

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// lineEnd matches all that the parser counts as one.
var lineEnd = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// editor gathers changes to a text, by their offsets in the original.
type editor struct {
	source  string
	starts  []int // of each line, and then the text's end
	newline string
	splices []splice
}

type splice struct {
	at, drop int
	text     string
	lines    bool // the text is whole lines
}

func newEditor(source string) *editor {
	e := &editor{source: source, starts: []int{0}, newline: "\n"}
	if i := strings.IndexAny(source, "\r\n"); i >= 0 {
		e.newline = lineEnd.FindString(source[i:])
	}
	for _, match := range lineEnd.FindAllStringIndex(source, -1) {
		e.starts = append(e.starts, match[1])
	}
	e.starts = slices.Compact(append(e.starts, len(source)))
	return e
}

func (e *editor) line(i int) string {
	return strings.TrimRight(e.source[e.starts[i]:e.starts[i+1]], "\r\n")
}

// offset returns where a node starts. The parser's columns count characters.
func (e *editor) offset(n *yaml.Node) int {
	at := e.starts[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(e.source[at:])
		at += size
	}
	return at
}

// documentEnd returns the line of the marker that ends the document, or else the number of lines.
func (e *editor) documentEnd(root *yaml.Node) int {
	for i := root.Line; i < len(e.starts)-1 && root.Line > 0; i++ {
		if marker, _, _ := strings.Cut(e.line(i), " "); marker == "---" || marker == "..." {
			return i
		}
	}
	return len(e.starts) - 1
}

// blockEnd returns the line after a value's last. Blank lines, and comments that
// are no deeper than its key, belong to what follows.
func (e *editor) blockEnd(p place) int {
	end := p.end
	for ; end > p.start+1; end-- {
		line := e.line(end - 1)
		if words := strings.TrimLeft(line, " \t"); words != "" && (words[0] != '#' || len(line)-len(words) > p.indent) {
			break
		}
	}
	return end
}

func (e *editor) insertLines(before int, lines []string) {
	if len(lines) > 0 {
		e.splices = append(e.splices, splice{at: e.starts[before], text: strings.Join(lines, e.newline) + e.newline, lines: true})
	}
}

// clear removes the word for no value, or an empty pair of brackets.
func (e *editor) clear(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Value == "" {
		return
	}
	at := e.offset(n)
	end := at + len(n.Value)
	if n.Kind != yaml.ScalarNode {
		_, end = e.flowEnd(at)
	}
	at = len(strings.TrimRight(e.source[:at], " "))
	e.splices = append(e.splices, splice{at: at, drop: end - at})
}

// appendFlow adds to a map or a list in brackets.
func (e *editor) appendFlow(n *yaml.Node, text string) {
	if text == "" {
		return
	}
	at, _ := e.flowEnd(e.offset(n))
	if e.source[at-1] == ',' {
		text = " " + text
	} else if len(n.Content) > 0 {
		text = ", " + text
	}
	e.splices = append(e.splices, splice{at: at, text: text})
}

// flowToken matches a quoted value, a comment, a plain value, or one mark.
var flowToken = regexp.MustCompile(`^\s*(?:"(?:[^"\\]|\\[\s\S])*"|'(?:[^']|'')*'|(#[^\r\n]*)|[^\s,:\[\]{}](?:[^\s,:\[\]{}]|:[^\s,\[\]{}]|[ \t]+[^\s#,:\[\]{}])*|\S)`)

// flowEnd returns the offsets after the last token within the brackets that open at start, and after them.
func (e *editor) flowEnd(start int) (last, end int) {
	for depth, at := 0, start; ; {
		m := flowToken.FindStringSubmatch(e.source[at:])
		if m == nil {
			return at, at
		}
		switch at += len(m[0]); strings.TrimSpace(m[0]) {
		case "[", "{":
			depth++
		case "]", "}":
			if depth--; depth == 0 {
				return last, at
			}
		}
		if m[1] == "" {
			last = at
		}
	}
}

// apply returns the changed text. Of two changes at one place, the inner one was made first.
func (e *editor) apply() string {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return a.at - b.at })
	var out strings.Builder
	done := 0
	for _, s := range e.splices {
		out.WriteString(e.source[done:s.at])
		if s.lines && s.at == len(e.source) && out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") && !strings.HasSuffix(out.String(), "\r") {
			out.WriteString(e.newline)
		}
		out.WriteString(s.text)
		done = s.at + s.drop
	}
	return out.String() + e.source[done:]
}
