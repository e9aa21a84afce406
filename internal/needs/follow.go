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
	seen  map[visit]bool
	queue []visit
}

type visit struct {
	name string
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

// followOtherFiles takes the manifests, and what no script leads to: the pages, and
// code that the agent is to import, run or copy.
func (a *analysis) followOtherFiles() {
	for _, name := range a.own {
		f, example := a.load(name), isExample(a.relative(name))
		for _, fact := range f.declared {
			r, u := client.Requirement{Name: fact.Name, Spec: fact.Spec, Manifest: a.relative(name)}, use{declared, fact.Optional}
			if example && !f.reached {
				r.Manifest, u = "", use{inInstructions, true}
			}
			a.add(fact.Kind, r, place{name, fact.Line}, u, "")
		}
		switch {
		case f.reached || len(f.facts) == 0:
		case name == a.own[0]:
			a.follow(name, use{when: inInstructions})
		case example || languageOf(path.Ext(name)) == markdown:
			a.follow(name, use{inInstructions, true})
		default:
			a.follow(name, use{when: later})
		}
	}
}

// isExample reports whether a file is there to be read, copied or tested with, not run.
func isExample(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	base := parts[len(parts)-1]
	return strings.HasPrefix(base, "test_") || strings.Contains(base, ".test.") || strings.Contains(base, "example") || strings.Contains(base, "-dev.") ||
		slices.ContainsFunc(parts[:len(parts)-1], func(dir string) bool {
			return slices.Contains([]string{"asset", "doc", "eval", "example", "fixture", "reference", "resource", "sample", "template", "test"}, strings.TrimSuffix(dir, "s"))
		})
}

func (a *analysis) follow(entry string, u use) {
	w := &walk{analysis: a, entry: entry, seen: map[visit]bool{}}
	for w.push(entry, u); len(w.queue) > 0; w.queue = w.queue[1:] {
		v := w.queue[0]
		f := a.load(v.name)
		f.reached = f.reached || u.when == atStart
		if a.steps += len(f.facts); a.steps > maxSteps {
			a.incomplete("only the first %d imports and other uses were followed", maxSteps)
			return
		}
		for _, fact := range f.facts {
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

func (w *walk) push(name string, u use) {
	if v := (visit{name, u}); !w.seen[v] {
		w.seen[v], w.queue = true, append(w.queue, v)
	}
}

func (w *walk) take(fact source.Fact, at place, u use) {
	switch fact.Kind {
	case source.PythonImport:
		w.pythonImport(fact, at, u)
	case source.NodeImport:
		w.nodeImport(fact, at, u)
	default:
		w.add(fact.Kind, client.Requirement{Name: fact.Name, Spec: fact.Spec, Guessed: fact.Guessed}, at, u, w.entry)
	}
}

func (w *walk) pythonImport(fact source.Fact, at place, u use) {
	if files, own := w.pythonFiles(at.file, fact.Name, fact.Members); own {
		for _, name := range files {
			w.push(name, u)
		}
		return
	}
	var r client.Requirement
	for _, other := range fact.Alternatives {
		if _, own := w.pythonFiles(at.file, other, nil); own {
			u = use{max(u.when, later), true}
		} else if name, _, _ := w.distribution(other, nil); len(name) <= maxNameSize {
			r.Alternatives = append(r.Alternatives, name)
		}
	}
	var module string
	r.Name, module, r.Guessed = w.distribution(fact.Name, fact.Members)
	r.Modules = []string{module}
	w.add(source.Pip, r, at, u, w.entry)
}

// pythonFiles returns the files that an import runs. Own is false if it needs a package.
func (w *walk) pythonFiles(importer, module string, members []string) (files []string, own bool) {
	absolute := strings.TrimLeft(module, ".")
	top, _, _ := strings.Cut(absolute, ".")
	var dir string
	if dots := len(module) - len(absolute); dots > 0 {
		dir = path.Join(path.Dir(importer), strings.Repeat("../", dots-1))
	} else if top == "" || names.PythonStandard(top) != "" {
		return nil, true
	} else if dir = w.holder(importer, absolute, members); dir == "" {
		return nil, false
	}
	add := func(module string) {
		for _, name := range []string{module + "/__init__.py", module + ".py"} {
			if w.isFile(name) {
				files = append(files, name)
				return
			}
		}
	}
	for part := range strings.SplitSeq(absolute, ".") {
		dir = path.Join(dir, part)
		add(dir)
	}
	for _, member := range members {
		add(dir + "/" + member)
	}
	return files, true
}

// holder returns the folder of the skill or its plugin from which a module is imported, or "".
func (w *walk) holder(importer, module string, members []string) string {
	top, _, _ := strings.Cut(module, ".")
	// Python looks beside the script, and skilld adds the skill's folder.
	for _, dir := range []string{path.Dir(w.entry), w.skill.ContainerDir} {
		if w.exists[dir+"/"+top+".py"] || w.exists[dir+"/"+top+"/__init__.py"] {
			return dir
		}
	}
	// Elsewhere it takes a change to sys.path, which is not followed. Yet lib/docx.py must
	// not hide python-docx, so a known package's name counts only if more of the import fits.
	name, _, guessed := w.distribution(module, members)
	if guessed {
		w.listShared()
	}
	best, nearest := "", -1
	for _, dir := range w.holders[top][:min(len(w.holders[top]), maxListed)] {
		file := dir + "/" + strings.ReplaceAll(module, ".", "/")
		fits := module != top && w.exists[file+".py"] || len(members) > 0 && w.exists[file+"/"+members[0]+".py"]
		if shared := sharedPrefix(dir+"/", importer); (fits || !names.KnownPip(name)) && shared > nearest {
			best, nearest = dir, shared
		}
	}
	return best
}

func sharedPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return strings.LastIndex(a[:n], "/")
}

func (w *walk) nodeImport(fact source.Fact, at place, u use) {
	if strings.HasPrefix(fact.Name, ".") {
		if name := w.nodeFile(path.Join(path.Dir(at.file), fact.Name)); name != "" {
			w.push(name, u)
		}
		return
	}
	pkg := source.NodePackage(fact.Name)
	if pkg == "" || names.NodeStandard(pkg) || slices.Contains(w.ownPackages, pkg) || w.ships(at.file, pkg) {
		return
	}
	guessed := !w.named[key{source.NPM, pkg}] && !names.KnownNPM(pkg)
	w.add(source.NPM, client.Requirement{Name: pkg, Modules: []string{pkg}, Guessed: guessed}, at, u, w.entry)
}

// nodeFile returns the file that a relative import means, or "". TypeScript writes x.js for x.ts.
func (w *walk) nodeFile(name string) string {
	for _, stem := range []string{name, strings.TrimSuffix(name, path.Ext(name)), name + "/index"} {
		for _, ending := range []string{"", ".ts", ".js", ".tsx", ".jsx", ".mts", ".mjs", ".cts", ".cjs"} {
			if w.isFile(stem + ending) {
				return stem + ending
			}
		}
	}
	return ""
}
