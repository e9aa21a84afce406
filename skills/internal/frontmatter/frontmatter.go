// Package frontmatter reads the YAML at the top of a SKILL.md, as leniently as
// published skills need, and within bounds.
package frontmatter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"skilld/internal/text"
)

const maxSize = 256 << 10

// ErrMissing is the cause when a file does not start with frontmatter.
var ErrMissing = errors.New("the file has no frontmatter: it must start with a --- line, then name and description, then another ---")

// Error is a fault at a line of the file.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}

// Note is a fault that did not stop the reading.
type Note struct {
	Line    int
	Message string
	// Valid is set when the YAML is right, but may not be what was meant.
	Valid bool
}

// Field is one top-level key.
type Field struct {
	Key  string
	Line int
	// Value can be encoded as JSON.
	Value any
	// Text is a Scalar as it was written, so that 1.10 is not 1.1.
	Text   string
	Scalar bool
}

// Parse returns the fields of a file's frontmatter, each key once.
func Parse(data []byte) ([]Field, []Note, error) {
	head, _, err := cut(data)
	if err != nil {
		return nil, nil, err
	}
	var notes []Note
	top, err := parseYAML(head)
	if err != nil || hasStructuredDescription(top) || strings.ContainsAny(head, "!&#") {
		head, notes = quoteText(head)
		top, err = parseYAML(head)
	}
	if err != nil {
		return nil, nil, syntaxError(head, err)
	}
	if top.Kind != yaml.MappingNode {
		return nil, nil, errorAt(max(top.Line, 1), "the frontmatter has no keys: it needs lines like \"name: x\" and \"description: y\"")
	}
	c := converter{notes: notes}
	fields, err := c.fields(top, 0)
	return fields, c.notes, err
}

// Body returns what follows the frontmatter, with no blank lines around it.
func Body(data []byte) (string, error) {
	_, body, err := cut(data)
	body = strings.TrimRight(strings.TrimLeft(body, "\n"), " \t\n")
	if body == "" || err != nil {
		return "", err
	}
	return body + "\n", nil
}

// cut splits a file. The head keeps its line numbers: fences become blank lines.
func cut(data []byte) (head, body string, err error) {
	content := text.DecodeLines(data)
	start, offset, opening := 0, commentsEnd(content), 0
	for line := range strings.Lines(content[offset:]) {
		if offset+len(line) > maxSize && opening > 0 {
			return "", "", errorAt(opening, "the frontmatter has no closing --- line within the limit of %d KiB", maxSize>>10)
		}
		trimmed := strings.TrimRight(line, " \t\n")
		switch {
		case opening > 0 && (trimmed == "---" || trimmed == "..."):
			return strings.Repeat("\n", opening) + content[start:offset], content[offset+len(line):], checkEncoding(data)
		case opening > 0:
		case trimmed == "---":
			opening = 1 + strings.Count(content[:offset], "\n")
			start = offset + len(line)
		case trimmed != "":
			return "", "", &Error{1, ErrMissing}
		}
		offset += len(line)
	}
	if opening == 0 {
		return "", "", &Error{1, ErrMissing}
	}
	return "", "", errorAt(opening, "the frontmatter has no closing --- line")
}

// commentsEnd returns the offset after the HTML comments at the top of a file, where
// licence headers and linters' settings go.
func commentsEnd(content string) int {
	rest := content
	for {
		comment, opened := strings.CutPrefix(strings.TrimLeft(rest, " \t\n"), "<!--")
		if !opened {
			break
		}
		_, after, closed := strings.Cut(comment, "-->")
		if !closed {
			break
		}
		rest = after
	}
	return len(content) - len(rest)
}

// checkEncoding refuses a file that decoding would garble.
func checkEncoding(data []byte) error {
	if text.IsUTF16(data) || utf8.Valid(data) {
		return nil
	}
	line := slices.IndexFunc(bytes.Split(data, []byte("\n")), func(line []byte) bool { return !utf8.Valid(line) })
	return errorAt(line+1, "the text is not UTF-8; save the file in that encoding")
}

// parseYAML returns the top node. It expands no alias.
func parseYAML(source string) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(source), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return &document, nil
	}
	return document.Content[0], nil
}

// syntaxError finds the fault's line as the fewest lines that fail the same way.
// The library often names the start of the block around it, or no line.
func syntaxError(head string, err error) error {
	lines := strings.SplitAfter(head, "\n")
	line := sort.Search(len(lines), func(count int) bool {
		_, partial := parseYAML(strings.Join(lines[:count], ""))
		return partial != nil && partial.Error() == err.Error()
	})
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(message, "line ") {
		_, message, _ = strings.Cut(message, ": ")
	}
	if strings.Contains(head, ":\u00a0") || strings.Contains(head, "\n\u00a0") {
		message += "; it has a no-break space (U+00A0) where YAML needs a plain one"
	}
	return errorAt(line, "the frontmatter is not valid YAML: %.200s", message)
}

func description(top *yaml.Node) *yaml.Node {
	for i := 0; top.Kind == yaml.MappingNode && i < len(top.Content); i += 2 {
		if top.Content[i].Value == "description" {
			return top.Content[i+1]
		}
	}
	return &yaml.Node{}
}

// hasStructuredDescription reports whether YAML took prose for a map or a list.
func hasStructuredDescription(top *yaml.Node) bool {
	kind := description(top).Kind
	return kind == yaml.MappingNode || kind == yaml.SequenceNode
}
