package yamledit

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"skilld/internal/text"
)

// Item is a key of a map, or an element of a list, that a file should have.
type Item struct {
	// Key is empty for an element of a list.
	Key string
	// Value is YAML on one line, from [Scalar] or [Flow]. Without one, the item has Items.
	Value string
	Items []Item
	// Off makes the item a suggestion: it is written commented out, with all in it.
	Off bool
	// Above is prose for the lines before it, and Note for the end of its own.
	Above []string
	Note  string
}

var (
	plain   = regexp.MustCompile(`^(?:[A-Za-z_]|[.~]/)[\w./-]*$`)
	keyword = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// Scalar returns the YAML for a text, which is one value wherever it stands.
func Scalar(s string) string {
	if plain.MatchString(s) && !keyword.MatchString(s) {
		return s
	}
	return strconv.Quote(strings.ToValidUTF8(s, "\ufffd")) // YAML has all of Go's escapes
}

// Flow returns items as a map or a list on one line, without those that are off.
func Flow(items ...Item) string {
	if isList(items) {
		return "[" + flowItems(items) + "]"
	}
	return "{" + flowItems(items) + "}"
}

func flowItems(items []Item) string {
	var parts []string
	for _, item := range items {
		part := item.Value
		if item.Off || part == "" && !hasEffect(item) {
			continue
		} else if part == "" {
			part = Flow(item.Items...)
		}
		if item.Key != "" {
			part = Scalar(item.Key) + ": " + part
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func isList(items []Item) bool { return len(items) > 0 && items[0].Key == "" }

// hasEffect reports whether an item has any value that is not commented out.
func hasEffect(item Item) bool {
	return !item.Off && (item.Value != "" || slices.ContainsFunc(item.Items, hasEffect))
}

// comment keeps text on its line. YAML also ends one at U+0085, U+2028 and U+2029.
func comment(s string) string {
	return text.Escape(s, func(c rune) bool { return !strconv.IsPrint(c) })
}

// lines returns items in block style. Each line starts with margin, and then with indent.
// Where the margin ends in "# ", taking those two characters out leaves valid YAML.
func lines(items []Item, margin, indent string) (out []string) {
	for _, item := range items {
		margin, indent := margin, indent
		if item.Above != nil && margin+indent == "" {
			out = append(out, "")
		}
		for _, prose := range item.Above {
			out = append(out, margin+indent+"## "+comment(prose))
		}
		if item.Off && !strings.Contains(margin, "#") {
			margin, indent = margin+indent+"# ", ""
		}
		line := "-"
		if item.Key != "" {
			line = Scalar(item.Key) + ":"
		}
		if item.Value != "" {
			line += " " + item.Value
		}
		if item.Note != "" {
			line += "  # " + comment(item.Note)
		}
		out = append(out, margin+indent+line)
		out = append(out, lines(item.Items, margin, indent+"  ")...)
	}
	return out
}
