package compat

import (
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// merge copies the exported names of packages into one package, along with all
// of the module's types that they lead to.
//
// apidiff looks into a type only if the compared package defines it, and knows
// any other by its path and name. So it would miss a field that goes from an
// aliased internal type, and reject a type that moves behind an alias. Within
// one package it follows aliases, renames and promoted methods.
func merge(packages []*types.Package) *types.Package {
	m := &merger{into: types.NewPackage(module, module)}
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				m.into.Scope().Insert(m.object(pkg.Scope().Lookup(name)))
			}
		}
	}
	return m.into
}

type merger struct {
	into   *types.Package
	copies typeutil.Map // of named types
}

// mergedName keeps the package's path, and starts with a capital to be exported.
func mergedName(object types.Object) string {
	return "API " + strings.TrimPrefix(object.Pkg().Path(), module+"/") + "." + object.Name()
}

func (m *merger) object(object types.Object) types.Object {
	name, copied := mergedName(object), m.copy(object.Type())
	switch object := object.(type) {
	case *types.Const:
		return types.NewConst(token.NoPos, m.into, name, copied, object.Val())
	case *types.Func:
		return types.NewFunc(token.NoPos, m.into, name, copied.(*types.Signature))
	case *types.TypeName:
		if named, ok := copied.(*types.Named); ok && named.Obj().Name() == name {
			return named.Obj()
		}
		return types.NewTypeName(token.NoPos, m.into, name, copied)
	}
	return types.NewVar(token.NoPos, m.into, name, copied)
}

func (m *merger) copy(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return m.named(t)
	case *types.Pointer:
		return types.NewPointer(m.copy(t.Elem()))
	case *types.Slice:
		return types.NewSlice(m.copy(t.Elem()))
	case *types.Array:
		return types.NewArray(m.copy(t.Elem()), t.Len())
	case *types.Chan:
		return types.NewChan(t.Dir(), m.copy(t.Elem()))
	case *types.Map:
		return types.NewMap(m.copy(t.Key()), m.copy(t.Elem()))
	case *types.Signature:
		return m.signature(nil, t)
	case *types.Struct:
		var fields []*types.Var
		for f := range t.Fields() {
			fields = append(fields, types.NewField(token.NoPos, m.into, f.Name(), m.copy(f.Type()), f.Embedded()))
		}
		return types.NewStruct(fields, nil)
	case *types.Interface:
		var methods []*types.Func
		for method := range t.Methods() {
			methods = append(methods, types.NewFunc(token.NoPos, m.into, method.Name(), m.signature(nil, method.Signature())))
		}
		return types.NewInterfaceType(methods, nil)
	default:
		return t
	}
}

// named also copies instances of other modules' generic types, such as
// iter.Seq[T], since their arguments may be this module's.
func (m *merger) named(t *types.Named) types.Type {
	if t.TypeArgs().Len() == 0 && (!inModule(t.Obj().Pkg()) || t.TypeParams().Len() > 0) {
		return t
	}
	if known := m.copies.At(t); known != nil {
		return known.(types.Type)
	}
	copied := types.NewNamed(types.NewTypeName(token.NoPos, m.into, mergedName(t.Obj()), nil), nil, nil)
	m.copies.Set(t, copied)
	copied.SetUnderlying(m.copy(t.Underlying()))
	for method := range t.Methods() {
		var receiver types.Type = copied
		if _, pointer := method.Signature().Recv().Type().(*types.Pointer); pointer {
			receiver = types.NewPointer(copied)
		}
		signature := m.signature(types.NewParam(token.NoPos, m.into, "", receiver), method.Signature())
		copied.AddMethod(types.NewFunc(token.NoPos, m.into, method.Name(), signature))
	}
	return copied
}

func (m *merger) signature(receiver *types.Var, s *types.Signature) *types.Signature {
	tuple := func(t *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range t.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, m.into, "", m.copy(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(receiver, nil, nil, tuple(s.Params()), tuple(s.Results()), s.Variadic())
}
