package mcpapi

import (
	"strings"
	"testing"

	"skilld/internal/refusal"
)

func TestReplace(t *testing.T) {
	for _, c := range []struct {
		name, content, old, new string
		all                     bool
		want, code              string
	}{
		{name: "once", content: "a b c", old: "b", new: "$1", want: "a $1 c"},
		{name: "all", content: "a a a", old: "a", new: "aa", all: true, want: "aa aa aa"},
		{name: "deletion", content: "a\nb\n", old: "a\n", want: "b\n"},
		{name: "CRLF", content: "a\r\nb\r\nc\r\n", old: "a\nb", new: "x\ny\nz", want: "x\r\ny\r\nz\r\nc\r\n"},
		{name: "CRLF as it was read", content: "a\r\nb\r\n", old: "a\r\nb", new: "x\r\ny", want: "x\r\ny\r\n"},
		{name: "CRLF for a file with LF", content: "a\nb\n", old: "a\r\nb", new: "x\r\ny", want: "x\ny\n"},
		{name: "from a line's end", content: "a\r\nb\r\n", old: "\nb", new: "\nc", want: "a\r\nc\r\n"},
		{name: "an open last line", content: "a\r\nb", old: "b", new: "b\nc", want: "a\r\nb\r\nc"},
		{name: "mixed endings", content: "a\na\r\na\n", old: "a", new: "x\ny", all: true, want: "x\ny\nx\r\ny\r\nx\ny\n"},
		{name: "a BOM and Latin-1", content: "\xef\xbb\xbfa \xe9\r", old: "a", new: "b", want: "\xef\xbb\xbfb \xe9\r"},
		{name: "absent", content: "a", old: "A", new: "b", code: "no_match"},
		{name: "twice", content: "a\na", old: "a", new: "b", code: "ambiguous_match"},
		{name: "overlapping", content: "aaa", old: "aa", new: "b", code: "ambiguous_match"},
		{name: "empty", content: "a", new: "b", code: "invalid_request"},
		{name: "no change", content: "a", old: "a", new: "a", code: "invalid_request"},
		{name: "growth", content: strings.Repeat("a", maxEdited), old: "a", new: strings.Repeat("b", 1<<20), all: true, code: "file_too_large"},
	} {
		got, _, err := replace(c.content, editFileInput{OldText: c.old, NewText: c.new, ReplaceAll: c.all})
		if got != c.want || (err == nil) != (c.code == "") || err != nil && refusal.Code(err) != c.code {
			t.Errorf("%s: got %.80q, %v", c.name, got, err)
		}
	}
}
