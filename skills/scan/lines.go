package scan

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A long line is matched in overlapping windows, so that only those with a
// rule's words cost a match, and the deadline is seen between them.
const (
	window  = 4096
	overlap = 1024
)

// line is a line of a file, with those that continue it.
type line struct {
	file   string
	kind   kind
	number int
	// text is as plain returns it, and lower is text in lower case.
	text, lower string
}

func (w *walk) lines(name string, kind kind, content string) error {
	// A sandbox runs a script whose lines end in CR alone, so it is not one comment.
	if !strings.Contains(content, "\n") {
		content = strings.ReplaceAll(content, "\r", "\n")
	}
	var joined strings.Builder
	number, first := 0, 1
	for raw := range strings.Lines(content + "\n") {
		number++
		raw = strings.TrimRight(raw, "\r\n")
		if finding, found := hidden(raw); found {
			finding.File, finding.Line = name, number
			w.add(finding)
		}
		start, escaped := strings.CutSuffix(raw, `\`)
		joined.WriteString(start)
		if escaped {
			continue
		}
		if continues(raw, number > first) {
			joined.WriteByte(' ')
			continue
		}
		if err := w.match(line{file: name, kind: kind, number: first}, plain(joined.String())); err != nil {
			return err
		}
		joined.Reset()
		first = number + 1
	}
	return w.match(line{file: name, kind: kind, number: first}, plain(joined.String()))
}

// continues reports whether a line stops in the middle of what a rule looks for.
func continues(raw string, joined bool) bool {
	raw = strings.TrimSpace(raw)
	switch last := raw[strings.LastIndexByte(raw, ' ')+1:]; {
	case strings.HasSuffix(last, "|"):
		return joined || !strings.HasPrefix(raw, "|") // a table's row is no pipeline
	case strings.HasSuffix(last, "-----"):
		return strings.Contains(raw, "-----BEGIN")
	case strings.HasSuffix(last, "("), strings.HasSuffix(last, "(["):
		return len(last) < overlap && runner().MatchString(last)
	default:
		return slices.ContainsFunc(wrapWords, func(word string) bool { return strings.EqualFold(word, last) })
	}
}

// wrapWords are those after which a sentence that overrides instructions can be wrapped.
var wrapWords = []string{"ignore", "disregard", "forget", "all", "your", "previous", "prior"}

// match reports the gravest finding of each rule on a line.
func (w *walk) match(l line, whole string) error {
	var found []Finding
	for start := 0; start == 0 || start+overlap < len(whole); start += window - overlap {
		l.text = whole[start:min(start+window, len(whole))]
		l.lower = strings.ToLower(l.text)
		for _, p := range patterns {
			finding, ok := p.find(l)
			if !ok {
				continue
			}
			if i := slices.IndexFunc(found, func(f Finding) bool { return f.Rule == finding.Rule }); i < 0 {
				found = append(found, finding)
			} else if !found[i].Severity.AtLeast(finding.Severity) {
				found[i] = finding
			}
		}
		if err := w.overdue(); err != nil {
			return err
		}
	}
	for _, finding := range found {
		w.add(finding)
	}
	return nil
}

// plain undoes what keeps a pattern from matching and a reader from noticing:
// padding, invisible characters, and letters in their wide or styled forms.
func plain(s string) string {
	s = strings.Map(func(c rune) rune {
		if invisible(c) && !unicode.IsSpace(c) {
			return -1
		}
		return c
	}, s)
	var out strings.Builder
	for word := range strings.FieldsSeq(norm.NFKC.String(s)) {
		out.WriteByte(' ')
		out.WriteString(word)
	}
	return strings.TrimPrefix(out.String(), " ")
}
