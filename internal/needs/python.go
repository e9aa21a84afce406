package needs

import (
	"path"
	"slices"
	"strings"

	"skilld/client"
	"skilld/internal/needs/names"
	"skilld/internal/needs/source"
)

func (w *walk) pythonImport(fact source.Fact, at place, u use) {
	if files, own := w.pythonFiles(at.file, fact.Name, fact.Members); own {
		for _, name := range files {
			w.push(name, u)
		}
		return
	}
	name, module, guessed := w.distribution(fact.Name, fact.Members)
	if guessed && fact.Spec != "" {
		name, guessed = fact.Spec, false
	}
	// In a page, an unknown module is mostly the reader's own.
	if guessed && u.when == inInstructions && (u.optional || source.IsPlaceholder(name)) {
		return
	}
	r := client.Requirement{Name: name, Modules: []string{module}, Guessed: guessed}
	for _, other := range fact.Alternatives {
		if _, own := w.pythonFiles(at.file, other, nil); own {
			u = use{max(u.when, later), true}
		} else if other, _, guessed := w.distribution(other, nil); !guessed && other != name && !slices.Contains(r.Alternatives, other) {
			r.Alternatives = append(r.Alternatives, other)
		}
	}
	w.add(source.Pip, r, at, u, w.entry)
}

// distribution names the package that has a module, and the part of the module's name that it provides.
func (a *analysis) distribution(module string, members []string) (name, provided string, guessed bool) {
	// In `from google import genai`, the member tells the package.
	if len(members) > 0 {
		module += "." + members[0]
	}
	provided, known := names.Distributions(module)
	plain := names.Normalize(provided)
	candidates := known
	if known == nil {
		candidates = []string{plain, strings.ReplaceAll(plain, "-", "")}
		for _, affix := range []string{"python-", "py", "py-"} {
			candidates = append(candidates, affix+plain)
		}
		for _, affix := range []string{"-python", "-py", "py", "-sdk", "-python-sdk", "-client", "-api", "-core", "-ai", "-tools"} {
			candidates = append(candidates, plain+affix)
		}
		if parts := strings.SplitN(module, ".", 3); len(parts) > 1 {
			candidates = append(candidates, names.Normalize(parts[0]+"-"+parts[1]))
		}
	}
	for _, candidate := range candidates {
		if a.named[key{source.Pip, candidate}] {
			return candidate, provided, false
		}
	}
	return candidates[0], provided, known == nil
}

// pythonFiles returns the files that an import runs. Own is false if it needs a package.
func (w *walk) pythonFiles(importer, module string, members []string) (files []string, own bool) {
	absolute := strings.TrimLeft(module, ".")
	top, _, _ := strings.Cut(absolute, ".")
	var dir string
	if dots := len(module) - len(absolute); dots > 0 {
		dir = path.Join(path.Dir(importer), strings.Repeat("../", dots-1))
	} else if names.PythonStandard(top) != "" || top == "pip" || top[0] == '_' && len(w.holders[top]) == 0 {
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
	w.steps += len(members) + strings.Count(absolute, ".")
	return files, true
}

func (a *analysis) isModule(name string) bool {
	return a.exists[name+".py"] || a.exists[name+"/__init__.py"]
}

// holder returns the folder of the skill or its plugin from which a module is imported, or "".
func (w *walk) holder(importer, module string, members []string) string {
	top, _, _ := strings.Cut(module, ".")
	// Python looks beside the script, and skilld adds the skill's folder.
	for _, dir := range []string{path.Dir(w.main), w.skill.ContainerDir} {
		if w.isModule(dir+"/"+top) && dir+"/"+top+".py" != importer {
			return dir
		}
	}
	// Elsewhere it takes a change to sys.path, which is not followed. Yet lib/docx.py must
	// not hide python-docx, so a known package's name counts only if more of the import fits.
	name, _, guessed := w.distribution(module, members)
	if guessed {
		w.listShared()
	}
	var found []string
	for _, dir := range w.holders[top][:min(len(w.holders[top]), maxListed)] {
		file := dir + "/" + strings.ReplaceAll(module, ".", "/")
		fits := module != top && w.isModule(file) || len(members) > 0 && w.isModule(file+"/"+members[0])
		// A skill about a library is often named after it.
		if fits || w.isModule(dir+"/"+top) && !names.KnownPip(name) || guessed && dir+"/"+top != w.skill.ContainerDir && dir+"/"+top != w.skill.Plugin {
			found = append(found, dir+"/")
		}
	}
	w.steps += min(len(w.holders[top]), maxListed)
	return strings.TrimSuffix(w.nearest(found, importer), "/")
}
