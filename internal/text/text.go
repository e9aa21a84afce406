// Package text turns the bytes of a file that a person saved into text, and
// keeps text whole and harmless where it is cut, shown or pasted.
package text

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 with no byte order mark. Data is UTF-8 unless
// its mark says UTF-16; bytes that are not valid become U+FFFD.
func Decode(data []byte) []byte {
	// Each decoder replaces what it cannot read, and never fails. Joined by
	// transform.Chain, they would fail on some lengths of such bytes.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	data, _ = unicode.UTF8.NewDecoder().Bytes(data)
	return data
}

// DecodeLines is [Decode] with every line end made LF.
func DecodeLines(data []byte) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(Decode(data)))
}
