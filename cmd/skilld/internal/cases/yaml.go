package cases

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/suggest"
	"skilld/internal/yamlfile"
)

const (
	maxValues   = 200_000 // with aliases expanded
	maxProblems = 20
)

// reader walks YAML nodes. A value is always taken as it is written, so that
// 007, 1.10 and no stay text.
type reader struct {
	skill    *os.Root
	visited  int
	problems []yamlfile.Mistake
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	p := yamlfile.Mistake{Line: n.Line, Text: fmt.Sprintf(format, args...)}
	if len(r.problems) < maxProblems && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// document returns the file's one document, or nil.
func (r *reader) document(source string) *yaml.Node {
	root, mistake := yamlfile.Parse(source, "text with a colon, or that starts with a sign, goes in quotes")
	if mistake != nil {
		r.fail(&yaml.Node{Line: mistake.Line}, "%s", mistake.Text)
	} else if root == nil {
		r.fail(&yaml.Node{Line: 1}, "the file is empty; it needs a list under `cases`")
	}
	return root
}

func is(n *yaml.Node, kind yaml.Kind) bool { return yamlfile.Unalias(n).Kind == kind }

// want returns the node that n stands for, or nil if it is of another kind.
func (r *reader) want(n *yaml.Node, kind yaml.Kind, what string) *yaml.Node {
	value := yamlfile.Unalias(n)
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

func (r *reader) pairs(n *yaml.Node, what string) []yamlfile.Pair {
	pairs, _ := yamlfile.Maps{
		Map:  func(n *yaml.Node) *yaml.Node { return r.want(n, yaml.MappingNode, what) },
		Key:  func(n *yaml.Node) *yaml.Node { return r.want(n, yaml.ScalarNode, "a key") },
		Fail: r.fail,
	}.Pairs(n)
	return pairs
}

// keys says what to do with each key that a map may have.
type keys map[string]func(*yaml.Node)

// fields reads a map that has some of the known keys, and all the required ones.
func (r *reader) fields(n *yaml.Node, what string, known keys, required ...string) {
	names := slices.Sorted(maps.Keys(known))
	before := len(r.problems)
	pairs := r.pairs(n, what+", a map of "+strings.Join(names, ", "))
	for _, p := range pairs {
		if read := known[p.Key.Value]; read != nil {
			read(p.Value)
			continue
		}
		hint := cmp.Or(suggest.DidYouMean(p.Key.Value, names), "; its keys are "+strings.Join(names, ", "))
		r.fail(p.Key, "unknown key %.80q in %s%s", p.Key.Value, what, hint)
	}
	if len(r.problems) > before || r.visited > maxValues {
		return
	}
	for _, name := range required {
		if !slices.ContainsFunc(pairs, func(p yamlfile.Pair) bool { return p.Key.Value == name }) {
			r.fail(n, "%s needs the key %s", what, name)
		}
	}
	if len(pairs) == 0 && len(required) == 0 {
		r.fail(n, "%s is empty; give one of %s", what, strings.Join(names, ", "))
	}
}
