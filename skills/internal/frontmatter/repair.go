package frontmatter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// quoteText puts quotes around each top-level value that its author meant as
// text and YAML does not, such as "description: Use when: asked". Lines keep
// their numbers.
func quoteText(head string) (string, []Note) {
	var notes []Note
	lines := strings.Split(head, "\n")
	aliases, anchors := namesAfter('*', head), namesAfter('&', head)
	for start := 0; start < len(lines) && len(notes) < maxNotes; {
		end := start + 1
		for end < len(lines) && continues(lines[end]) {
			end++
		}
		if e, ok := readEntry(lines[start:end]); ok && e.misread(aliases, anchors) {
			clear(lines[start:end])
			lines[start] = e.key + ": " + strconv.Quote(e.written)
			notes = append(notes, e.note(start+1))
		}
		start = end
	}
	return strings.Join(lines, "\n"), notes
}

func continues(line string) bool {
	return line == "" || line[0] == ' ' || line[0] == '\t' || strings.HasPrefix(line, "- ")
}

// namesAfter returns the words that follow a sign, which may name anchors.
func namesAfter(sign byte, head string) map[string]bool {
	names := map[string]bool{}
	for word := range strings.FieldsFuncSeq(head, func(c rune) bool { return strings.ContainsRune(" \t\n,[]{}", c) }) {
		if word[0] == sign {
			names[word[1:]] = true
		}
	}
	return names
}

// entry is a top-level key whose value may be meant as text.
type entry struct {
	key     string
	first   string     // the value's part of the key's line
	written string     // the value, with its lines joined
	parsed  *yaml.Node // nil if the entry is not YAML
}

func readEntry(lines []string) (e entry, ok bool) {
	key, first, found := strings.Cut(lines[0], ":")
	if !found || key == "" || strings.ContainsAny(key, " \t#\"'") || first != "" && !continues(first) {
		return e, false
	}
	e = entry{key: key, first: strings.TrimSpace(first)}
	if key == "metadata" || e.first == "" && key != "description" {
		return e, false // meant as a map or a list
	}
	parts := []string{e.first}
	for _, line := range lines[1:] {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "# ") {
			parts = append(parts, line)
		}
	}
	if key == "name" && len(parts) > 1 {
		return e, false // the next key is indented by mistake
	}
	e.written = strings.TrimSpace(strings.Join(parts, " "))
	if top, err := parseYAML(strings.Join(lines, "\n")); err == nil && len(top.Content) == 2 {
		e.parsed = top.Content[1]
	}
	return e, e.written != ""
}

// misread reports whether the value needs quotes: YAML refuses it, or drops words of it.
func (e entry) misread(aliases, anchors map[string]bool) bool {
	word, _, _ := strings.Cut(e.written[1:], " ")
	isDescription := e.key == "description"
	switch sign := e.written[0]; {
	case sign == '&' && aliases[word], sign == '*' && anchors[word], sign == '!' && slices.Contains(standardTags, word):
		return false
	case sign == '&' || sign == '!':
		// Before a list, a map, quotes or a block, it is meant as an anchor or a tag.
		return isDescription && e.parsed == nil || e.parsed != nil && e.parsed.Kind == yaml.ScalarNode && e.parsed.Style&^yaml.TaggedStyle == 0
	case sign == '|' || sign == '>':
		return isDescription && e.parsed == nil && strings.Trim(e.first, "|>+-0123456789") != ""
	case e.parsed == nil || isDescription && e.parsed.Kind != yaml.ScalarNode:
		return isDescription && sign == '*' || !meantAsYAML(e.written)
	}
	return isDescription && e.parsed.Style == 0 && !strings.HasPrefix(e.written, "# ") && !slices.Equal(strings.Fields(e.parsed.Value), strings.Fields(e.written))
}

var standardTags = []string{"!str", "!int", "!float", "!bool", "!null", "!binary", "!timestamp", "!seq", "!map", "!set"}

func (e entry) note(line int) Note {
	if e.parsed != nil && e.parsed.Value != "" && !strings.ContainsAny(e.written[:1], "!&") {
		return Note{Line: line, Valid: true, Message: `other tools end the description at " #", where YAML starts a comment; put it in quotes`}
	}
	return Note{Line: line, Message: fmt.Sprintf("the value of %.64q needs quotes to be YAML text; it was read as if it had them", e.key)}
}

// meantAsYAML recognises a value that is YAML syntax gone wrong, or that needs
// the rest of the document. Reading it as text would hide the fault.
func meantAsYAML(value string) bool {
	rest := value[1:]
	switch value[0] {
	case '*':
		return !strings.ContainsAny(rest, " *")
	case '[':
		return !strings.Contains(rest, "]") || strings.HasPrefix(rest, "*")
	case '{':
		return !strings.Contains(rest, "}") || strings.Contains(rest, " *")
	case '"', '\'':
		return !strings.Contains(rest, value[:1])
	}
	return false
}
