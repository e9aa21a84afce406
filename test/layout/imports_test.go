// Package layout tests how the module's packages depend on each other.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "skilld"

// The compiler refuses such an import only once the parent imports the child
// too. By then the child is tied to the parent's types, and is hard to move.
func TestNoInternalPackageImportsItsParent(t *testing.T) {
	imports := readImports(t, os.DirFS("../.."))
	if !slices.Contains(imports["skilld/daemon"], "skilld/daemon/internal/audit") {
		t.Fatal("the module's imports were not found")
	}
	for _, chain := range importsOfParents(imports) {
		t.Errorf("%s: move what both need into a package that imports neither", chain)
	}
}

func TestImportsOfParentsAreFound(t *testing.T) {
	source := fstest.MapFS{}
	for name, imports := range map[string]string{
		"a/public/x.go":               `"skilld/a"`,
		"a/internal/direct/x.go":      `"skilld/a"`,
		"a/internal/indirect/x.go":    `"skilld/a/public"`,
		"a/internal/b/c/x_darwin.go":  `"skilld/a/internal/b"`,
		"a/internal/bb/x.go":          `"skilld/a/internal/b"`,
		"a/internal/tested/x_test.go": `"skilld/a"`,
		"a/internal/atest/x.go":       `"skilld/a"; "testing"`,
	} {
		source[name] = &fstest.MapFile{Data: []byte("package x; import (" + imports + ")")}
	}
	want := []string{
		"skilld/a/internal/b/c imports skilld/a/internal/b",
		"skilld/a/internal/direct imports skilld/a",
		"skilld/a/internal/indirect imports skilld/a/public imports skilld/a",
	}
	if got := importsOfParents(readImports(t, source)); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

// importsOfParents lists the chains of imports that lead from an internal
// package to one above it. Tests' helpers may use any package, as tests do.
func importsOfParents(imports map[string][]string) []string {
	var found []string
	for _, child := range slices.Sorted(maps.Keys(imports)) {
		if !strings.Contains(child, "/internal/") || slices.Contains(imports[child], "testing") {
			continue
		}
		chains := map[string]string{child: child}
		for queue := []string{child}; len(queue) > 0; queue = queue[1:] {
			for _, imported := range imports[queue[0]] {
				if chains[imported] != "" {
					continue
				}
				chains[imported] = chains[queue[0]] + " imports " + imported
				if strings.HasPrefix(child, imported+"/") {
					found = append(found, chains[imported])
				} else {
					queue = append(queue, imported)
				}
			}
		}
	}
	return found
}

// readImports maps each package to its imports. It reads the files itself,
// since `go list` sees only one system's, and hides them from the test cache.
func readImports(t *testing.T, source fs.FS) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if base := entry.Name(); entry.IsDir() && name != "." && (base == "testdata" || base == "node_modules" || base[0] == '.') {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Join(module, path.Dir(name))
		for _, spec := range file.Imports {
			imports[pkg] = append(imports[pkg], strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}
