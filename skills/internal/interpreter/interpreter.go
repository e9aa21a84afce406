// Package interpreter decides which program starts a script.
package interpreter

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"skilld/internal/text"
)

// HeadSize is how much of a script's start [Commands] needs.
const HeadSize = 1024

// Known reports whether a file's extension alone makes it a script.
func Known(name string) bool { return byExtension(name) != nil }

func byExtension(name string) []string {
	switch strings.ToLower(path.Ext(name)) {
	case ".py":
		return []string{"python3", "python"}
	case ".sh", ".bash":
		return []string{"bash"}
	case ".js", ".mjs", ".cjs":
		return []string{"node"}
	case ".ts", ".mts", ".cts":
		if strings.HasSuffix(stem(name), ".d") {
			return nil // declarations
		}
		return []string{"bun", "tsx", "node"}
	case ".rb":
		return []string{"ruby"}
	case ".pl":
		return []string{"perl"}
	case ".php":
		return []string{"php"}
	case ".lua":
		return []string{"lua"}
	case ".r":
		return []string{"Rscript"}
	case ".ps1":
		return []string{"pwsh"}
	case ".zsh":
		return []string{"zsh"}
	}
	return nil
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// Commands returns the argument lists that can start the script at location,
// best first, given its first [HeadSize] bytes and its mode.
func Commands(location string, head []byte, mode fs.FileMode) ([][]string, error) {
	if bytes.HasPrefix(head, []byte("\x7fELF")) {
		if mode&0o111 == 0 {
			return nil, errors.New("it is a compiled program with no exec bit (chmod +x gives it one)")
		}
		return [][]string{{location}}, nil
	}
	programs, args, err := shebang(head)
	if err != nil {
		return nil, err
	}
	if programs == nil {
		programs = byExtension(location)
	}
	if programs == nil {
		return nil, errors.New("it has neither a #! line nor a script's extension, such as .py, .sh, .js or .ts")
	}
	var commands [][]string
	for _, program := range programs {
		commands = append(commands, slices.Clip(slices.Concat([]string{program}, args, []string{location})))
	}
	return commands, nil
}

// shebang returns the programs that can stand for the one on the #! line, and
// their arguments. There are no programs when there is no such line.
func shebang(head []byte) (programs, args []string, err error) {
	line, found := strings.CutPrefix(string(text.Decode(head)), "#!")
	if !found || strings.HasPrefix(line, "[") { // #![...] starts a Rust file
		return nil, nil, nil
	}
	if end := strings.IndexAny(line, "\r\n\x00"); end >= 0 {
		line = line[:end]
	} else if len(head) >= HeadSize {
		return nil, nil, errors.New("its #! line is too long")
	}
	// Linux would pass the arguments as one word, and macOS splits them. A line
	// with several was written for the latter.
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil, nil, nil
	}
	if path.Base(words[0]) == "env" {
		return viaEnv(strings.TrimSpace(strings.TrimSpace(line)[len(words[0]):]))
	}
	return alternatives(words[0]), words[1:], nil
}

// alternatives lists a program, then what does its job in an image that lacks it.
func alternatives(program string) []string {
	var programs []string
	if path.IsAbs(program) {
		programs = append(programs, program)
	}
	programs = append(programs, path.Base(program))
	if path.Base(program) == "python" {
		programs = append(programs, "python3")
	}
	return programs
}
