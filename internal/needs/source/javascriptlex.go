package source

import "strings"

func (l *lexer) javaScriptFile() {
	if strings.HasPrefix(l.src, "#!") {
		l.skipTo("\n")
	}
	l.javaScript(0)
}

// javaScript takes the file or, if nested, what a template has in braces.
func (l *lexer) javaScript(nesting int) {
	for depth := len(l.open); l.pos < len(l.src); {
		rest := l.rest()
		switch c := rest[0]; {
		case c == '\n':
			l.skip(1)
		case c == ' ' || c == '\t':
			l.pos++
		case isWordByte(c):
			l.emit(word, l.word())
		case c == '"' || c == '\'':
			l.pos++
			l.quoted(rest[:1], "", false, nil)
		case c == '`':
			opener := "${"
			if nesting >= maxNesting {
				opener = ""
			}
			l.pos++
			l.quoted("`", opener, true, func() { l.javaScript(nesting + 1) })
		case strings.HasPrefix(rest, "//"):
			l.skipTo("\n")
		case strings.HasPrefix(rest, "/*"):
			l.pos += 2
			l.skipTo("*/")
			l.skip(2)
		case c == '/' && l.expectsOperand():
			l.regularExpression()
		case nesting > 0 && len(l.open) == depth && (c == '}' || c == ')' || c == ']'):
			l.pos++
			return
		default:
			l.punct()
		}
	}
}

// expectsOperand tells a slash that starts a regular expression from one that divides.
func (l *lexer) expectsOperand() bool {
	last := len(l.out) - 1
	switch t := l.out.at(last); t.kind {
	case none:
		return true
	case word:
		return l.out.isAny(last, "return", "typeof", "case", "in", "of", "void", "throw", "else", "yield", "await")
	case punct:
		if t.text == ")" {
			return l.out.isAny(int(t.pair)-1, "if", "while", "for")
		}
		// The others end an operand: x[0], JSX's </ and {x} />, and TypeScript's x!.
		return !l.out.isAny(last, "]", "<", "}") && (t.text != "!" || l.out.at(last-1).kind != word || l.out.is(last-1, "return"))
	}
	return false
}

func (l *lexer) regularExpression() {
	l.emit(pattern, "")
	inClass := false
	for l.pos++; l.pos < len(l.src) && l.src[l.pos] != '\n'; {
		c := l.src[l.pos]
		switch l.pos++; {
		case c == '\\':
			l.skip(1)
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '/' && !inClass:
			return
		}
	}
}
