package source

import (
	"slices"
	"strings"
)

type tokenKind uint8

const (
	none tokenKind = iota // before the first token, and after the last
	word                  // a name, keyword or number
	str
	punct
	pattern // a regular expression
)

// hole stands in a string's text for an interpolated expression. The expression's
// tokens follow the string, in parentheses.
const hole = "\x00"

type token struct {
	text string
	line int32
	// pair is the index of the bracket that matches this one, and parent that of
	// the opening bracket around the token. Either is -1 if there is none.
	pair, parent int32
	// indent is the column of a token that starts a Python statement, and else -1.
	indent   int32
	kind     tokenKind
	time     Time
	optional bool
	// dead is set in code that never runs, such as that for type checkers.
	dead bool
}

type tokens []token

func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{pair: -1, parent: -1, indent: -1}
	}
	return ts[i]
}

// is reports whether these words and punctuation stand from index i on.
func (ts tokens) is(i int, texts ...string) bool {
	if i < 0 || i+len(texts) > len(ts) {
		return false
	}
	for j, text := range texts {
		if t := &ts[i+j]; t.text != text || t.kind == str {
			return false
		}
	}
	return true
}

// isAny reports whether the token at i is one of these words or punctuation.
func (ts tokens) isAny(i int, texts ...string) bool {
	for _, text := range texts {
		if ts.is(i, text) {
			return true
		}
	}
	return false
}

// literal returns the string at i, if nothing is interpolated into it.
func (ts tokens) literal(i int) (string, bool) {
	t := ts.at(i)
	return t.text, t.kind == str && t.text != "" && !strings.Contains(t.text, hole)
}

// next returns the index after the token at i, or after all that it opens.
func (ts tokens) next(i int) int { return max(i, int(ts.at(i).pair)) + 1 }

// fact starts a fact with the place and the scope of the token at i.
func (ts tokens) fact(kind Kind, name string, i int) Fact {
	t := ts.at(i)
	return Fact{Kind: kind, Name: name, Line: int(t.line), Time: t.time, Optional: t.optional}
}

// has reports whether any token in a range, be it a string, has one of these texts.
func (ts tokens) has(from, to int, texts ...string) bool {
	return slices.ContainsFunc(ts[min(from, len(ts)):min(to, len(ts))], func(t token) bool { return slices.Contains(texts, t.text) })
}

// chainStart returns where the likes of a.b.c start, given the index of c.
func (ts tokens) chainStart(i int) int {
	for n := 0; n < 8 && ts.is(i-1, ".") && ts.at(i-2).kind == word; n++ {
		i -= 2
	}
	return i
}

// assignee returns the name to which the value at i is assigned, or "".
func (ts tokens) assignee(i int) string {
	if !ts.is(i-1, "=") {
		return ""
	}
	// A type may stand between: x: list[str] = ...
	for j := i - 2; j > i-10 && ts.at(j).indent < 0 && ts.at(j).line == ts[i-1].line && !ts.isAny(j, "=", ";", "(", "{"); j-- {
		if ts.is(j, ":") && ts.at(j-1).kind == word && (ts[j-1].indent >= 0 || ts.isAny(j-2, "const", "let", "var", ",", "(", ".")) && !ts.isAny(j-1, "try", "else") {
			return ts[j-1].text
		}
	}
	if t := ts.at(i - 2); t.kind == word {
		return t.text
	}
	return ""
}
