package frontmatter

import (
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/text"
)

// Unportable returns what [Parse] accepts in a file, and the specification's
// reference parser does not. Repeated keys and missing quotes are among Parse's
// own notes.
func Unportable(data []byte) (notes []Note) {
	head, _, err := cut(data)
	if err != nil {
		return nil
	}
	lines := strings.Split(text.DecodeLines(data), "\n")
	if !strings.HasPrefix(lines[0], "---") {
		notes = append(notes, Note{Line: 1, Message: "the --- must be the file's first line"})
	}
	if end := strings.Count(head, "\n"); !strings.HasPrefix(lines[end], "---") {
		notes = append(notes, Note{Line: end + 1, Message: "the frontmatter must end with ---"})
	}
	top, err := parseYAML(head)
	if err != nil {
		return notes
	}
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		if message := unportable(node); message != "" && len(notes) < maxNotes {
			notes = append(notes, Note{Line: node.Line, Message: message})
			return
		}
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(top)
	return notes
}

func unportable(node *yaml.Node) string {
	switch {
	case node.Style&yaml.FlowStyle != 0:
		return "the reference parser refuses [...] and {...}; put each item on a line of its own, or quote the text"
	case node.Anchor != "" || node.Style&yaml.TaggedStyle != 0:
		return "the reference parser refuses YAML anchors and tags; write the value out, or quote the text"
	}
	return ""
}
