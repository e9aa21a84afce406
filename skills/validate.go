package skills

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"skilld/internal/suggest"
	"skilld/internal/text"
	"skilld/skills/internal/frontmatter"
)

var specKeys = []string{"name", "description", "license", "compatibility", "metadata", "allowed-tools"}

// validation collects what is wrong with one skill.
type validation struct {
	skill    *Skill
	problems []Problem
}

func (s *Skill) validate() []Problem {
	v := &validation{skill: s}
	file := path.Base(s.Location)
	data, err := readSkillFile(s.Dir, file)
	if err != nil {
		v.report(Error, 0, "the file cannot be read: %s", cause(err))
		return v.problems
	}
	if file != skillFileName {
		v.report(Warning, 0, "the file should be named %s, or other tools may not find it", skillFileName)
	}
	if text.IsUTF16(data) || bytes.HasPrefix(data, []byte("\ufeff")) {
		v.report(Warning, 1, "the file starts with a byte order mark, which other tools may refuse; save it as plain UTF-8")
	}
	v.frontmatter(data)
	slices.SortStableFunc(v.problems, func(a, b Problem) int { return a.Line - b.Line })
	v.links(file)
	return v.problems
}

func (v *validation) report(severity Severity, line int, format string, args ...any) {
	v.problems = append(v.problems, v.skill.problem(severity, line, format, args...))
}

func (v *validation) frontmatter(data []byte) {
	fields, notes, err := frontmatter.Parse(data)
	if err != nil {
		located, _ := errors.AsType[*frontmatter.Error](err)
		v.report(Error, cmp.Or(located, &frontmatter.Error{}).Line, "%s", err)
		return
	}
	for _, note := range append(notes, frontmatter.Unportable(data)...) {
		if note.Valid {
			v.report(Warning, note.Line, "%s", note.Message)
		} else {
			// The rest says how loading makes do.
			fault, _, _ := strings.Cut(note.Message, "; it was read")
			v.report(Error, note.Line, "%s", strings.TrimSuffix(fault, "; the last one counts"))
		}
	}
	for _, key := range specKeys[:2] {
		if !slices.ContainsFunc(fields, func(f frontmatter.Field) bool { return f.Key == key }) {
			v.report(Error, 1, "the frontmatter has no %s", key)
		}
	}
	for _, field := range fields {
		v.field(field)
	}
}

// field only warns of what the reference validator lets pass.
func (v *validation) field(f frontmatter.Field) {
	switch f.Key {
	case "name":
		f.Text = norm.NFKC.String(strings.TrimSpace(f.Text))
		if v.text(f, specNameLength, Error) {
			v.name(f)
		}
	case "description":
		v.text(f, specDescriptionLength, Error)
	case "compatibility":
		v.text(f, specCompatibilityLength, Warning)
	case "license", "allowed-tools":
		if !f.Scalar {
			v.report(Warning, f.Line, "%s should be text, not a list or a map", f.Key)
		}
	case "metadata":
		v.metadata(f)
	default:
		v.report(Error, f.Line, "the specification has no key %.64q%s", f.Key,
			cmp.Or(suggest.DidYouMean(f.Key, specKeys), "; put it under metadata"))
	}
}

// text reports whether a field has any.
func (v *validation) text(f frontmatter.Field, limit int, ifEmpty Severity) bool {
	switch length := utf8.RuneCountInString(f.Text); {
	case !f.Scalar:
		v.report(Error, f.Line, "the %s must be text, not a list or a map", f.Key)
		return false
	case strings.TrimSpace(f.Text) == "":
		v.report(ifEmpty, f.Line, "the %s is empty", f.Key)
		return false
	case length > limit:
		v.report(Error, f.Line, "the %s has %d characters; the specification allows %d", f.Key, length, limit)
	}
	return true
}

