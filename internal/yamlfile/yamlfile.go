// Package yamlfile reads what skilld's own YAML formats share.
//
// A format's decoder walks nodes instead of unmarshaling, so that each [Mistake]
// has a line and a remedy. [Parse] gives it a file's one document, and
// [Maps.Pairs] a map's entries, with `<<` merged and repeated keys reported.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const maxMergeDepth = 32

// Mistake is what is wrong on one line.
type Mistake struct {
	Line int
	Text string
}

// Parse returns the one document of source, or nil if it has none. The remedy
// is for a syntax error whose cause is not evident.
func Parse(source, remedy string) (root *yaml.Node, _ *Mistake) {
	for documents := yaml.NewDecoder(strings.NewReader(source)); ; {
		var next yaml.Node
		switch err := documents.Decode(&next); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntax(err, source, remedy)
		case IsNull(next.Content[0]):
			// A stray `---` holds nothing that could be lost.
		case root != nil:
			return nil, &Mistake{next.Line, "a second YAML document starts here; remove the `---` and join the two"}
		default:
			root = next.Content[0]
		}
	}
}

// syntax words a parser's error, which has its line only in its text.
func syntax(err error, source, remedy string) *Mistake {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 1 // which the parser leaves out
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	if rest, ok := strings.CutPrefix(message, "unknown anchor '"); ok {
		before, _, _ := strings.Cut(source, "*"+strings.TrimSuffix(rest, "' referenced"))
		line = 1 + strings.Count(before, "\n")
	}
	switch {
	case strings.Contains(message, "anchor"), strings.Contains(message, "alphabetic or numeric"):
		remedy = "put a pattern that starts with * in quotes"
	case strings.Contains("\n"+source, "\n```"):
		remedy = "remove the ``` lines"
	case strings.Contains(source, "\u00a0"):
		remedy = "the file has no-break spaces (U+00A0); replace them with plain ones"
	case strings.Contains("\n"+source, "\n\t"):
		remedy = "indent with spaces, not tabs"
	}
	return &Mistake{line, fmt.Sprintf("not valid YAML: %.200s; %s", message, remedy)}
}

// Unalias returns the node that n stands for.
func Unalias(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

// IsNull reports whether n stands for no value.
func IsNull(n *yaml.Node) bool { return Unalias(n).ShortTag() == "!!null" }

// Pair is one entry of a map. Its key is no alias.
type Pair struct{ Key, Value *yaml.Node }

// Maps reads maps on behalf of one format.
type Maps struct {
	// Map and Key return what a node stands for, or report it and return nil. They
	// must bound the nodes that they pass, which keeps aliases from blowing up.
	Map, Key func(*yaml.Node) *yaml.Node
	Fail     func(n *yaml.Node, format string, args ...any)
}

// Pairs returns a map's own entries and then those that `<<` merges in, and
// whether n is a map. Of two with one name the first counts.
func (m Maps) Pairs(n *yaml.Node) ([]Pair, bool) { return m.pairs(n, 0) }

func (m Maps) pairs(n *yaml.Node, depth int) ([]Pair, bool) {
	if n = m.Map(n); n == nil {
		return nil, false
	}
	var own, merged []Pair
	lines := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key := m.Key(entry[0])
		if key == nil {
			continue
		}
		if first := lines[key.Value]; first > 0 {
			m.Fail(entry[0], "the key %.80q is already on line %d; keep one of them", key.Value, first)
			continue
		}
		lines[key.Value] = entry[0].Line
		if key.ShortTag() == "!!merge" {
			merged = m.merge(entry[1], depth+1)
		} else {
			own = append(own, Pair{key, entry[1]})
		}
	}
	for _, p := range merged {
		if lines[p.Key.Value] == 0 {
			lines[p.Key.Value] = p.Key.Line
			own = append(own, p)
		}
	}
	return own, true
}

func (m Maps) merge(n *yaml.Node, depth int) (merged []Pair) {
	if depth > maxMergeDepth {
		m.Fail(n, "merge keys loop, or nest deeper than %d", maxMergeDepth)
		return nil
	}
	sources := []*yaml.Node{n}
	if list := Unalias(n); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	for _, source := range sources {
		pairs, _ := m.pairs(source, depth)
		merged = append(merged, pairs...)
	}
	return merged
}
