package source

import (
	"strings"
	"sync"
)

// lexer is what the languages' lexers share.
type lexer struct {
	src  string
	pos  int
	line int32
	out  tokens
	open []int32 // the brackets that are not closed yet
}

// A file's tokens take ten times its size, so their memory is used again.
var tokenBuffers = sync.Pool{New: func() any { return new(tokens) }}

// lex has run turn src into tokens, which are valid only while read runs.
func lex(src string, run func(*lexer), read func(tokens) []Fact) []Fact {
	buffer := tokenBuffers.Get().(*tokens)
	defer tokenBuffers.Put(buffer)
	l := &lexer{src: src, line: 1, out: (*buffer)[:0]}
	run(l)
	*buffer = l.out
	return read(l.out)
}

func (l *lexer) rest() string { return l.src[l.pos:] }

// skip moves on by n bytes, which may hold line ends.
func (l *lexer) skip(n int) {
	n = min(n, len(l.src)-l.pos)
	l.line += int32(strings.Count(l.src[l.pos:l.pos+n], "\n"))
	l.pos += n
}

// skipTo moves to the next end, or else to the end of the file.
func (l *lexer) skipTo(end string) {
	before, _, _ := strings.Cut(l.rest(), end)
	l.skip(len(before))
}

func (l *lexer) emit(kind tokenKind, text string) int {
	t := token{kind: kind, text: text, line: l.line, pair: -1, parent: -1, indent: -1}
	if len(l.open) > 0 {
		t.parent = l.open[len(l.open)-1]
	}
	l.out = append(l.out, t)
	return len(l.out) - 1
}

func (l *lexer) emitPunct(text string) {
	i := l.emit(punct, text)
	switch text {
	case "(", "[", "{":
		l.open = append(l.open, int32(i))
	case ")", "]", "}":
		if opening := l.out[i].parent; opening >= 0 {
			l.open = l.open[:len(l.open)-1]
			l.out[opening].pair, l.out[i].pair, l.out[i].parent = int32(i), opening, l.out[opening].parent
		}
	}
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= 0x80
}

// word takes a name or a number.
func (l *lexer) word() string {
	start := l.pos
	for l.pos < len(l.src) && isWordByte(l.src[l.pos]) {
		l.pos++
	}
	return l.src[start:l.pos]
}

// punct takes one character, or one of the operators that must not pass for "=" or ".".
func (l *lexer) punct() {
	size := 1
	if rest := l.rest(); len(rest) > 1 {
		switch rest[:2] {
		case "==", "!=", "<=", ">=", "=>", "||", "&&", "??", ":=", "+=":
			if size = 2; strings.HasPrefix(rest, "===") || strings.HasPrefix(rest, "!==") {
				size = 3
			}
		case "?.":
			l.pos++
		}
	}
	l.emitPunct(l.src[l.pos : l.pos+size])
	l.pos += size
}

// quoted takes a string up to its closing quote. If opener is not empty, it starts
// an interpolation, which expression takes up to its closing brace.
func (l *lexer) quoted(quote, opener string, multiline bool, expression func()) {
	i, start, text := l.emit(str, ""), l.pos, []string(nil)
	for l.pos < len(l.src) {
		rest := l.rest()
		switch c := rest[0]; {
		case c == '\\' && (opener != "{" || !strings.HasPrefix(rest, `\{`)), opener == "{" && strings.HasPrefix(rest, "{{"):
			l.skip(2)
		case c == quote[0] && strings.HasPrefix(rest, quote), c == '\n' && !multiline:
			l.out[i].text = strings.Join(append(text, l.src[start:l.pos]), hole)
			if c != '\n' {
				l.pos += len(quote)
			}
			return
		case opener != "" && strings.HasPrefix(rest, opener):
			text = append(text, l.src[start:l.pos])
			l.pos += len(opener)
			l.emitPunct("(")
			depth := len(l.open)
			expression()
			l.open = l.open[:depth]
			l.emitPunct(")")
			start = l.pos
		case c == '\n':
			l.skip(1)
		default:
			l.pos++
		}
	}
}
