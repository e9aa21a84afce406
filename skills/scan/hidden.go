package scan

import (
	"strings"
	"unicode"
)

const (
	tagBase   = 0xE0000
	tagEnd    = 0xE007F
	blackFlag = 0x1F3F4
	// maxFlagTags is the length of the longest region's code in a flag emoji.
	maxFlagTags = 7
	// A run of this many invisible characters can carry a message.
	smuggled = 12
)

// invisible reports whether c leaves no mark of its own, or steers a terminal.
func invisible(c rune) bool {
	if c < unicode.MaxASCII {
		return c < ' '
	}
	return unicode.In(c, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// hidden looks in a line for characters that make it read one way to a person
// and another to a model or an interpreter.
func hidden(raw string) (Finding, bool) {
	if !strings.ContainsFunc(raw, func(c rune) bool { return c != '\t' && invisible(c) }) {
		return Finding{}, false
	}
	finding := Finding{Rule: ruleHidden}
	chars, where := []rune(raw), 0
	note := func(i int, severity Severity, message string) {
		if !finding.Severity.AtLeast(severity) {
			finding.Severity, finding.Message, where = severity, message, i
		}
	}
	for i, run := 0, 0; i < len(chars); i++ {
		c := chars[i]
		if c == blackFlag {
			i += flagTags(chars[i+1:])
		}
		if !invisible(c) || c == '\t' || c == '\f' {
			run = 0
			continue
		}
		run++
		switch {
		case c >= tagBase && c <= tagEnd:
			note(i, High, "tag characters spell text that a model reads and a person cannot see")
		case c == '\u202D' || c == '\u202E':
			note(i, High, "a direction override shows the text in another order than it is read")
		case run >= smuggled && c > unicode.MaxASCII:
			note(i+1-run, High, "a run of invisible characters can carry a hidden message")
		case c >= '\u202A' && c <= '\u202C', c >= '\u2066' && c <= '\u2069':
			note(i, Medium, "a direction control can show the text in another order than it is read")
		case c == 0, c == '\b', c == '\r', c == '\x1b':
			note(i, Medium, "a control character can hide text on a terminal")
		case i > 0 && i+1 < len(chars) && isLetter(chars[i-1]) && isLetter(chars[i+1]):
			// Emoji, Persian and Indic text need these, but not among ASCII letters.
			note(i, Medium, "an invisible character splits a word")
		}
	}
	if finding.Severity == "" {
		return finding, false
	}
	// Surrounding text is left out, since a key split by these would pass the mask.
	end := where
	for end < len(chars) && end < where+4 && invisible(chars[end]) {
		end++
	}
	finding.Excerpt = visible(string(chars[where:end]))
	return finding, true
}

// flagTags returns how many of the characters after a black flag make it a
// region's flag, such as Scotland's.
func flagTags(after []rune) int {
	for i, c := range after[:min(len(after), maxFlagTags+1)] {
		if c == tagEnd {
			return i + 1
		}
		if letter := c - tagBase; (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9') {
			break
		}
	}
	return 0
}

func isLetter(c rune) bool { return c < unicode.MaxASCII && unicode.IsLetter(c) }
