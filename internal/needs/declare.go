package needs

import (
	"maps"
	"path"
	"slices"
	"strings"

	"skilld/client"
	"skilld/internal/needs/names"
	"skilld/internal/needs/source"
)

// declarations are what any of a skill's files says, and holds for all of them.
type declarations struct {
	// named has the packages that a manifest or an install line names.
	named map[key]bool
	// packages are the skill's own npm packages. Foreign has the dependencies that come
	// from no registry, with their manifests.
	packages map[string]ownPackage
	foreign  map[string]string
	// defined has the shell functions, and the variables that the skill sets itself.
	defined map[string]bool
	// requests is set if any of the code uses the network.
	requests bool
}

type ownPackage struct{ dir, main string }

func isManifest(name string) bool {
	base := strings.ToLower(path.Base(name))
	return base == "package.json" || base == "pyproject.toml" || strings.Contains(base, "requirements") && path.Ext(base) == ".txt"
}

func (a *analysis) readManifest(name, content string) ([]source.Fact, error) {
	switch base := strings.ToLower(path.Base(name)); {
	case base == "package.json":
		p, err := source.PackageJSON(content)
		if p.Name != "" {
			a.packages[p.Name] = ownPackage{dir: path.Dir(name), main: p.Main}
		}
		for _, pkg := range p.Foreign {
			a.foreign[pkg] = name
		}
		return p.Facts, err
	case base == "pyproject.toml":
		return source.Pyproject(content)
	case isManifest(name):
		return source.Requirements(content), nil
	}
	return nil, nil
}

// frontmatter returns what SKILL.md's requirements ask for, each with the line that first names it.
func (a *analysis) frontmatter(content string) (facts []source.Fact) {
	add := func(key string, f source.Fact) {
		from := max(strings.Index(content, key), 0)
		f.Line = strings.Count(content[:from+max(strings.Index(content[from:], f.Name), 0)], "\n") + 1
		facts = append(facts, f)
	}
	required := a.skill.Requirements()
	for _, programs := range required.Programs {
		add("require", source.Fact{Kind: source.Program, Name: programs[0], Alternatives: programs[1:]})
	}
	for _, name := range required.Variables {
		add("require", source.Fact{Kind: source.Variable, Name: name})
	}
	// `dependencies` follows no convention, and can also list other skills.
	listed, _ := a.skill.Extra["dependencies"].([]any)
	for _, item := range listed[:min(len(listed), maxListed)] {
		spec, _ := item.(string)
		if found := source.Requirements(spec); len(found) == 1 {
			found[0].Mention = !names.KnownPip(found[0].Name)
			add("dependencies", found[0])
		}
	}
	return facts
}

// readDeclarations comes before any import is named, since a skill's own word for a package counts most.
func (a *analysis) readDeclarations() {
	a.declarations = declarations{named: map[key]bool{}, packages: map[string]ownPackage{}, foreign: map[string]string{}, defined: map[string]bool{}}
	// If the limit on size is hit, it should cost the references.
	for _, name := range a.own {
		if isManifest(name) {
			a.load(name)
		}
	}
	for _, name := range a.own {
		f := a.load(name)
		isCode := languageOf(path.Ext(name)) != markdown && !IsExample(a.relative(name))
		for _, fact := range append(slices.Clip(f.facts), f.declared...) {
			switch {
			case (fact.Kind == source.Pip || fact.Kind == source.NPM) && !fact.Guessed:
				a.named[keyOf(fact.Kind, fact.Name)] = true
			case fact.Kind == source.Definition && isCode && !names.Secret(fact.Name):
				a.defined[fact.Name] = true
			case fact.Kind == source.Request && isCode:
				a.requests = true
			}
		}
	}
}

// isKnown reports whether a package's name is more than a guess.
func (a *analysis) isKnown(kind source.Kind, name string) bool {
	return a.named[keyOf(kind, name)] || kind == source.Pip && names.KnownPip(name) || kind == source.NPM && names.KnownNPM(name)
}

// addDeclared adds what the manifests and the frontmatter name.
func (a *analysis) addDeclared() {
	for _, name := range a.own {
		f, relative := a.load(name), a.relative(name)
		isPrepared := slices.Contains([]string{"requirements.txt", "pyproject.toml", "package.json"}, path.Base(name)) || len(f.interpreters) > 0
		for _, fact := range f.declared {
			if fact.Mention {
				continue
			}
			r, u := client.Requirement{Name: fact.Name, Spec: fact.Spec, Alternatives: fact.Alternatives}, use{declared, fact.Optional}
			if IsExample(relative) && !f.reached && !strings.HasPrefix(relative, "scripts/") {
				u = use{inInstructions, true}
			} else if isPrepared && !fact.Unprepared {
				r.Manifest = relative
			}
			a.add(fact.Kind, r, place{name, fact.Line}, u, "")
		}
	}
}

// addImplied adds what the skill's libraries use by themselves.
func (a *analysis) addImplied() {
	installers := map[source.Kind]string{source.Pip: "pip", source.NPM: "npm"}
	for _, k := range slices.SortedFunc(maps.Keys(a.found), func(a, b key) int { return strings.Compare(installers[a.kind]+a.name, installers[b.kind]+b.name) }) {
		n, implied := a.found[k], names.ImpliedBy(installers[k.kind], k.name)
		u := use{max(n.when, later), n.optional}
		a.add(source.Program, client.Requirement{Name: implied.Program}, n.at, u, "")
		// The code may point the library elsewhere.
		for kind, name := range map[source.Kind]string{source.Variable: implied.Variable, source.Host: implied.Host} {
			if n.when <= later && a.found[key{kind, name}] == nil {
				a.add(kind, client.Requirement{Name: name, Guessed: true}, n.at, u, "")
			}
		}
	}
}
