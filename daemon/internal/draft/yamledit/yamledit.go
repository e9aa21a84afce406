// Package yamledit adds to a YAML file that a person keeps.
//
// Encoding a parsed file anew would change its layout, so [Add] splices text in at
// the places that the parser gives, and leaves all other bytes. An [Item] can be a
// suggestion, which is written commented out. What a file has already, also in a
// comment, is not added again. Keys, values and notes stay text, whatever is in them.
package yamledit

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/text"
	"skilld/internal/yamlfile"
)

// Add returns source, which is UTF-8 with no byte order mark, with the items that it lacks.
// ByHand is YAML for those that have no place: a suggestion in a map or list on one line,
// and whatever would go into a value that an anchor shares.
func Add(source string, items []Item) (result, byHand string, err error) {
	root, err := parse(source)
	if err != nil {
		return "", "", err
	}
	e := newEditor(source)
	left := e.merge(place{value: root, end: e.documentEnd(root), indent: -2}, items)
	result = e.apply()
	// A mistake about where a value ends must not cost the file's owner a setting.
	if changed, err := parse(result); err != nil || !holds(changed, root) {
		return "", "", errors.New("its layout is one that skilld cannot add to without changing a value")
	}
	return result, strings.TrimSpace(strings.Join(lines(left, "", ""), "\n")), nil
}

func parse(source string) (*yaml.Node, error) {
	root, mistake := yamlfile.Parse(string(text.Decode([]byte(source))), "")
	if mistake != nil {
		return nil, errors.New(mistake.Text)
	}
	return cmp.Or(root, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}), nil
}

// holds reports whether changed is old, but for additions at the ends of its maps and lists.
func holds(changed, old *yaml.Node) bool {
	if old.Kind != yaml.AliasNode && yamlfile.IsNull(old) || old.Kind == changed.Kind && old.Value == changed.Value && len(old.Content) == 0 {
		return true
	}
	if old.Kind == yaml.ScalarNode || len(old.Content) == 0 {
		return old.Kind != yaml.ScalarNode && yamlfile.IsNull(changed) // an empty one that got only suggestions
	}
	return changed.Kind == old.Kind && len(changed.Content) >= len(old.Content) &&
		slices.EqualFunc(changed.Content[:len(old.Content)], old.Content, holds)
}

// place is a value in the file. Lines count from 0.
type place struct {
	value      *yaml.Node
	start, end int  // its key's line, and the line of whatever follows it
	indent     int  // of its key
	inFlow     bool // it lies within brackets
	shared     bool // through an anchor
}

// merge adds the items that a value lacks, and returns those that it cannot.
func (e *editor) merge(p place, items []Item) (left []Item) {
	p.shared = p.shared || p.value.Anchor != "" || p.value.Alias != nil
	n := yamlfile.Unalias(p.value)
	var absent []Item
	for _, item := range items {
		inner, found := p.find(item)
		if !found && !p.inFlow {
			found = e.mergeComment(p, item)
		}
		switch {
		case !found:
			absent = append(absent, item)
		case inner.value != nil:
			rest := slices.Clone(item.Items)
			for i := range rest {
				rest[i].Off = rest[i].Off || item.Off
			}
			if rest = e.merge(inner, rest); len(rest) > 0 {
				left = append(left, Item{Key: item.Key, Items: rest})
			}
		}
	}
	empty := yamlfile.IsNull(n) || n.Kind != yaml.ScalarNode && len(n.Content) == 0
	switch {
	case len(absent) == 0:
	case p.shared, empty && p.inFlow && n.Kind == yaml.ScalarNode, !empty && (n.Kind == yaml.SequenceNode) != isList(absent):
		left = append(left, absent...)
	case empty && !p.inFlow && (n.Kind == yaml.MappingNode || n.Kind == yaml.ScalarNode || slices.ContainsFunc(absent, hasEffect)):
		e.clear(n)
		e.insertLines(e.blockEnd(p), lines(absent, strings.Repeat(" ", p.indent+2), ""))
	case n.Style&yaml.FlowStyle != 0:
		e.appendFlow(n, flowItems(absent))
		left = append(left, suggestions(absent)...)
	default:
		e.insertLines(e.blockEnd(p), lines(absent, strings.Repeat(" ", n.Column-1), ""))
	}
	return left
}

