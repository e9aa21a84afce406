package normalize

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"skilld/internal/text"
	"skilld/skills/internal/interpreter"
)

const bom = "\ufeff"

// savedOnWindows reports whether a script starts with a byte order mark, or has CRLF
// at the end of a line up to its first command. No CR there is meant as data.
func savedOnWindows(head []byte) bool {
	if text.IsUTF16(head) || bytes.HasPrefix(head, []byte(bom)) || hasOnlyCR(head) {
		return true
	}
	for line := range bytes.Lines(head) {
		if bytes.HasSuffix(line, []byte("\r\n")) {
			return !bytes.Contains(line, []byte{0})
		}
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			break
		}
	}
	return false
}

// hasOnlyCR recognises the line ends of the classic Mac OS. To a shell, such a script
// is one comment, which succeeds.
func hasOnlyCR(data []byte) bool {
	return bytes.Contains(data, []byte("\r")) && !bytes.ContainsAny(data, "\n\x00") && (data[0] == '#' || data[len(data)-1] == '\r')
}

// withLF returns a script with no byte order mark, and LF for CRLF. A binary payload
// after it stays as it is.
func withLF(data []byte) []byte {
	if text.IsUTF16(data) {
		data = text.Decode(data)
	}
	data = bytes.TrimPrefix(data, []byte(bom))
	if hasOnlyCR(data) {
		return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	end := payloadStart(data)
	return append(bytes.ReplaceAll(data[:end], []byte("\r\n"), []byte("\n")), data[end:]...)
}

// payloadStart returns the offset of the first line with a NUL, or of the lines just
// before it that are no text either. Without a NUL, all is text in some encoding.
func payloadStart(data []byte) int {
	start, offset := 0, 0
	isControl := func(c rune) bool { return c < ' ' && !strings.ContainsRune("\t\r\n\x1b", c) }
	for line := range bytes.Lines(data) {
		if bytes.Contains(line, []byte{0}) {
			return start
		}
		if offset += len(line); utf8.Valid(line) && !bytes.ContainsFunc(line, isControl) {
			start = offset
		}
	}
	return len(data)
}

// Launcher is the container path of the script that starts the first interpreter of
// a list that the image has, as a #! line alone cannot.
const Launcher = "/.skilld-launch"

// The kernel passes the rest of the #! line as $1. The last line names what is missing.
const launcherText = `#!/bin/sh
set -f
_skilld_line="$1 "
shift
_skilld_rest=${_skilld_line%% *}:
while [ -n "$_skilld_rest" ]; do
	_skilld_program=${_skilld_rest%%:*} _skilld_rest=${_skilld_rest#*:}
	command -v "$_skilld_program" >/dev/null && exec "$_skilld_program" ${_skilld_line#* } "$@"
done
exec env "$_skilld_program"
`

const maxShebang = 255 // what Linux reads of the line

// portableShebang returns a #! line for the [Launcher], or "" for a line that needs
// none: one that names a usual interpreter in a usual place.
func portableShebang(head []byte) string {
	programs, args, _ := interpreter.Shebang(head)
	if len(programs) == 0 || path.Base(programs[0]) == "env" {
		return ""
	}
	// Linux gives env the rest of the line as one word, as in `env npx tsx`, and macOS splits it.
	first, _, _ := strings.Cut(string(text.Decode(head)), "\n")
	words := strings.Fields(strings.TrimPrefix(first, "#!"))
	unsplit := len(args) > 0 && path.Base(words[0]) == "env" && !strings.HasPrefix(words[1], "-")
	if len(programs) < 2 && !unsplit {
		return ""
	}
	dir, name := path.Split(programs[0])
	usual := name == programs[len(programs)-1] && (dir == "/bin/" || dir == "/usr/bin/") || programs[0] == "python"
	line := strings.Join(slices.Concat([]string{"#!" + Launcher, strings.Join(programs, ":")}, args), " ")
	splits := func(word string) bool { return word == "" || strings.ContainsAny(word, " \t:") }
	if usual && !unsplit || len(line) > maxShebang || slices.ContainsFunc(slices.Concat(programs, args), splits) {
		return ""
	}
	return line
}

// isShell reports whether a shell reads a file, by its #! line or else its name.
func isShell(name string, head []byte) bool {
	shells := []string{"sh", "bash", "dash", "ash", "ksh", "zsh", "bats"}
	if programs, _, _ := interpreter.Shebang(head); len(programs) > 0 && path.Base(programs[0]) != "env" {
		return slices.Contains(shells, programs[len(programs)-1])
	}
	return slices.Contains(shells, strings.TrimPrefix(strings.ToLower(path.Ext(name)), "."))
}

// sourcedNames returns the words that follow `source` or `.` on a script's lines,
// cut at slashes. The base names of the files that it sources are among them.
func sourcedNames(script []byte) (names []string) {
	separates := func(c rune) bool { return strings.ContainsRune(" \t\r\n;&|(){}\"'", c) }
	for line := range strings.Lines(string(text.Decode(script))) {
		words := strings.FieldsFunc(line, separates)
		i := slices.IndexFunc(words, func(word string) bool { return word == "source" || word == "." })
		// Elsewhere a dot is an argument, as in `jq . data.json`.
		if i < 0 || strings.HasPrefix(words[0], "#") || i > 0 && words[i] == "." && !followsOperator(line) {
			continue
		}
		for _, word := range words[i+1:] {
			names = append(names, path.Base(word))
		}
	}
	return names
}

func followsOperator(line string) bool {
	before, _, _ := strings.Cut(line, " . ")
	return slices.ContainsFunc([]string{"&&", "||", ";", "{", "(", ")", "then", "else", "do"}, func(end string) bool { return strings.HasSuffix(before, end) })
}

// startsPrograms reports whether a Python file may start another program.
func startsPrograms(python []byte) bool {
	return slices.ContainsFunc([]string{"subprocess", "system(", "popen", "spawn", "execv", "execl"}, func(word string) bool {
		return bytes.Contains(python, []byte(word))
	})
}
