package frontmatter

import (
	"fmt"
	"strconv"
	"strings"
)

// quoteText puts quotes around each top-level value that its author meant as
// text and YAML does not, such as "description: Use when: asked". Lines keep
// their numbers.
func quoteText(head string) (string, []Note) {
	var notes []Note
	lines := strings.Split(head, "\n")
	for start := 0; start < len(lines) && len(notes) < maxNotes; {
		end := start + 1
		for end < len(lines) && continues(lines[end]) {
			end++
		}
		if key, value, ok := misreadText(lines[start:end]); ok {
			clear(lines[start:end])
			lines[start] = key + ": " + strconv.Quote(value)
			notes = append(notes, Note{Line: start + 1, Message: fmt.Sprintf("the value of %.64q needs quotes to be YAML text; it was read as if it had them", key)})
		}
		start = end
	}
	return strings.Join(lines, "\n"), notes
}

func continues(line string) bool {
	return line == "" || line[0] == ' ' || line[0] == '\t' || strings.HasPrefix(line, "- ")
}

// misreadText returns the key and the text of one entry, if it needs quotes.
func misreadText(lines []string) (key, value string, ok bool) {
	key, first, found := strings.Cut(lines[0], ":")
	if !found || key == "" || strings.ContainsAny(key, " \t#\"'") || first != "" && !continues(first) {
		return "", "", false
	}
	parts := []string{strings.TrimSpace(first)}
	if key == "metadata" || parts[0] == "" && key != "description" {
		return "", "", false // meant as a map or a list
	}
	if top, err := parseYAML(strings.Join(lines, "\n")); err == nil && !hasStructuredDescription(top) {
		return "", "", false
	}
	for _, line := range lines[1:] {
		if line = strings.TrimSpace(line); line != "" {
			parts = append(parts, line)
		}
	}
	value = strings.TrimSpace(strings.Join(parts, " "))
	if key == "name" && len(parts) > 1 {
		return "", "", false // the next key is indented by mistake
	}
	return key, value, value != "" && !meantAsYAML(value)
}

// meantAsYAML recognises a value that is YAML syntax gone wrong, or that needs
// the rest of the document. Reading it as text would hide the fault.
func meantAsYAML(value string) bool {
	rest := value[1:]
	switch value[0] {
	case '|', '>', '&', '!':
		return true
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
