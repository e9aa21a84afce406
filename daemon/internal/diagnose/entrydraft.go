package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"skilld/internal/text"
)

// entryDraft is the lines of one level of a configuration.
type entryDraft []string

func (d *entryDraft) key(format string, args ...any) { *d = append(*d, fmt.Sprintf(format, args...)) }

func (d *entryDraft) comment(format string, args ...any) {
	// YAML ends a line at U+2028 too.
	*d = append(*d, "# "+text.Escape(fmt.Sprintf(format, args...), func(c rune) bool { return !strconv.IsPrint(c) }))
}

func (d *entryDraft) list(key string, items []string) {
	if len(items) > 0 {
		d.key("%s:", key)
	}
	for _, item := range items {
		d.key("  - %s", item)
	}
}

func (d entryDraft) hasKeys() bool {
	return slices.ContainsFunc(d, func(line string) bool { return line[0] != '#' })
}

// under nests the lines under the keys, unless they are all comments.
func (d entryDraft) under(keys []string) string {
	var out strings.Builder
	indent := ""
	for i, key := range keys {
		if !d.hasKeys() {
			break
		}
		if i%2 == 1 {
			key = strconv.Quote(key)
		}
		out.WriteString(indent + key + ":\n")
		indent += "  "
	}
	for _, line := range d {
		out.WriteString(indent + line + "\n")
	}
	return out.String()
}

// flowList quotes each item as Go does, which YAML reads alike.
func flowList(items []string) string {
	items = sortedSet(items)
	for i, item := range items {
		items[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
