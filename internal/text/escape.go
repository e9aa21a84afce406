package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes what could steer a terminal, except the characters in keep.
func Printable(s, keep string) string {
	return Escape(s, func(c rune) bool {
		return (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) && !strings.ContainsRune(keep, c)
	})
}

// Escape writes the chosen characters as Go's escapes.
func Escape(s string, chosen func(rune) bool) string {
	var out strings.Builder
	for _, c := range s {
		if chosen(c) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}

// ShellWord returns s as one word of a shell's command.
func ShellWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
