package needs

import (
	"path"
	"slices"
	"strings"

	"skilld/client"
	"skilld/internal/needs/names"
	"skilld/internal/needs/source"
)

// use is how a file, or a line in it, comes to be run.
type use struct {
	when     stage
	optional bool
}

// walk follows one script, or other file, through the modules that it imports.
type walk struct {
	*analysis
	entry string
	// main is the file that the interpreter was started with: entry, or a script that it runs.
	main  string
	seen  map[visit]bool
	queue []visit
}

type visit struct {
	name, main string
	use
}

func (a *analysis) followScripts() {
	for _, script := range a.scripts {
		if programs := a.load(script).interpreters; len(programs) > 0 {
			a.add(source.Program, client.Requirement{Name: programs[0], Alternatives: programs[1:]}, place{script, 1}, use{when: atStart}, script)
		}
		a.follow(script, use{when: atStart})
	}
}

// followOtherFiles takes what no script leads to: the pages, and code that the agent
// is to import, run or copy.
func (a *analysis) followOtherFiles() {
	for _, name := range a.own {
		switch f := a.load(name); {
		case f.reached || len(f.facts) == 0:
		case name == a.own[0]:
			a.follow(name, use{when: inInstructions})
		case IsExample(a.relative(name)) || languageOf(path.Ext(name)) == markdown:
			a.follow(name, use{inInstructions, true})
		default:
			a.follow(name, use{when: later})
		}
	}
}

// IsExample reports whether a file is there to be read, copied or tested with, not run.
func IsExample(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	base := parts[len(parts)-1]
	return strings.HasPrefix(base, "test_") || strings.Contains(base, ".test.") || strings.Contains(base, "example") || strings.Contains(base, "-dev.") ||
		slices.ContainsFunc(parts[:len(parts)-1], func(dir string) bool {
			return slices.Contains([]string{"asset", "doc", "eval", "example", "fixture", "reference", "resource", "sample", "template", "test"}, strings.TrimSuffix(dir, "s"))
		})
}

func (a *analysis) follow(entry string, u use) {
	w := &walk{analysis: a, entry: entry, main: entry, seen: map[visit]bool{}}
	for w.push(entry, u); len(w.queue) > 0; w.queue = w.queue[1:] {
		v := w.queue[0]
		f := a.load(v.name)
		w.main = v.main
		f.reached = f.reached || u.when == atStart
		for _, fact := range f.facts {
			if a.steps++; a.steps > maxSteps {
				a.incomplete("its imports were followed for only %d steps", maxSteps)
				return
			}
			line := use{v.when, v.optional || fact.Optional}
			if line.optional || fact.Time == source.Later || fact.Time == source.AsMain && v.name != entry {
				line.when = max(line.when, later)
			}
			if len(fact.Name) <= maxNameSize {
				w.take(fact, place{v.name, fact.Line}, line)
			}
		}
	}
}

func (w *walk) push(name string, u use) { w.enqueue(visit{name, w.main, u}) }

func (w *walk) enqueue(v visit) {
	if !w.seen[v] {
		w.seen[v], w.queue = true, append(w.queue, v)
	}
}

func (w *walk) take(fact source.Fact, at place, u use) {
	switch fact.Kind {
	case source.PythonImport:
		w.pythonImport(fact, at, u)
	case source.NodeImport:
		w.nodeImport(fact, at, u)
	case source.Script:
		// Each of the skill's scripts is followed by itself anyway.
		if name := w.nearest(w.byBase[fact.Name], at.file); name != "" && !w.isScript(name) {
			w.enqueue(visit{name, name, u})
		}
	case source.Pip, source.NPM:
		if !fact.Mention {
			w.add(fact.Kind, client.Requirement{Name: fact.Name, Spec: fact.Spec, Guessed: !w.isKnown(fact.Kind, fact.Name)}, at, u, w.entry)
		}
	case source.Program:
		if !w.defined[fact.Name] && !names.BaseProgram(fact.Name) {
			w.addProgram(client.Requirement{Name: fact.Name, Guessed: fact.Guessed}, at, u, w.entry)
		}
	case source.Variable, source.Host:
		// Examples are full of other people's servers and settings.
		inExample := u.when == inInstructions && at.file != w.own[0]
		if !inExample && !w.defined[fact.Name] && !names.BaseVariable(fact.Name) && (!fact.Guessed || w.requests) {
			w.add(fact.Kind, client.Requirement{Name: fact.Name, Guessed: fact.Guessed}, at, u, w.entry)
		}
	}
}

// addProgram adds a program, or else the pip or npm package that brings it.
func (a *analysis) addProgram(r client.Requirement, at place, u use, script string) {
	switch known, _ := names.LookProgram(r.Name); {
	case known.Pip != "":
		a.add(source.Pip, client.Requirement{Name: known.Pip}, at, u, script)
	case known.NPM != "":
		a.add(source.NPM, client.Requirement{Name: known.NPM}, at, u, script)
	default:
		a.add(source.Program, r, at, u, script)
	}
}

// nearest returns the path that has most folders in common with a file, or "".
func (a *analysis) nearest(paths []string, file string) (best string) {
	most := -1
	for _, name := range paths[:min(len(paths), maxListed)] {
		n := 0
		for n < min(len(name), len(file)) && name[n] == file[n] {
			n++
		}
		if n = strings.Count(name[:n], "/"); n > most {
			best, most = name, n
		}
	}
	a.steps += min(len(paths), maxListed)
	return best
}
