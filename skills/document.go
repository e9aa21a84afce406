package skills

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"skilld/skills/internal/frontmatter"
)

// The limits of the Agent Skills specification, in characters.
const (
	specNameLength          = 64
	specDescriptionLength   = 1024
	specCompatibilityLength = 500
)

const maxNameBytes = 255

// document is what a SKILL.md says, wherever it lies.
type document struct {
	skill    Skill // only the frontmatter's fields
	nameLine int
	notes    []frontmatter.Note
	err      error
}

func parseDocument(data []byte) *document {
	fields, notes, err := frontmatter.Parse(data)
	if err != nil {
		return &document{err: err}
	}
	d := &document{notes: notes}
	for _, field := range fields {
		if !d.set(field) {
			if d.skill.Extra == nil {
				d.skill.Extra = map[string]any{}
			}
			d.skill.Extra[field.Key] = field.Value
		}
	}
	if d.skill.Description == "" {
		d.fail(1, "the frontmatter has no description, so an agent could not tell when to use the skill")
	}
	return d
}

// set stores a field of the specification, and reports whether it did.
func (d *document) set(field frontmatter.Field) bool {
	var ok bool
	switch field.Key {
	case "name":
		d.setName(field)
		return true
	case "description":
		d.skill.Description = strings.TrimSpace(field.Text)
		d.checkLength(field, specDescriptionLength)
		return true
	case "compatibility":
		d.skill.Compatibility = field.Value
		d.checkLength(field, specCompatibilityLength)
		return true
	case "license":
		d.skill.License, ok = field.Text, field.Scalar
	case "metadata":
		d.skill.Metadata, ok = field.Value.(map[string]any)
	case "allowed-tools":
		d.skill.AllowedTools, ok = parseTools(field.Value)
	default:
		return false
	}
	if !ok && field.Value != nil {
		d.note(field.Line, "%s has a shape that the specification does not allow; it is kept as an unknown key", field.Key)
		return false
	}
	return true
}

func (d *document) setName(field frontmatter.Field) {
	name := strings.TrimSpace(field.Text)
	d.nameLine = field.Line
	switch {
	case !field.Scalar:
		d.fail(field.Line, "the name is a list or a map, not text")
	case len(name) > maxNameBytes:
		d.fail(field.Line, fmt.Sprintf("the name is longer than %d bytes", maxNameBytes))
	case strings.ContainsFunc(name, unicode.IsControl):
		d.fail(field.Line, "the name holds a line break or another control character")
	default:
		d.skill.Name = name
		d.checkLength(field, specNameLength)
		if name != "" && !specName(name) {
			d.note(field.Line, "the name %q should be lower-case letters and digits, joined by single hyphens", name)
		}
	}
}

func specName(name string) bool {
	odd := func(c rune) bool { return unicode.IsUpper(c) || !unicode.IsLetter(c) && !unicode.IsNumber(c) }
	for word := range strings.SplitSeq(norm.NFC.String(name), "-") {
		if word == "" || strings.ContainsFunc(word, odd) {
			return false
		}
	}
	return true
}

func (d *document) checkLength(field frontmatter.Field, limit int) {
	if length := utf8.RuneCountInString(strings.TrimSpace(field.Text)); length > limit {
		d.note(field.Line, "the %s has %d characters; the specification allows %d", field.Key, length, limit)
	}
}

func (d *document) note(line int, format string, args ...any) {
	d.notes = append(d.notes, frontmatter.Note{Line: line, Message: fmt.Sprintf(format, args...)})
}

func (d *document) fail(line int, message string) {
	if d.err == nil {
		d.err = &frontmatter.Error{Line: line, Err: errors.New(message)}
	}
}

// parseTools reads allowed-tools: words, a comma list, or a YAML list.
func parseTools(value any) ([]string, bool) {
	switch value := value.(type) {
	case string:
		return splitTools(value), true
	case []any:
		tools := []string{} // an empty list allows nothing, and so differs from none
		for _, item := range value {
			text, ok := item.(string)
			if !ok {
				return nil, false
			}
			tools = append(tools, splitTools(text)...)
		}
		return tools, true
	}
	return nil, false
}

// splitTools splits at commas and spaces, but not inside Bash(gh issue:*).
func splitTools(text string) []string {
	var tools []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case depth == 0 && (c == ',' || unicode.IsSpace(c)):
			if i > start {
				tools = append(tools, text[start:i])
			}
			start = i + utf8.RuneLen(c)
		}
	}
	if start < len(text) {
		tools = append(tools, text[start:])
	}
	return tools
}
