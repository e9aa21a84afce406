package needs

import (
	"cmp"
	"path"
	"strings"

	"skilld/client"
	"skilld/internal/needs/names"
	"skilld/internal/needs/source"
	"skilld/internal/subpath"
)

func (w *walk) nodeImport(fact source.Fact, at place, u use) {
	specifier := strings.TrimPrefix(fact.Name, "npm:")
	// Bun and Deno take a version in the specifier.
	if version := strings.LastIndex(specifier, "@"); version > 0 && specifier[0] != '.' {
		specifier = specifier[:version]
	}
	pkg := source.NodePackage(specifier)
	if names.NodeStandard(pkg) {
		return
	}
	known := w.isKnown(source.NPM, pkg)
	if name := w.ownModule(at.file, specifier, pkg, known); name != "" {
		w.push(name, u)
		return
	}
	if pkg == "" || w.ships(at.file, pkg) || !known && u.when == inInstructions && (u.optional || source.IsPlaceholder(pkg)) {
		return
	}
	// The registry's package of that name is not the one that the manifest means.
	if manifest := w.foreign[pkg]; manifest != "" {
		w.add(source.NPM, client.Requirement{Name: pkg, Modules: []string{pkg}, Guessed: true, Manifest: w.relative(manifest)}, at, u, w.entry)
		return
	}
	w.add(source.NPM, client.Requirement{Name: pkg, Modules: []string{pkg}, Guessed: !known}, at, u, w.entry)
}

// ownModule returns the file of the skill or its plugin that an import means, or "".
func (w *walk) ownModule(importer, specifier, pkg string, known bool) string {
	if strings.HasPrefix(specifier, ".") {
		return w.nodeFile(path.Join(path.Dir(importer), specifier))
	}
	if own, found := w.packages[pkg]; found && !w.named[key{source.NPM, pkg}] {
		if rest := specifier[len(pkg):]; rest != "" {
			return cmp.Or(w.nodeFile(own.dir+rest), w.nodeFile(own.dir+"/src"+rest))
		}
		return cmp.Or(w.nodeFile(path.Join(own.dir, own.main)), w.nodeFile(own.dir+"/src"))
	}
	// tsconfig.json is not read. These are the usual values of its `paths` and `baseUrl`.
	rest := strings.TrimPrefix(strings.TrimPrefix(specifier, "@/"), "~/")
	for dir := path.Dir(importer); !known && strings.Contains(specifier, "/") && subpath.Within(dir, w.skill.ContainerDir); dir = path.Dir(dir) {
		if name := w.nodeFile(path.Join(dir, rest)); name != "" {
			return name
		}
	}
	return ""
}

// nodeFile returns the file that a path means, or "". TypeScript writes x.js for x.ts.
func (w *walk) nodeFile(name string) string {
	for _, stem := range []string{name, strings.TrimSuffix(name, path.Ext(name)), name + "/index"} {
		for _, ending := range []string{"", ".ts", ".js", ".tsx", ".jsx", ".mts", ".mjs", ".cts", ".cjs"} {
			if w.steps++; w.isFile(stem + ending) {
				return stem + ending
			}
		}
	}
	return ""
}
