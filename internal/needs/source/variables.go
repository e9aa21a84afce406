package source

import (
	"strings"

	"skilld/internal/needs/names"
)

const upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

func isVariable(name string) bool {
	return len(name) > 1 && strings.Trim(name, alnum+"_") == "" && (name[0] < '0' || name[0] > '9')
}

// variable looks for a read of the environment at the word i.
func (r *reader) variable(i int) {
	text := r.tokens[i].text
	if !containsAny(text, "env", "Env") {
		return
	}
	start := r.chainStart(i)
	isEnvironment := text == "environ" || text == "env" && r.is(i-1, ".") && r.isAny(i-2, "process", "Bun", "Deno")
	switch {
	case text == "getenv" && r.is(i+1, "("):
		r.variableAt(i+2, start, r.next(i+1))
	case !isEnvironment:
		// Scripts have helpers such as require_env("KEY").
		name, _ := r.literal(i + 2)
		lower := strings.ToLower(text)
		if r.is(i+1, "(") && strings.Contains(name, "_") && strings.Trim(name, upperCase) == "" && !containsAny(lower, "set", "put", "del", "stub") {
			r.variableAt(i+2, start, r.next(i+1))
		}
	case r.is(i+1, "["):
		r.variableAt(i+2, start, r.next(i+1))
	case r.is(i+1, ".") && r.isAny(i+2, "get", "setdefault") && r.is(i+3, "("):
		r.variableAt(i+4, start, r.next(i+3))
	case text == "env" && r.is(i+1, ".") && !r.is(i+3, "("):
		r.noteVariable(r.at(i+2).text, start, i+3, false)
	case r.is(start-1, "in"):
		at := start - 2
		if r.is(at, "not") {
			at--
		}
		if name, ok := r.literal(at); ok {
			r.noteVariable(name, at, i+1, false)
		}
	case text == "env" && r.is(start-2, "}", "="):
		for j := int(r.tokens[start-2].pair); j >= 0 && j < start-2; j = max(j+1, r.next(j+1)-1) {
			if r.isAny(j, "{", ",") && r.at(j+1).kind == word {
				r.noteVariable(r.tokens[j+1].text, j+1, j+1, r.is(j+2, "="))
			}
		}
	}
}

// variableAt takes a read whose name is the argument at i, and whose default may follow it.
func (r *reader) variableAt(i, start, end int) {
	if name, ok := r.constant(i); ok && r.isAny(i+1, ",", ")", "]") {
		r.noteVariable(name, start, end, r.is(i+1, ",") && r.isValue(i+2))
	}
}

// isValue reports whether a default is more than nothing.
func (r *reader) isValue(i int) bool {
	return r.at(i).text != "" && !r.isAny(i, "None", "null", "undefined", ")", "required")
}

// noteVariable takes a read that is the expression from start to end.
func (r *reader) noteVariable(name string, start, end int, hasDefault bool) {
	if !isVariable(name) || r.isAny(start-1, "del", "delete") {
		return
	}
	f := r.fact(Variable, name, start)
	if r.is(end, "=") {
		f.Kind = Definition
	}
	// Only Python's subscript fails by itself.
	fails := r.is(end-1, "]") && r.is(int(r.tokens[end-1].pair)-1, "environ")
	for n := 0; n < 4 && r.is(end, ".") && r.is(end+2, "("); n++ {
		end = r.next(end + 2) // .strip()
	}
	if !fails {
		// Of `a or b`, one variable is needed, and the first stands for both.
		// Nor is a secret that can also come from elsewhere one to do without.
		isRead := r.isAny(end+1, "os", "process", "environ", "getenv") || names.Secret(name) && (r.at(end+1).kind == word && strings.Trim(r.at(end+1).text, upperCase) != "")
		hasDefault = hasDefault || r.isAny(end, "or", "||", "??") && r.isValue(end+1) && !isRead
		isFallback := r.isAny(start-1, "or", "||", "??") && (r.isAny(start-2, ")", "]") || r.is(start-4, "env", "."))
		f.Optional = f.Optional || hasDefault || isFallback || !names.Secret(name) && !r.insists(start, end)
		f.Time = Later
	}
	r.facts = append(r.facts, f)
}
