package compat

import (
	"fmt"
	"slices"
	"strings"
)

// node is a part of a decoded JSON or YAML document.
type node = map[string]any

func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// schemaReader adds JSON schemas, as OpenAPI and MCP write them, to a contract.
type schemaReader struct {
	contract
	document node // where references lead
	input    bool // callers send these values; otherwise they receive them
}

func (r schemaReader) resolve(value any) node {
	target, isReference := as[node](value)["$ref"].(string)
	if !isReference {
		return as[node](value)
	}
	at := r.document
	for name := range strings.SplitSeq(strings.TrimPrefix(target, "#/"), "/") {
		at = as[node](at[name])
	}
	return at
}

func (r schemaReader) read(path string, value any, references ...any) {
	if target := as[node](value)["$ref"]; target != nil {
		if slices.Contains(references, target) {
			return
		}
		references = append(references, target)
	}
	schema := r.resolve(value)
	if schema == nil {
		return
	}
	r.offer("%s", path)
	for _, kind := range append(as[[]any](schema["type"]), schema["type"]) {
		if kind, ok := kind.(string); ok && (r.input || kind != "null") {
			r.offer("%s is %s", path, kind)
		}
	}
	for _, choice := range as[[]any](schema["enum"]) {
		r.offer("%s may be %v", path, choice)
	}
	for _, name := range as[[]any](schema["required"]) {
		r.require(fmt.Sprintf("%s.%s", path, name), path)
	}
	for name, property := range as[node](schema["properties"]) {
		r.read(path+"."+name, property, references...)
	}
	r.read(path+"[]", schema["items"], references...)
	r.read(path+".*", schema["additionalProperties"], references...)
	for _, part := range slices.Concat(as[[]any](schema["allOf"]), as[[]any](schema["anyOf"]), as[[]any](schema["oneOf"])) {
		r.read(path, part, references...)
	}
}

func (r schemaReader) require(member, parent string) {
	if r.input {
		r.demands[member] = parent
	} else {
		r.offer("%s is always there", member)
	}
}
