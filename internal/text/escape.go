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

const nameChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

// IsName reports whether s can name a folder anywhere: it has 1 to limit of A-Z,
// a-z, 0-9, '.', '_' and '-', with no '.' first.
func IsName(s string, limit int) bool {
	return s != "" && len(s) <= limit && s[0] != '.' && strings.Trim(s, nameChars) == ""
}

// ShellWord returns s as one word of a shell's command.
func ShellWord(s string) string {
	if s != "" && strings.Trim(s, nameChars+"/") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
