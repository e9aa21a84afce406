package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Whole returns the length of data without a character that is cut off at its end.
func Whole(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// Printable escapes what could steer a terminal, except the characters in keep.
func Printable(s, keep string) string {
	var out strings.Builder
	for _, c := range s {
		if (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) && !strings.ContainsRune(keep, c) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}
