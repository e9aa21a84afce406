package source

import "strings"

func (l *lexer) python() {
	column, atStart := int32(0), true
	for l.pos < len(l.src) {
		switch l.src[l.pos] {
		case '\n':
			l.skip(1)
			column, atStart = 0, len(l.open) == 0
		case ' ':
			l.pos, column = l.pos+1, column+1
		case '\t':
			l.pos, column = l.pos+1, column/8*8+8
		case '#':
			l.skipTo("\n")
		case '\\':
			l.skip(2)
		default:
			first := len(l.out)
			// A fragment can leave a bracket open, and no import is inside one.
			if column == 0 && !atStart && l.src[max(l.pos-1, 0)] == '\n' && strings.HasPrefix(l.rest(), "import ") {
				l.open, atStart = nil, true
			}
			l.pythonToken(0)
			if atStart {
				l.out[first].indent, atStart = column, false
			}
		}
	}
}

func (l *lexer) pythonToken(nesting int) {
	prefix := l.word()
	rest := l.rest()
	quoted := rest != "" && (rest[0] == '"' || rest[0] == '\'') && len(prefix) <= 2 && strings.Trim(prefix, "rRbBuUfFtT") == ""
	switch {
	case quoted:
		quote, opener := rest[:1], ""
		if len(rest) >= 3 && rest[1] == rest[0] && rest[2] == rest[0] {
			quote = rest[:3]
		}
		if strings.ContainsAny(prefix, "fFtT") && nesting < maxNesting {
			opener = "{"
		}
		l.pos += len(quote)
		l.quoted(quote, opener, len(quote) == 3, func() { l.replacementField(quote, nesting+1) })
	case prefix != "":
		l.emit(word, prefix)
	default:
		l.punct()
	}
}

// replacementField takes what an f-string has in braces.
func (l *lexer) replacementField(quote string, nesting int) {
	for depth := len(l.open); l.pos < len(l.src); {
		switch c := l.src[l.pos]; {
		case c == '\n' && len(quote) == 1 && len(l.open) == depth:
			return
		case c == ' ' || c == '\t' || c == '\n':
			l.skip(1)
		case len(l.open) > depth || !strings.ContainsRune("})]:", rune(c)):
			l.pythonToken(nesting)
		default:
			// A format specification is text, in which a quote starts no string.
			for braces := 1; braces > 0 && l.pos < len(l.src) && !strings.HasPrefix(l.rest(), quote); l.skip(1) {
				switch l.src[l.pos] {
				case '{':
					braces++
				case '}':
					braces--
				}
			}
			return
		}
	}
}
