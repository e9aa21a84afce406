package frontmatter

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzParse holds Parse to its contract, however the file was saved.
func FuzzParse(f *testing.F) {
	f.Add("---\nname: a\ndescription: b\n---\nbody\n")
	f.Add("\n---\nname: a\ndescription: Use when: asked\n  and later\n...\n")
	f.Add("---\nname: a\nname: b\nmetadata: &m {n: .nan, 1: [x]}\nmore: {<<: *m}\n---\n")
	f.Add("---\ndescription: [a\n---\n")
	f.Add("no frontmatter")
	f.Fuzz(func(t *testing.T, file string) {
		clean := outcome(t, file)
		if !utf8.ValidString(file) || strings.ContainsAny(file, "\r\ufeff") || len(file) > maxSize/2 {
			return
		}
		if saved := outcome(t, "\ufeff"+strings.ReplaceAll(file, "\n", "\r\n")); saved != clean {
			t.Errorf("with CRLF and a byte order mark: %s\nwithout: %s", saved, clean)
		}
	})
}

// outcome checks what is read from a file, and returns all of it as text.
func outcome(t *testing.T, file string) string {
	t.Helper()
	fields, notes, err := Parse([]byte(file))
	if err != nil {
		at, ok := errors.AsType[*Error](err)
		if !ok || at.Line < 1 {
			t.Fatalf("the error has no line: %v", err)
		}
		return fmt.Sprint(at.Line, err)
	}
	seen := map[string]bool{}
	for _, field := range fields {
		if seen[field.Key] || field.Line < 2 {
			t.Errorf("the field %+v is repeated, or lies before the frontmatter", field)
		}
		seen[field.Key] = true
	}
	body, err := Body([]byte(file))
	if err != nil {
		t.Fatalf("the frontmatter parses, but not the body: %v", err)
	}
	all, err := json.Marshal([]any{fields, notes, Unportable([]byte(file)), body})
	if err != nil {
		t.Fatalf("the fields cannot be encoded: %v", err)
	}
	return string(all)
}
