package needs

import (
	"path"
	"slices"
	"strings"

	"skilld/internal/needs/names"
	"skilld/internal/needs/source"
)

// declarations are the names that a skill gives its packages, in manifests and install lines.
type declarations struct {
	named map[key]bool
	// ownPackages are the npm packages that come from no registry.
	ownPackages []string
}

func isManifest(name string) bool {
	base := strings.ToLower(path.Base(name))
	return base == "package.json" || base == "pyproject.toml" || strings.Contains(base, "requirements") && path.Ext(base) == ".txt"
}

func (a *analysis) readManifest(name, content string) ([]source.Fact, error) {
	switch base := strings.ToLower(path.Base(name)); {
	case base == "package.json":
		facts, own, err := source.PackageJSON(content)
		a.ownPackages = append(a.ownPackages, own...)
		return facts, err
	case base == "pyproject.toml":
		return source.Pyproject(content)
	case isManifest(name):
		return source.Requirements(content), nil
	}
	return nil, nil
}

// readDeclarations comes before any import is named, since a skill's own word for a package counts most.
func (a *analysis) readDeclarations() {
	a.named = map[key]bool{}
	// If the limit on size is hit, it should cost examples and not manifests.
	for _, name := range slices.Concat(slices.DeleteFunc(slices.Clone(a.own), func(name string) bool { return !isManifest(name) }), a.own) {
		f := a.load(name)
		for _, fact := range slices.Concat(f.declared, f.facts) {
			if fact.Kind == source.Pip || fact.Kind == source.NPM {
				a.named[keyOf(fact.Kind, fact.Name)] = true
			}
		}
	}
}

// distribution names the package that has a Python module.
func (a *analysis) distribution(module string, members []string) (name, provided string, guessed bool) {
	// In `from google import genai`, the member tells the package.
	if len(members) > 0 {
		module += "." + members[0]
	}
	provided, known := names.Distributions(module)
	plain := names.Normalize(provided)
	candidates := known
	if known == nil {
		candidates = []string{plain, "python-" + plain, "py" + plain, plain + "-python", plain + "-py", plain + "-sdk", strings.ReplaceAll(plain, "-", "")}
	}
	for _, candidate := range candidates {
		if a.named[key{source.Pip, candidate}] {
			return candidate, provided, false
		}
	}
	return candidates[0], provided, known == nil
}
