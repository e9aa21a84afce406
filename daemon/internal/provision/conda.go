package provision

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/daemon/internal/manifest"
)

// CondaPrefix is where a conda set is mounted. Its files have this path written
// into them, so the set is also installed there.
const CondaPrefix = "/.skilld-conda"

// Conda returns the conda set, or nil.
func (p Packages) Conda() *PackageSet {
	if i := slices.IndexFunc(p.Sets, func(set PackageSet) bool { return set.Installer == manifest.Conda }); i >= 0 {
		return &p.Sets[i]
	}
	return nil
}

// HasProgram reports whether a conda set, which may be nil, brings a program.
func (s *PackageSet) HasProgram(name string) bool {
	if s == nil {
		return false
	}
	_, err := os.Lstat(filepath.Join(s.Dir, "bin", name))
	return err == nil
}

// Commands returns the ways to start a script with these packages. An interpreter
// that conda brought takes the place of the one that a #! line names by its path or
// its version, such as /usr/bin/python3.11, which could not load conda's libraries.
func (p Packages) Commands(commands [][]string) [][]string {
	conda := p.Conda()
	if conda == nil {
		return commands
	}
	commands = slices.Clone(commands)
	for i, command := range commands {
		name := path.Base(command[0])
		if !conda.HasProgram(name) && strings.HasPrefix(name, "python3.") {
			name = "python3"
		}
		// A compiled program has no interpreter, and PATH finds a plain name.
		if len(command) > 1 && name != command[0] && conda.HasProgram(name) {
			commands[i] = slices.Concat([]string{CondaPrefix + "/bin/" + name}, command[1:])
		}
	}
	return commands
}
