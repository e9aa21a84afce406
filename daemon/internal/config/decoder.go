package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/refusal"
	"skilld/internal/suggest"
	"skilld/internal/yamlfile"
)

const (
	maxValues     = 100_000 // counted with aliases expanded
	bytesPerValue = 64      // long text counts as several values
	maxProblems   = 20
)

// decoder walks YAML nodes and gathers problems instead of stopping at one.
type decoder struct {
	file     string
	dir      string
	budget   int
	problems []yamlfile.Mistake
	warnings []Warning
	checked  map[string]int // the line at which each pattern was last checked
}

// value is a node and the way to it, such as "profiles.support.use[0]".
type value struct {
	node *yaml.Node
	path string
}

// entry is one key of a map. The key has the same path as its value.
type entry struct {
	name       string
	key, value value
}

// fields says what to do with each key that a map may have.
type fields map[string]func(value)

func (d *decoder) report(line int, text string) {
	if p := (yamlfile.Mistake{Line: line, Text: text}); len(d.problems) <= maxProblems && !slices.Contains(d.problems, p) {
		d.problems = append(d.problems, p)
	}
}

func (d *decoder) fail(v value, format string, args ...any) {
	if d.stopped() {
		return
	}
	text := fmt.Sprintf(format, args...)
	if v.path != "" {
		text = v.path + ": " + text
	}
	d.report(v.node.Line, text)
}

func (d *decoder) stopped() bool { return d.budget < 0 || len(d.problems) > maxProblems }

func (d *decoder) at(v value) Position { return Position{d.file, v.node.Line} }

func (d *decoder) err() error {
	if len(d.problems) == 0 {
		return nil
	}
	shown := d.problems[:min(len(d.problems), maxProblems)]
	slices.SortStableFunc(shown, func(a, b yamlfile.Mistake) int { return cmp.Compare(a.Line, b.Line) })
	var lines []string
	for _, p := range shown {
		lines = append(lines, fmt.Sprintf("%s: %s", Position{d.file, p.Line}, p.Text))
	}
	if len(d.problems) > maxProblems {
		lines = append(lines, d.file+": there are more problems")
	}
	return refusal.Invalid.Errorf("invalid_config", "%s", strings.Join(lines, "\n"))
}

// spend charges for one node, which is what keeps aliases from blowing up.
func (d *decoder) spend(n *yaml.Node) bool {
	if d.stopped() {
		return false
	}
	d.budget -= 1 + len(yamlfile.Unalias(n).Value)/bytesPerValue
	if d.budget < 0 {
		d.report(n.Line, fmt.Sprintf("the file has more than %d values once its aliases are expanded", maxValues))
	}
	return d.budget >= 0
}

// expect returns v's node if it is of this kind; want describes a right value.
// Null is never taken as absent here, since absent is often the wider choice.
func (d *decoder) expect(v value, kind yaml.Kind, want string) *yaml.Node {
	n := yamlfile.Unalias(v.node)
	switch tag := n.ShortTag(); {
	case !d.spend(v.node):
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary":
		d.fail(v, "YAML tags are not supported; put text that starts with ! in quotes")
	case yamlfile.IsNull(n):
		d.fail(v, "has no value; write %s, or remove it", want)
	case n.Kind != kind:
		found := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a map"}
		d.fail(v, "expected %s, found %s", want, found[n.Kind])
	default:
		return n
	}
	return nil
}

// list returns the items of a list.
func (d *decoder) list(v value, example string) []value {
	n := d.expect(v, yaml.SequenceNode, "a list such as "+example)
	if n == nil {
		return nil
	}
	items := make([]value, len(n.Content))
	for i, item := range n.Content {
		items[i] = value{item, fmt.Sprintf("%s[%d]", v.path, i)}
	}
	return items
}

// listOf reads each item of a list.
func listOf[T any](d *decoder, v value, example string, read func(value) T) (items []T) {
	for _, item := range d.list(v, example) {
		items = append(items, read(item))
	}
	return items
}

// entries returns a map's entries, and whether v is a map.
func (d *decoder) entries(v value) (entries []entry, ok bool) {
	pairs, ok := yamlfile.Maps{
		Map: func(n *yaml.Node) *yaml.Node {
			return d.expect(value{n, v.path}, yaml.MappingNode, "a map of `key: value`")
		},
		Key:  func(n *yaml.Node) *yaml.Node { return d.expect(value{n, v.path}, yaml.ScalarNode, "a key") },
		Fail: func(n *yaml.Node, format string, args ...any) { d.fail(value{n, v.path}, format, args...) },
	}.Pairs(v.node)
	for _, p := range pairs {
		path := join(v.path, p.Key.Value)
		entries = append(entries, entry{p.Key.Value, value{p.Key, path}, value{p.Value, path}})
	}
	return entries, ok
}

// join extends a path for messages, quoting a key that could garble one.
func join(path, key string) string {
	if quoted := fmt.Sprintf("%.80q", key); quoted != `"`+key+`"` {
		key = quoted
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// fields decodes a map with known keys, and reports whether all was well.
func (d *decoder) fields(v value, known fields, required ...string) bool {
	before := len(d.problems)
	entries, ok := d.entries(v)
	if !ok {
		return false
	}
	for _, e := range entries {
		if decode := known[e.name]; decode != nil {
			decode(e.value)
		} else {
			d.unknownKey(value{e.key.node, v.path}, e.name, slices.Sorted(maps.Keys(known)))
		}
	}
	for _, name := range required {
		if !slices.ContainsFunc(entries, func(e entry) bool { return e.name == name }) {
			d.fail(v, "the key %s is missing", name)
		}
	}
	return len(d.problems) == before && !d.stopped()
}

func (d *decoder) unknownKey(v value, name string, known []string) {
	if name == "secrets" {
		d.fail(v, "%s is granted to one skill at a time; write it as skills: {SKILL: {%[1]s: ...}}", name)
		return
	}
	hint := cmp.Or(suggest.DidYouMean(name, known), "; the keys here are "+strings.Join(known, ", "))
	d.fail(v, "unknown key %.80q%s", name, hint)
}

// orNull lets a key be left without a value, where that grants nothing.
func orNull(decode func(value)) func(value) {
	return func(v value) {
		if !yamlfile.IsNull(v.node) {
			decode(v)
		}
	}
}
