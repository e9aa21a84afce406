package skills

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/regular"
	"skilld/internal/text"
)

// stateFileName is the file in which DeerFlow keeps which skills are enabled.
const stateFileName = "extensions_config.json"

// stateFile is a place where a state file may be.
type stateFile struct {
	path     string
	required bool
	manifest bool     // QwenPaw's, not DeerFlow's
	sources  []string // those that it lies beside
}

func stateFiles(sources []Source, named string) ([]stateFile, error) {
	manifests := searchFor(manifestName, sources)
	if named == "" {
		return append(searchFor(stateFileName, sources), manifests...), nil
	}
	path, err := filepath.Abs(named)
	file := stateFile{path: path, required: true}
	for _, source := range sources {
		file.sources = append(file.sources, source.Name)
	}
	return append([]stateFile{file}, manifests...), err
}

func searchFor(name string, sources []Source) []stateFile {
	var files []stateFile
	for _, source := range sources {
		dirs := []string{".", ".."}
		if paired(source) || name == manifestName && filepath.Base(filepath.Dir(source.Path)) == manifestSkills {
			dirs = append(dirs, "../..")
		}
		for _, dir := range dirs {
			path := filepath.Join(source.Path, dir, name)
			i := slices.IndexFunc(files, func(file stateFile) bool { return file.path == path })
			if i < 0 {
				i, files = len(files), append(files, stateFile{path: path, manifest: name == manifestName})
			}
			files[i].sources = append(files[i].sources, source.Name)
		}
	}
	return files
}

func paired(source Source) bool {
	base := filepath.Base(source.Path)
	return base == "public" || base == "custom"
}

// state is what one state file says now.
type state struct {
	file    *stateFile
	content *stateContent // nil when the file cannot be read
	fault   string
	line    int
}

type stateContent struct {
	disabled map[string]bool          // by folded name, for each that is listed
	manifest map[string]manifestEntry // by folded folder; nil for a file of another kind
	unclear  map[string]bool          // entries that say something, but not `enabled`
	fault    string
	line     int
	words    map[string]bool // of a faulty file: all that it has in quotes, in lower case
}

// readStates returns the states of the files that exist, or have to.
func (c *Catalog) readStates() []state {
	c.parsed.turn()
	c.manifests.turn()
	var states []state
	for i := range c.stateFiles {
		file, parsed := &c.stateFiles[i], c.parsed
		if file.manifest {
			parsed = c.manifests
		}
		_, err := os.Lstat(file.path)
		if !file.required && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			continue
		}
		content, err := parsed.load(file.path, func() ([]byte, error) { return regular.Read(os.OpenFile, file.path, maxFileSize) })
		if err != nil {
			states = append(states, state{file: file, fault: "the file cannot be read: " + cause(err)})
			continue
		}
		states = append(states, state{file, content, content.fault, content.line})
	}
	return states
}

// relevantStates leaves out a skill.json that is a skill's own file.
func (c *Catalog) relevantStates() []state {
	return slices.DeleteFunc(slices.Clone(c.states), func(s state) bool {
		return s.file.manifest && slices.ContainsFunc(c.found.skills, func(found candidate) bool { return found.at == filepath.Dir(s.file.path) })
	})
}

func parseState(data []byte) *stateContent {
	data = text.Decode(data)
	var file struct {
		Skills map[string]struct{ Enabled *bool }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return faultyState(data, err)
	}
	content := &stateContent{disabled: map[string]bool{}, unclear: map[string]bool{}}
	for name, entry := range file.Skills {
		key := foldName(name)
		content.disabled[key] = content.disabled[key] || entry.Enabled != nil && !*entry.Enabled
	}
	var loose struct{ Skills map[string]map[string]any }
	_ = json.Unmarshal(data, &loose) // it has just been read as less
	for name, entry := range loose.Skills {
		if len(entry) > 0 && file.Skills[name].Enabled == nil {
			content.unclear[foldName(name)] = true
		}
	}
	return content
}

func faultyState(data []byte, err error) *stateContent {
	content := &stateContent{fault: "it is not valid JSON: " + err.Error(), words: map[string]bool{}}
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	}
	if shape, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = shape.Offset
		content.fault = "a JSON " + shape.Value + ` does not fit the form {"skills": {"NAME": {"enabled": false}}}`
	}
	content.line = 1 + bytes.Count(data[:max(offset-1, 0)], []byte("\n"))
	for word := range strings.SplitSeq(string(data), `"`) {
		content.words[foldName(word)] = true
	}
	return content
}

// disables reports whether the file keeps a skill from running. A faulty file
// might have disabled any skill that it lies beside, or that it mentions.
func (s state) disables(skill *Skill) bool {
	name := foldName(skill.Name)
	switch {
	case s.fault == "" && s.file.manifest:
		key, entry := s.entryOf(skill)
		return key != "" && !entry.Enabled
	case s.fault == "":
		return s.content.disabled[name] || s.content.disabled[foldName(skill.ID())]
	}
	return slices.Contains(s.file.sources, skill.Source) || s.content != nil && s.content.words[name]
}

func (s state) problem() Problem {
	return Problem{
		Severity: Error,
		Path:     filepath.Base(s.file.path),
		Line:     s.line,
		Message:  s.fault + "; its skills are disabled until it is fixed",
		HostPath: s.file.path,
	}
}