// find returns the place of an item's value. An element of a list has none to add to.
func (p place) find(item Item) (inner place, found bool) {
	n := yamlfile.Unalias(p.value)
	if item.Key == "" {
		wanted, err := parse(item.Value)
		return place{}, err == nil && slices.ContainsFunc(n.Content, func(element *yaml.Node) bool { return holds(yamlfile.Unalias(element), wanted) })
	}
	if n.Kind != yaml.MappingNode {
		return place{}, false
	}
	inner = place{end: p.end, inFlow: n.Style&yaml.FlowStyle != 0, shared: p.shared}
	for i := 0; i < len(n.Content); i += 2 {
		if key := n.Content[i]; yamlfile.Unalias(key).Value == item.Key {
			if inner.value, inner.start, inner.indent = n.Content[i+1], key.Line-1, key.Column-1; i+2 < len(n.Content) {
				inner.end = n.Content[i+2].Line - 1
			}
			return inner, true
		}
	}
	// A key of the map's own would replace one that `<<` brings.
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].ShortTag() != "!!merge" {
			continue
		}
		merged := []*yaml.Node{n.Content[i+1]}
		if list := yamlfile.Unalias(merged[0]); list.Kind == yaml.SequenceNode {
			merged = list.Content
		}
		for _, other := range merged {
			if inner, found := (place{value: other, shared: true}).find(item); found {
				return inner, true
			}
		}
	}
	return place{}, false
}

// commented matches a comment's margin, the indent after that, and its words up to any note.
var commented = regexp.MustCompile(`^( *# ?)( *)((?:"(?:[^"\\]|\\.)*"|.)*?)(?:\s+#.*)?\s*$`)

// mergeComment reports whether a value has an item commented out. That stays so, and gets
// the values that it lacks. Whoever comments out a whole key has not refused a new value in it.
func (e *editor) mergeComment(p place, item Item) bool {
	if p.shared || item.Key != "" && !item.Off {
		return false
	}
	for i := p.start; i < p.end; i++ {
		if !strings.Contains(e.line(i), "#") {
			continue
		}
		if m := commented.FindStringSubmatch(e.line(i)); m != nil && (p.indent >= 0 || m[1][0] == '#' && m[2] == "") && isLineOf(m[3], item) {
			if strings.HasSuffix(m[3], ":") {
				e.extendComment(i, p.end, m[1], m[2], item.Items)
			}
			return true
		}
	}
	return false
}

func isLineOf(words string, item Item) bool {
	if item.Key == "" {
		return words == "- "+item.Value
	}
	return strings.HasPrefix(words, Scalar(item.Key)+":")
}

// extendComment adds items beneath the commented key on a line.
func (e *editor) extendComment(line, end int, margin, indent string, items []Item) {
	last := line + 1
	for last < end && strings.HasPrefix(e.line(last), margin+indent+" ") {
		last++
	}
	var absent []Item
	for _, item := range items {
		found := false
		for i := line + 1; i < last && !found; i++ {
			m := commented.FindStringSubmatch(e.line(i))
			if found = m != nil && isLineOf(m[3], item); found && strings.HasSuffix(m[3], ":") {
				e.extendComment(i, last, m[1], m[2], item.Items)
			}
		}
		if !found {
			absent = append(absent, item)
		}
	}
	e.insertLines(last, lines(absent, margin, indent+"  "))
}

// suggestions returns what is off among items, with the keys that lead to it.
func suggestions(items []Item) (off []Item) {
	for _, item := range items {
		if !item.Off {
			item.Items = suggestions(item.Items)
		}
		if item.Off || len(item.Items) > 0 {
			off = append(off, item)
		}
	}
	return off
}
