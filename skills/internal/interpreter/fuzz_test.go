package interpreter

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// FuzzShebang checks that each command can be started and ends in the script, and
// that only the first line counts.
func FuzzShebang(f *testing.F) {
	for _, line := range []string{"/bin/sh -eu", "/usr/bin/env python", `/usr/bin/env -S A=1 bun "a b" # c`, "env -i $X", "env 'a", "[no_std]", ""} {
		f.Add(line, "print(1)")
	}
	f.Fuzz(func(t *testing.T, line, rest string) {
		const script = "/skill/scripts/x.py"
		if strings.ContainsAny(line, "\r\n") || len(line)+len(rest)+4 > HeadSize {
			return
		}
		commands, err := Commands(script, []byte("#!"+line+"\n"), 0o644)
		if (err == nil) == (len(commands) == 0) {
			t.Fatalf("got %q with the error %v", commands, err)
		}
		for _, command := range commands {
			if len(command) < 2 || command[0] == "" || command[len(command)-1] != script || strings.ContainsAny(strings.Join(command, " "), "\x00\r\n") {
				t.Errorf("%q cannot start the script", command)
			}
		}
		if saved, _ := Commands(script, []byte("#!"+line+"\r\n"+rest), 0o644); !reflect.DeepEqual(saved, commands) {
			t.Errorf("with CRLF and more lines: %q, without: %q", saved, commands)
		}
	})
}

// FuzzSplit checks that quoted words come back as they were.
func FuzzSplit(f *testing.F) {
	f.Add("a b", `#"é"`)
	f.Add("", "\t")
	f.Fuzz(func(t *testing.T, first, second string) {
		first, second = strings.ToValidUTF8(first, ""), strings.ToValidUTF8(second, "")
		quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'" }
		words, err := split(quote(first) + " \t" + quote(second) + " # comment")
		if err != nil || !slices.Equal(words, []string{first, second}) {
			t.Errorf("got %q, %v", words, err)
		}
	})
}
