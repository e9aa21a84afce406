package skills

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"skilld/skills/internal/frontmatter"
)

// entry is a skill, loaded or not, before names are given out.
type entry struct {
	skill    Skill
	rank     int // of its source
	nameLine int
	standing int      // among the skills of its name in its source; lower wins
	variant  bool     // its folder is its name and a language
	failure  *Problem // why it did not load
	disabled string   // why it is disabled
}

// build turns what was found on disk into a snapshot.
func (c *Catalog) build() *Snapshot {
	problems := slices.Clone(c.found.problems)
	states := c.relevantStates()
	for _, state := range states {
		if state.fault != "" {
			problems = append(problems, state.problem())
		}
	}
	shared := map[string][]PluginFile{}
	for _, item := range c.found.shared {
		shared[item.plugin] = append(shared[item.plugin], PluginFile{Host: item.host, Container: path.Join(c.skillsPath, item.id), Dir: item.dir})
	}
	var entries []*entry
	for _, found := range c.found.skills {
		e, its := c.newEntry(found)
		if found.plugin != "" {
			e.skill.Plugin, e.skill.PluginFiles = path.Join(c.skillsPath, found.plugin), shared[found.plugin]
		}
		e.skill.tracker = c.tracker
		entries = append(entries, e)
		problems = append(problems, its...)
	}
	linkNested(entries)
	problems = append(problems, disable(entries, states)...)
	problems = append(problems, c.unreachable(entries)...)

	snapshot := newSnapshot(entries, problems)
	for _, file := range c.stateFiles {
		snapshot.StateFiles = append(snapshot.StateFiles, file.path)
	}
	snapshot.Private, snapshot.gap = c.found.private, c.found.gap
	return snapshot
}

func (c *Catalog) newEntry(found candidate) (*entry, []Problem) {
	doc := found.document
	if doc == nil {
		doc = &document{err: errors.New(found.unreadable)}
	}
	e := &entry{skill: doc.skill, nameLine: doc.nameLine}
	e.rank = rankOf(c.sources, found.source)
	base := path.Base(found.folder)
	skill := &e.skill
	skill.Name = cmp.Or(skill.Name, base)
	skill.Source, skill.Folder, skill.Dir = found.source, found.folder, found.dir
	skill.at = found.at
	e.standing, e.variant = standing(skill, c.language), variantOf(skill.Name, base) != ""
	skill.ContainerDir = path.Join(c.skillsPath, skill.ID())
	skill.Location = path.Join(skill.ContainerDir, found.file)

	err := doc.err
	if err == nil && !usablePath(found.folder) {
		err = errors.New("the folder's name holds a control character or is not UTF-8; rename it")
	}
	if err != nil {
		failure := skill.problem(Error, 0, "%s", err)
		if located, ok := errors.AsType[*frontmatter.Error](err); ok {
			failure.Line = located.Line
		}
		e.failure = &failure
		return e, []Problem{failure}
	}
	var problems []Problem
	for _, note := range doc.notes {
		problems = append(problems, skill.problem(Warning, note.Line, "%s", note.Message))
	}
	if doc.skill.Name == "" {
		problems = append(problems, skill.problem(Warning, 1, "the frontmatter has no name; the folder's is used"))
	} else if !skill.namedAsFolder() && !e.variant {
		problems = append(problems, skill.problem(Warning, e.nameLine, "the name %q is not the folder's, %q", skill.Name, base))
	}
	return e, problems
}

// usablePath reports whether a path survives JSON and XML, as a
// location has to.
func usablePath(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (s *Skill) namedAsFolder() bool {
	return norm.NFC.String(s.Name) == norm.NFC.String(path.Base(s.Folder))
}

// variantOf returns the language of a folder NAME-en or NAME-zh, in which QwenPaw
// keeps translations of the skill NAME.
func variantOf(name, folder string) string {
	for _, language := range []string{"en", "zh"} {
		if foldName(folder) == foldName(name)+"-"+language {
			return language
		}
	}
	return ""
}

func standing(s *Skill, language string) int {
	switch variant := variantOf(s.Name, path.Base(s.Folder)); {
	case variant != "" && variant == language:
		return 0
	case s.namedAsFolder():
		return 1
	case variant != "":
		return 2
	}
	return 3
}

func (s *Skill) problem(severity Severity, line int, format string, args ...any) Problem {
	file := path.Base(s.Location)
	return Problem{
		Severity: severity,
		Path:     path.Join(s.ID(), file),
		Line:     line,
		Message:  fmt.Sprintf(format, args...),
		Source:   s.Source,
		Folder:   s.Folder,
		HostPath: filepath.Join(s.Dir, file),
	}
}

// linkNested tells each skill which of its folders are other skills'.
func linkNested(entries []*entry) {
	byID := make(map[string]*Skill, len(entries))
	for _, e := range entries {
		byID[e.skill.ID()] = &e.skill
	}
	for id := range byID {
		for above := path.Dir(id); above != "."; above = path.Dir(above) {
			if outer := byID[above]; outer != nil {
				outer.nested = append(outer.nested, id[len(above)+1:])
			}
		}
	}
}

// disable applies the state files, and warns of entries that miss their skill.
func disable(entries []*entry, states []state) []Problem {
	names := make(map[string]bool, len(entries))
	for _, e := range entries {
		names[foldName(e.skill.Name)] = true
	}
	var problems []Problem
	for _, e := range entries {
		for _, state := range states {
			e.skill.restrict(state)
			file := filepath.Base(state.file.path)
			folder := foldName(path.Base(e.skill.Folder))
			switch {
			case state.disables(&e.skill) && state.fault != "":
				e.disabled = "because of " + state.problem().String()
			case state.disables(&e.skill):
				e.disabled = "in " + file
			case state.fault == "" && state.content.unclear[foldName(e.skill.Name)]:
				problems = append(problems, e.skill.problem(Warning, 0, `its entry in %s has no "enabled": true or false, so it changes nothing`, file))
			case state.fault == "" && state.content.disabled[folder] && !names[folder]:
				problems = append(problems, e.skill.problem(Warning, e.nameLine,
					"%s disables %q, which is only the folder; to disable the skill, write its name, %q", file, folder, e.skill.Name))
			}
		}
		e.skill.Enabled = e.disabled == "" && e.failure == nil
	}
	return problems
}

// foldName makes names equal that differ only in case or Unicode form.
func foldName(name string) string {
	return strings.ToLower(norm.NFC.String(strings.TrimSpace(name)))
}
