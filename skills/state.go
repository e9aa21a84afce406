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

	"skilld/internal/text"
)

// stateFileName is the file in which DeerFlow keeps which skills are enabled.
const stateFileName = "extensions_config.json"

// stateFile is a place where a state file may be.
type stateFile struct {
	path     string
	required bool
	sources  []string // those that it lies beside
}

func stateFiles(sources []Source, named string) ([]stateFile, error) {
	if named != "" {
		path, err := filepath.Abs(named)
		file := stateFile{path: path, required: true}
		for _, source := range sources {
			file.sources = append(file.sources, source.Name)
		}
		return []stateFile{file}, err
	}
	var files []stateFile
	for _, source := range sources {
		dirs := []string{".", ".."}
		if base := filepath.Base(source.Path); base == "public" || base == "custom" {
			dirs = append(dirs, "../..")
		}
		for _, dir := range dirs {
			path := filepath.Join(source.Path, dir, stateFileName)
			i := slices.IndexFunc(files, func(file stateFile) bool { return file.path == path })
			if i < 0 {
				i, files = len(files), append(files, stateFile{path: path})
			}
			files[i].sources = append(files[i].sources, source.Name)
		}
	}
	return files, nil
}

// state is what one state file says now.
type state struct {
	file    *stateFile
	content *stateContent // nil when the file cannot be read
	fault   string
	line    int
}

type stateContent struct {
	disabled map[string]bool // by lower-case name
	fault    string
	line     int
	words    map[string]bool // of a faulty file: all that it has in quotes, in lower case
}

// readStates returns the states of the files that exist, or have to.
func readStates(files []stateFile, parsed *cache[stateContent]) []state {
	parsed.turn()
	var states []state
	for i := range files {
		file := &files[i]
		_, err := os.Lstat(file.path)
		if !file.required && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			continue
		}
		content, err := parsed.load(file.path, func() ([]byte, error) { return readFile(os.OpenFile, file.path) })
		if err != nil {
			states = append(states, state{file: file, fault: "the file cannot be read: " + cause(err)})
			continue
		}
		states = append(states, state{file, content, content.fault, content.line})
	}
	return states
}

func parseState(data []byte) *stateContent {
	data, err := text.Decode(data)
	if err != nil {
		return &stateContent{fault: err.Error()}
	}
	var file struct {
		Skills map[string]struct{ Enabled *bool }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return faultyState(data, err)
	}
	content := &stateContent{disabled: map[string]bool{}}
	for name, entry := range file.Skills {
		if entry.Enabled != nil && !*entry.Enabled {
			content.disabled[foldName(name)] = true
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
	if s.fault == "" {
		return s.content.disabled[name]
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
