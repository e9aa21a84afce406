package cases

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/suggest"
)

const (
	maxValues   = 200_000 // with aliases expanded
	maxMerges   = 16
	maxProblems = 20
)

// problem is a mistake in a cases file.
type problem struct {
	line int
	text string
}

// reader walks YAML nodes. A value is always taken as it is written, so that
// 007, 1.10 and no stay text.
type reader struct {
	skill    *os.Root
	visited  int
	problems []problem
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	p := problem{n.Line, fmt.Sprintf(format, args...)}
	if len(r.problems) < maxProblems && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// document returns the file's one document, or nil.
func (r *reader) document(source string) *yaml.Node {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			if root == nil {
				r.fail(&yaml.Node{Line: 1}, "the file is empty; it needs a list under `cases`")
			}
			return root
		case err != nil:
			r.syntax(err, source)
			return nil
		case next.Content[0].ShortTag() == "!!null":
		case root != nil:
			r.fail(&next, "a second YAML document starts here; remove the `---` and join the two")
			return nil
		default:
			root = next.Content[0]
		}
	}
}

// syntax reports a parser's error, which has its line only in its text.
func (r *reader) syntax(err error, source string) {
	at := yaml.Node{Line: 1}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(message, "line %d:", &at.Line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	hint := "text with a colon, or that starts with a sign, goes in quotes"
	for _, likely := range [][2]string{{"\u00a0", "replace the no-break spaces"}, {"\n\t", "indent with spaces, not tabs"}, {"\n```", "remove the ``` lines"}} {
		if strings.Contains("\n"+source, likely[0]) {
			hint = likely[1]
		}
	}
	r.fail(&at, "not valid YAML: %.200s; %s", message, hint)
}

func unalias(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func is(n *yaml.Node, kind yaml.Kind) bool { return unalias(n).Kind == kind }

// want returns the node that n stands for, or nil if it is of another kind.
func (r *reader) want(n *yaml.Node, kind yaml.Kind, what string) *yaml.Node {
	value := unalias(n)
	r.visited += 1 + len(value.Value)/1024
	switch {
	case r.visited > maxValues:
		r.fail(&yaml.Node{Line: 1}, "the file has more than %d values once its aliases are expanded", maxValues)
	case value.Style&yaml.TaggedStyle != 0:
		r.fail(n, "YAML tags are not supported; put text that starts with ! in quotes")
	case value.ShortTag() == "!!null":
		r.fail(n, "expected %s, found no value; put null, ~ or text that starts with # in quotes", what)
	case value.Kind != kind && kind == yaml.ScalarNode:
		r.fail(n, "expected %s, found a list or map; put text that has brackets or a colon in quotes", what)
	case value.Kind != kind:
		r.fail(n, "expected %s", what)
	default:
		return value
	}
	return nil
}

func (r *reader) text(n *yaml.Node) (string, bool) {
	if n = r.want(n, yaml.ScalarNode, "text"); n == nil {
		return "", false
	}
	return n.Value, true
}

// word returns text that may not be empty.
func (r *reader) word(n *yaml.Node) string {
	value, ok := r.text(n)
	if ok && value == "" {
		r.fail(n, "the text is empty")
	}
	return value
}

// choice returns one of known, which are in lower case.
func (r *reader) choice(n *yaml.Node, known ...string) string {
	value, ok := r.text(n)
	if value = strings.ToLower(value); ok && !slices.Contains(known, value) {
		r.fail(n, "%.80q is none of %s%s", value, strings.Join(known, ", "), suggest.DidYouMean(value, known))
	}
	return value
}

func (r *reader) list(n *yaml.Node, what string) []*yaml.Node {
	if n = r.want(n, yaml.SequenceNode, what); n == nil {
		return nil
	}
	return n.Content
}

type pair struct{ key, value *yaml.Node }

// pairs returns a map's own entries, and then those that `<<` adds.
func (r *reader) pairs(n *yaml.Node, what string, merges int) []pair {
	if merges > maxMerges {
		r.fail(n, "merge keys loop, or nest deeper than %d", maxMerges)
		return nil
	}
	if n = r.want(n, yaml.MappingNode, what); n == nil {
		return nil
	}
	var own, merged []pair
	seen := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := r.want(entry[0], yaml.ScalarNode, "a key"), entry[1]
		switch {
		case key == nil:
			continue
		case seen[key.Value] > 0:
			r.fail(key, "the key %.80q is already on line %d", key.Value, seen[key.Value])
		case key.ShortTag() != "!!merge":
			own = append(own, pair{key, value})
		case is(value, yaml.SequenceNode):
			for _, source := range r.list(value, what) {
				merged = append(merged, r.pairs(source, what, merges+1)...)
			}
		default:
			merged = r.pairs(value, what, merges+1)
		}
		seen[key.Value] = key.Line
	}
	for _, p := range merged {
		if seen[p.key.Value] == 0 {
			seen[p.key.Value] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

// keys says what to do with each key that a map may have.
type keys map[string]func(*yaml.Node)

// fields reads a map that has some of the known keys, and all the required ones.
func (r *reader) fields(n *yaml.Node, what string, known keys, required ...string) {
	names := slices.Sorted(maps.Keys(known))
	before := len(r.problems)
	pairs := r.pairs(n, what+", a map of "+strings.Join(names, ", "), 0)
	for _, p := range pairs {
		if read := known[p.key.Value]; read != nil {
			read(p.value)
			continue
		}
		hint := cmp.Or(suggest.DidYouMean(p.key.Value, names), "; its keys are "+strings.Join(names, ", "))
		r.fail(p.key, "unknown key %.80q in %s%s", p.key.Value, what, hint)
	}
	if len(r.problems) > before || r.visited > maxValues {
		return
	}
	for _, name := range required {
		if !slices.ContainsFunc(pairs, func(p pair) bool { return p.key.Value == name }) {
			r.fail(n, "%s needs the key %s", what, name)
		}
	}
	if len(pairs) == 0 && len(required) == 0 {
		r.fail(n, "%s is empty; give one of %s", what, strings.Join(names, ", "))
	}
}