func (v *validation) name(f frontmatter.Field) {
	name := f.Text
	if name != strings.ToLower(name) {
		v.report(Error, f.Line, "the name %.100q must be lower case", name)
	}
	if strings.ContainsFunc(name, func(c rune) bool { return c != '-' && !unicode.IsLetter(c) && !unicode.IsNumber(c) }) {
		v.report(Error, f.Line, "the name %.100q may hold only letters, digits and hyphens", name)
	}
	if slices.Contains(strings.Split(name, "-"), "") {
		v.report(Error, f.Line, "the name %.100q must not start or end with a hyphen, or have two in a row", name)
	}
	if folder := path.Base(v.skill.Folder); norm.NFKC.String(folder) != name {
		v.report(Error, f.Line, "the name %.100q must be the folder's, %q", name, folder)
	}
}

func (v *validation) metadata(f frontmatter.Field) {
	values, isMap := f.Value.(map[string]any)
	if !isMap {
		v.report(Warning, f.Line, "metadata should be a map of keys to text")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch values[key].(type) {
		case map[string]any, []any:
			v.report(Warning, f.Line, "%.64q in metadata should be text, not a list or a map", key)
			return
		}
	}
}

// Validation is the verdict on one skill, or on a folder that could not be
// searched for any.
type Validation struct {
	Name     string    `json:"name"`
	Path     string    `json:"path"`
	Valid    bool      `json:"valid"`
	Problems []Problem `json:"problems"`
}

// Validate holds the skill in a host folder, or else each skill beneath it, to the
// Agent Skills specification, and checks its links. A skill is valid if no
// problem is an [Error]. The paths in the result start with dir.
func Validate(dir string) ([]Validation, error) {
	c, err := NewCatalog(Options{Sources: []Source{{Name: "public", Path: dir}}})
	if err != nil {
		return nil, err
	}
	c.stateFiles, c.noPins = nil, true
	snapshot, release := c.Acquire()
	defer release()
	var list []Validation
	checked, skipped := map[string]bool{}, map[string]bool{}
	for _, e := range snapshot.entries {
		checked[e.skill.Folder] = true
		for _, inner := range e.skill.nested {
			if e.skill.at == c.sources[0].Path || isFixture(inner) {
				skipped[path.Join(e.skill.Folder, inner)] = true
			}
		}
	}
	for _, e := range snapshot.entries {
		s := &e.skill
		if skipped[s.Folder] {
			continue
		}
		rel, _ := filepath.Rel(c.sources[0].Path, s.at)
		v := Validation{Name: s.Name, Path: filepath.Join(dir, rel), Valid: true, Problems: []Problem{}}
		for _, p := range s.validate() {
			v.Valid = v.Valid && p.Severity != Error
			file := filepath.Join(v.Path, strings.TrimPrefix(p.Path, s.ID()))
			v.Problems = append(v.Problems, Problem{Severity: p.Severity, Path: file, Line: p.Line, Message: p.Message})
		}
		list = append(list, v)
	}
	for _, p := range snapshot.Problems {
		if p.Severity == Error && !checked[p.Folder] {
			list = append(list, failedFolder(filepath.Join(dir, p.Folder), p.Message))
		}
	}
	if _, err := os.Stat(dir); err == nil && len(list) == 0 {
		list = append(list, failedFolder(dir, fmt.Sprintf("there is no %s in it%s", skillFileName, dotFolderHint(dir))))
	}
	slices.SortFunc(list, func(a, b Validation) int { return strings.Compare(a.Path, b.Path) })
	return list, nil
}

// isFixture reports whether a skill at this path inside another is that one's data.
func isFixture(inner string) bool {
	data := []string{"test", "tests", "__tests__", "testdata", "fixtures", "evals", "assets", "examples", "references", "templates"}
	return slices.ContainsFunc(strings.Split(strings.ToLower(inner), "/"), func(name string) bool { return slices.Contains(data, name) })
}

func failedFolder(dir, message string) Validation {
	return Validation{Name: filepath.Base(dir), Path: dir, Problems: []Problem{{Severity: Error, Path: dir, Message: message}}}
}
