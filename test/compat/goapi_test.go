package compat

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const module = "skilld"

func inModule(pkg *types.Package) bool {
	return pkg != nil && strings.HasPrefix(pkg.Path(), module+"/")
}

func TestGoAPI(t *testing.T) {
	t.Parallel()
	release, today := versions(t)
	before, after := publicPackages(t, release), publicPackages(t, today)
	if merge(before).Scope().Lookup("API daemon.AuditEntry") == nil || !jsonFields(before).offers["JSON of client.Result.usage.wall_ms is int64"] {
		t.Fatal("the release's API was not found")
	}
	for _, broken := range apiBreaks(before, after) {
		t.Error(broken)
	}
}

func apiBreaks(before, after []*types.Package) []string {
	found := breaks(jsonFields(before), jsonFields(after))
	for _, change := range apidiff.Changes(merge(before), merge(after)).Changes {
		if !change.Compatible {
			found = append(found, strings.ReplaceAll(change.Message, "API ", ""))
		}
	}
	return found
}

// publicPackages loads the packages that another module can import.
func publicPackages(t *testing.T, v version) []*types.Package {
	config := &packages.Config{Dir: v.source, Mode: packages.NeedName, Env: append(os.Environ(), "CGO_ENABLED=0")}
	var paths []string
	for _, pkg := range must(packages.Load(config, "./..."))(t) {
		if pkg.Name != "main" && !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			paths = append(paths, pkg.PkgPath)
		}
	}
	config.Mode |= packages.NeedTypes
	var loaded []*types.Package
	for _, pkg := range must(packages.Load(config, paths...))(t) {
		if len(pkg.Errors) > 0 {
			t.Fatal(pkg.Errors)
		}
		loaded = append(loaded, pkg.Types)
	}
	return loaded
}

// jsonFields describes how the exported structs are encoded. apidiff ignores tags.
func jsonFields(loaded []*types.Package) contract {
	c := newContract()
	for _, pkg := range loaded {
		for _, name := range pkg.Scope().Names() {
			if object, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && object.Exported() {
				c.taggedFields(pkg.Name()+"."+name, object.Type(), nil)
			}
		}
	}
	return c
}

func (c contract) taggedFields(path string, t types.Type, parents []types.Type) {
	if slices.Contains(parents, t) {
		return
	}
	parents = append(parents, t)
	switch t := t.Underlying().(type) {
	case *types.Basic:
		if len(parents) > 1 {
			c.offer("JSON of %s is %s", path, types.Typ[t.Kind()])
		}
	case *types.Pointer:
		c.taggedFields(path, t.Elem(), parents)
	case interface{ Elem() types.Type }:
		c.taggedFields(path+"[]", t.Elem(), parents)
	case *types.Struct:
		for i := range t.NumFields() {
			field := t.Field(i)
			tag, tagged := reflect.StructTag(t.Tag(i)).Lookup("json")
			name, options, _ := strings.Cut(tag, ",")
			switch {
			case field.Embedded() && name == "":
				c.taggedFields(path, field.Type(), parents)
			case tagged && name != "-":
				member := path + "." + cmp.Or(name, field.Name())
				c.offer("JSON of %s comes from %s", member, field.Name())
				if !strings.Contains(options, "omit") {
					c.offer("JSON of %s is always there", member)
				}
				c.taggedFields(member, field.Type(), parents)
			}
		}
	}
}

// The two describe one API: before and after its types move behind a facade.
const (
	plainAPI = `package inner
type Filter struct{ Since int }
func (Filter) Match() bool { return true }
---
package daemon
import "skilld/inner"
type AuditFilter = inner.Filter
type Peer struct{ UID int 'json:"uid"'; Token string }
type Service struct{ open bool }
func (*Service) Open(Peer) error { return nil }
type Backend interface{ Name() string }
const Limit = 8`

	facadeAPI = `package inner
type Filter struct{ Since int }
func (Filter) Match() bool { return true }
type Caller struct{ UID int 'json:"uid"'; Token string }
type Core struct{ open bool }
func (*Core) Open(Caller) error { return nil }
---
package daemon
import "skilld/inner"
type AuditFilter = inner.Filter
type Peer = inner.Caller
type Service struct{ *inner.Core }
type Backend interface{ Name() string }
const Limit = 8`
)

func TestGoAPICheckCanFail(t *testing.T) {
	before := compile(t, plainAPI)
	tryEdits(t, facadeAPI, func(edited string) []string { return apiBreaks(before, compile(t, edited)) },
		edit{from: "Caller", to: "Identity"},
		edit{from: "Token string", to: "Token string; Remote bool"},
		edit{from: "; Token string", to: "", breaks: "daemon.Peer.Token: removed"},
		edit{from: "Token string", to: "Token string; uids []int", breaks: "comparable"},
		edit{from: "Since int", to: "Since string", breaks: "Since: changed"},
		edit{from: "Match", to: "Matches", breaks: "Match: removed"},
		edit{from: "Open(Caller)", to: "open2(Caller)", breaks: "Open: removed"},
		edit{from: "Open(Caller)", to: "Open(Filter)", breaks: "Open: changed"},
		edit{from: "Name() string", to: "Name() string; Close()", breaks: "Close: added"},
		edit{from: "Limit = 8", to: "Limit = 9", breaks: "value changed"},
		edit{from: `"uid"`, to: `"user"`, breaks: "JSON of daemon.Peer.uid is int"},
		edit{from: `"uid"`, to: `"uid,omitempty"`, breaks: "always there"},
	)
}

// compile checks the source of two packages, and returns the second.
func compile(t *testing.T, source string) []*types.Package {
	files := token.NewFileSet()
	var last onePackage
	for text := range strings.SplitSeq(strings.ReplaceAll(source, "'", "`"), "---") {
		file := must(parser.ParseFile(files, "", text, 0))(t)
		config := types.Config{Importer: last}
		last.Package = must(config.Check(module+"/"+file.Name.Name, files, []*ast.File{file}, nil))(t)
	}
	return []*types.Package{last.Package}
}

type onePackage struct{ *types.Package }

func (p onePackage) Import(string) (*types.Package, error) { return p.Package, nil }
