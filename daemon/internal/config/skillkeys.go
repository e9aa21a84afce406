package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// SkillKey is a key of a `skills` map. Only the catalogue can tell whether
// such a skill exists.
type SkillKey struct {
	Profile string // empty in the global map
	Key     string // a name, a source/folder, or a pattern for either
	Position
}

// Matches reports whether the key stands for the skill with this name and source/folder.
func (k SkillKey) Matches(name, folder string) bool {
	if IsPattern(k.Key) {
		return matchesSkill(k.Key, name, folder)
	}
	return slices.Contains(skillNames(name, folder), k.Key)
}

// IsPattern reports whether a key of `skills` is a pattern. Brackets and braces alone
// make none: such a key is exact in version 1, and must not come to match more.
func IsPattern(key string) bool { return strings.ContainsAny(key, "*?") }

// KeyOf returns the key of `skills` for one source/folder and no other. A skill's
// author names its folder, and may name it "*".
func KeyOf(folder string) string {
	if IsPattern(folder) {
		return EscapePattern(folder)
	}
	return folder
}

// EscapePattern returns the pattern that matches only name.
func EscapePattern(name string) string {
	var out strings.Builder
	for _, c := range name {
		if strings.ContainsRune(`*?[]{}\!,$^|"' `, c) {
			out.WriteByte('\\')
		}
		out.WriteRune(c)
	}
	return out.String()
}

// matchesSkill matches a pattern with a slash against source/folder, and any other against the name.
func matchesSkill(pattern, name, folder string) bool {
	if strings.Contains(pattern, "/") {
		// "team/**" matches "team", which is no source/folder.
		return strings.Contains(folder, "/") && doublestar.MatchUnvalidated(pattern, folder)
	}
	return name != "" && !strings.Contains(name, "/") && doublestar.MatchUnvalidated(pattern, name)
}

// skillNames returns what the file may call a skill, the less specific first.
// A skill chooses its own name, so one that poses as a source/folder is ignored.
func skillNames(name, folder string) []string {
	var names []string
	if name != "" && !strings.Contains(name, "/") {
		names = append(names, name)
	}
	if folder != "" && !slices.Contains(names, folder) {
		names = append(names, folder)
	}
	return names
}

// SkillKeys returns the keys of all `skills` maps, the global ones first.
func (c *Config) SkillKeys() []SkillKey {
	keys := c.global.skillKeys("")
	for _, name := range c.Profiles() {
		keys = append(keys, c.profiles[name].skillKeys(name)...)
	}
	return keys
}

// Entry returns what the top level's `skills` has under a key.
func (c *Config) Entry(key string) (Layer, bool) {
	entry, ok := c.global.skills[key]
	return entry.Layer, ok
}

// scope is what the top level and a profile have in common.
type scope struct {
	Layer
	sessions  sessionKeys
	approvals approvalKeys
	skills    map[string]skillEntry
	patterns  []string // the keys of skills that are patterns, the less specific first
}

type skillEntry struct {
	Layer
	at Position
}

func (s *scope) skillKeys(profile string) []SkillKey {
	var keys []SkillKey
	for _, key := range slices.Sorted(maps.Keys(s.skills)) {
		keys = append(keys, SkillKey{Profile: profile, Key: key, Position: s.skills[key].at})
	}
	return keys
}

// keysOf returns the keys under which a skill may have an entry, the less specific first.
func (s *scope) keysOf(name, folder string) (keys []string) {
	for _, pattern := range s.patterns {
		if matchesSkill(pattern, name, folder) {
			keys = append(keys, pattern)
		}
	}
	// A skill that calls itself "a-*" must not rank that pattern as an exact key.
	return append(keys, slices.DeleteFunc(skillNames(name, folder), IsPattern)...)
}

func (d *decoder) skills(v value, s *scope) {
	s.skills = map[string]skillEntry{}
	entries, _ := d.entries(v)
	for _, e := range entries {
		if key := d.scalar(e.key, "a skill's name, a source/folder or a pattern"); IsPattern(key) {
			if d.isRelativePattern(e.key, key, `["ticket-*", "custom/**"]`) {
				s.patterns = append(s.patterns, key)
			}
		}
		entry := skillEntry{at: d.at(e.key)}
		orNull(func(v value) { d.fields(v, d.skillFields(&entry.Layer)) })(e.value)
		s.skills[e.name] = entry
	}
	slices.SortStableFunc(s.patterns, func(a, b string) int {
		return cmp.Or(min(strings.Count(a, "/"), 1)-min(strings.Count(b, "/"), 1), literalLength(a)-literalLength(b))
	})
}

// literalLength counts the bytes of a pattern that are no wildcard, class or alternative.
func literalLength(pattern string) int {
	length, depth := 0, 0
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth = max(depth-1, 0)
		case '*', '?':
		case '\\':
			i++
			fallthrough
		default:
			if depth == 0 {
				length++
			}
		}
	}
	return length
}
