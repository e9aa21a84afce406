package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	packageFile = "package.json"
	lockFile    = "package-lock.json"
)

// nodePackage is the part of a package.json that decides what is installed.
type nodePackage struct {
	Dependencies map[string]string `json:"dependencies,omitempty"`
	Optional     map[string]string `json:"optionalDependencies,omitempty"`
	Dev          map[string]any    `json:"devDependencies,omitempty"`
	Overrides    map[string]any    `json:"overrides,omitempty"`
}

// CheckNPM refuses what is not NAME or NAME@VERSION.
func CheckNPM(spec string) error { return checkNodePackage(splitNPM(spec)) }

func splitNPM(spec string) (name, version string) {
	rest, scoped := strings.CutPrefix(spec, "@")
	if name, version, _ = strings.Cut(rest, "@"); scoped {
		name = "@" + name
	}
	return name, version
}

func checkNodePackage(name, version string) error {
	parts := []string{name}
	if scope, base, ok := strings.Cut(name, "/"); ok && strings.HasPrefix(scope, "@") {
		parts = []string{scope[1:], base}
	}
	for _, part := range parts {
		if part == "" || part[0] == '.' || part[0] == '-' || strings.Trim(part, alnum+"._-~") != "" {
			return fmt.Errorf("%.80q is not a package's name such as sharp or @scope/name", name)
		}
	}
	for _, local := range []string{"file:", "link:", "workspace:", ".", "/", "~/"} {
		if strings.HasPrefix(version, local) {
			return fmt.Errorf("%s is the local path %.80q; only packages of a registry are prepared", name, version)
		}
	}
	return nil
}

func (t tree) node(given []string) (*Manifest, error) {
	m := &Manifest{Installer: NPM}
	all := nodePackage{Dependencies: map[string]string{}, Optional: map[string]string{}, Overrides: map[string]any{}}
	nearest := ""
	err := t.each(packageFile, func(name, content string) error {
		p, err := parsePackage(content)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if len(p.Dependencies)+len(p.Optional) > 0 {
			nearest = name
			m.from(name)
		}
		maps.Copy(all.Dependencies, p.Dependencies)
		maps.Copy(all.Optional, p.Optional)
		maps.Copy(all.Overrides, p.Overrides)
		return nil
	})
	for _, spec := range given {
		name, version := splitNPM(spec)
		all.Dependencies[name] = cmp.Or(version, all.Dependencies[name], "*")
		m.from(operator)
	}
	if err != nil || len(m.From) == 0 {
		return nil, err
	}
	content, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	m.Files = map[string][]byte{packageFile: content}
	if nearest == "" {
		return m, nil
	}
	switch lock, err := t.read(path.Join(path.Dir(nearest), lockFile), maxLockFile); {
	case err == nil:
		m.Files[lockFile] = []byte(lock)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return m, nil
}

func parsePackage(content string) (*nodePackage, error) {
	p := &nodePackage{}
	if err := json.Unmarshal([]byte(content), p); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%.80q cannot be a JSON %s", cmp.Or(wrong.Field, "the file"), wrong.Value)
		}
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(content[:max(syntax.Offset-1, 0)], "\n")
		}
		return nil, fmt.Errorf("line %d: not valid JSON: %w", line, err)
	}
	// Of the tools for development, this one is needed to run a script.
	if version, ok := p.Dev["tsx"].(string); ok {
		needed := map[string]string{"tsx": version}
		maps.Copy(needed, p.Dependencies)
		p.Dependencies = needed
	}
	for _, list := range []map[string]string{p.Dependencies, p.Optional} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if err := checkNodePackage(name, list[name]); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}
