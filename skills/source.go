package skills

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skilld/internal/refusal"
	"skilld/internal/text"
)

// Source is a folder of skills, or the folder of one skill.
type Source struct {
	Name string
	Path string
	// Optional says that the folder need not exist yet.
	Optional bool
}

const sourceNameRule = "use up to 64 of A-Z, a-z, 0-9, '.', '_' and '-', with no '.' first"

// ParseSources turns the values of --skills, each DIR or NAME=DIR, into sources
// with absolute paths. DIR gives DIR/public and DIR/custom where either exists,
// and otherwise itself as "public". A value that names a folder is a DIR, even
// with "=" in it.
func ParseSources(values []string) ([]Source, error) {
	var all []Source
	for _, value := range values {
		sources, err := parseSource(value)
		if err != nil {
			return nil, err
		}
		all = append(all, sources...)
	}
	// A folder that is only expected gives its name up to one that was asked for.
	var sources []Source
	for _, source := range all {
		takesName := func(other Source) bool { return other.Name == source.Name && !other.Optional }
		if !source.Optional || !slices.ContainsFunc(all, takesName) {
			sources = append(sources, source)
		}
	}
	if err := checkSources(sources); err != nil {
		return nil, err
	}
	return sources, nil
}

func parseSource(value string) ([]Source, error) {
	name, dir, named := strings.Cut(value, "=")
	if !named || isDir(value) || strings.Contains(name, "/") && !isDir(dir) {
		dir, err := sourceFolder(value)
		if err != nil {
			return nil, err
		}
		return layout(dir), nil
	}
	dir, err := sourceFolder(dir)
	if err != nil {
		return nil, err
	}
	return []Source{{Name: name, Path: dir}}, nil
}

func sourceFolder(dir string) (string, error) {
	if dir == "" {
		return "", invalidSource("a skills folder is empty text: give DIR or NAME=DIR")
	}
	info, err := os.Stat(dir)
	if err != nil {
		return "", invalidSource("skills folder %q: %s", dir, cause(err))
	}
	if !info.IsDir() {
		return "", invalidSource("skills folder %q is a file: give the folder that holds it", dir)
	}
	return filepath.Abs(dir)
}

// layout returns the sources of a bare DIR. A skill may well have a folder
// named public, or be named so, and neither makes it a source.
func layout(dir string) []Source {
	pair := []Source{
		{Name: "public", Path: filepath.Join(dir, "public")},
		{Name: "custom", Path: filepath.Join(dir, "custom")},
	}
	paired := false
	for i, source := range pair {
		pair[i].Optional = !isDir(source.Path)
		if !pair[i].Optional && !isSkill(source.Path) {
			paired = true
		}
	}
	if paired && !isSkill(dir) {
		return pair
	}
	return []Source{{Name: "public", Path: dir}}
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func isSkill(dir string) bool {
	entries, _, _ := readDir(os.OpenFile, dir) // discovery reports a folder that cannot be read
	return skillFile(entries) != ""
}

func checkSources(sources []Source) error {
	paths := map[string]string{}
	for _, source := range sources {
		if !text.IsName(source.Name, 64) {
			return invalidSource("%q cannot name a source: %s", source.Name, sourceNameRule)
		}
		if source.Path == "" {
			return invalidSource("source %q has no path", source.Name)
		}
		if first, taken := paths[source.Name]; taken {
			return invalidSource("two sources are named %q, %q and %q: give one another name, as in --skills NAME=DIR",
				source.Name, first, source.Path)
		}
		paths[source.Name] = source.Path
	}
	return nil
}

func invalidSource(format string, args ...any) error {
	return refusal.Invalid.Errorf("invalid_source", format, args...)
}
