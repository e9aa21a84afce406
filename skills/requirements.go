package skills

import (
	"slices"
	"strings"
	"unicode"
)

// maxRequirements bounds each list of a [Requirements].
const maxRequirements = 100

// Requirements are what a skill's frontmatter asks for. They grant nothing.
type Requirements struct {
	// Programs has a list of alternatives for each program that is needed.
	Programs [][]string
	// Variables are the secrets and other variables that must be set.
	Variables []string
}

// Requirements reads `required-secrets`, and `requires` wherever agents'
// conventions put it. What has another shape is passed over.
func (s *Skill) Requirements() Requirements {
	var r Requirements
	addPrograms := func(alternatives ...string) {
		same := func(known []string) bool { return slices.Equal(known, alternatives) }
		if len(alternatives) > 0 && len(r.Programs) < maxRequirements && !slices.ContainsFunc(r.Programs, same) {
			r.Programs = append(r.Programs, alternatives)
		}
	}
	places := []map[string]any{s.Extra, s.Metadata}
	for _, agent := range []string{"openclaw", "qwenpaw", "clawdbot"} {
		place, _ := s.Metadata[agent].(map[string]any)
		places = append(places, place)
	}
	for _, place := range places {
		requires, _ := place["requires"].(map[string]any)
		for _, program := range requiredNames(requires["bins"]) {
			addPrograms(program)
		}
		addPrograms(requiredNames(requires["anyBins"])...)
		for _, name := range slices.Concat(requiredNames(place["required-secrets"]), requiredNames(requires["env"])) {
			if len(r.Variables) < maxRequirements && !slices.Contains(r.Variables, name) {
				r.Variables = append(r.Variables, name)
			}
		}
	}
	return r
}

// requiredNames reads words, or a list of words and of {name, optional}.
func requiredNames(value any) (names []string) {
	switch value := value.(type) {
	case string:
		names = strings.FieldsFunc(value, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
	case map[string]any:
		if optional, _ := value["optional"].(bool); !optional {
			names = requiredNames(value["name"])
		}
	case []any:
		for _, item := range value {
			names = append(names, requiredNames(item)...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return len(name) > maxNameBytes || printable(name) != name })
	return names[:min(len(names), maxRequirements)]
}
