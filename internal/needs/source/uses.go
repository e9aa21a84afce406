package source

import (
	"slices"
	"strings"
)

// reader finds what Python and JavaScript write much alike: variables, programs and hosts.
type reader struct {
	tokens
	facts []Fact
	// values has, for a name, the indexes of the strings and lists that are assigned to it.
	values map[string][]int
	// startsPrograms is set if the file names a module that can.
	startsPrograms bool
	// taken has the strings and lists that were read as commands.
	taken map[int]bool
}

const (
	maxValues   = 32 // assignments that are kept for one name
	maxConstant = 1024
)

func uses(ts tokens) []Fact {
	r := &reader{tokens: ts, values: map[string][]int{}, taken: map[int]bool{}}
	for i, t := range ts {
		if t.kind == str || ts.is(i, "[") {
			if name := ts.assignee(i); name != "" && len(r.values[name]) < maxValues {
				r.values[name] = append(r.values[name], i)
			}
		}
		switch strings.TrimPrefix(t.text, "node:") {
		case "subprocess", "child_process", "execa", "Bun", "create_subprocess_exec":
			r.startsPrograms = true
		}
	}
	for i := range ts {
		switch t := &ts[i]; {
		case t.kind == str:
			r.facts = append(r.facts, mentions(t.text, int(t.line))...)
		case t.dead:
		case t.kind == word:
			r.variable(i)
			r.program(i)
		case t.text == "[":
			r.likelyCommand(i)
		}
	}
	return append(probedAreOptional(r.facts), hosts(ts)...)
}

// constant returns the string at i, or the only one that the name at i is given.
func (r *reader) constant(i int) (string, bool) {
	if t := r.at(i); t.kind == word && len(r.values[t.text]) == 1 {
		i = r.values[t.text][0]
	}
	// A long string could be named, and so be read, many times.
	if len(r.at(i).text) > maxConstant {
		return "", false
	}
	return r.literal(i)
}

// insists reports whether the code gives up if the expression from start to end is empty.
// It looks only at the next few lines.
func (r *reader) insists(start, end int) bool {
	isCheck := func(from, to int) bool {
		return r.isAny(from-1, "not", "!") && !r.isAny(from-2, "and", "&&", "!") && !r.isAny(to, "and", "&&") || r.is(to, "is", "None")
	}
	givesUp := func(from int) bool {
		for i := from; i < min(from+60, len(r.tokens)) && !r.isAny(i, "if", "def", "function", "else"); i++ {
			if r.isAny(i, "raise", "throw", "exit", "die", "fail", "_die") || r.is(i, "return") && r.isAny(i+1, "1", "2") {
				return true
			}
		}
		return false
	}
	if isCheck(start, end) {
		return givesUp(end)
	}
	name := r.assignee(start)
	for i := end; name != "" && i < end+80; i++ {
		if r.is(i, name) && isCheck(i, i+1) {
			return givesUp(i)
		}
	}
	return false
}

// probed is a kind for use inside this package: the code asks whether a program is there, and can do without.
const probed Kind = 255

func probedAreOptional(facts []Fact) []Fact {
	optional := map[string]bool{}
	for _, f := range facts {
		if f.Kind == probed {
			optional[f.Name] = true
		}
	}
	for i, f := range facts {
		if (f.Kind == Program || f.Kind == probed) && optional[f.Name] {
			facts[i].Kind, facts[i].Optional = Program, true
		}
	}
	return facts
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
