// Package interpreter decides which program starts a script.
package interpreter

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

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
	case ".tsx":
		return []string{"bun", "tsx"}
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
	programs, args, err := Shebang(head)
	if err != nil {
		return nil, err
	}
	declared := programs != nil
	if !declared {
		programs = byExtension(location)
	}
	if programs == nil {
		return nil, errors.New("it has neither a #! line nor a script's extension, such as .py, .sh, .js or .ts")
	}
	var commands [][]string
	for _, program := range programs {
		commands = append(commands, slices.Concat([]string{program}, args))
	}
	if declared {
		commands = withStandIns(commands, location)
	}
	for i, command := range commands {
		commands[i] = slices.Clip(slices.Concat(command, []string{location}))
	}
	return commands, nil
}

// Shebang returns the programs that can stand for the one on the #! line, and
// their arguments. There are no programs when there is no such line.
func Shebang(head []byte) (programs, args []string, err error) {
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
	// Windows has its programs in folders with spaces.
	if program, rest, found := strings.Cut(line, ".exe"); found && strings.Contains(program, `:\`) {
		return alternatives(program), strings.Fields(strings.TrimPrefix(rest, `"`)), nil
	}
	if path.Base(words[0]) == "env" {
		return viaEnv(strings.TrimSpace(strings.TrimSpace(line)[len(words[0]):]))
	}
	return alternatives(words[0]), words[1:], nil
}

// versioned matches the name of an interpreter with a version, as in python3.12 or node-20.
var versioned = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(python|pypy|node|nodejs|ruby|perl|php|lua|bash|zsh)-?(\d)[\d.]*[dmtu]?$`)
})

// alternatives lists a program, then what does its job in an image that lacks it.
func alternatives(program string) []string {
	var programs []string
	if path.IsAbs(program) {
		programs = append(programs, program)
	}
	name := strings.TrimSuffix(path.Base(strings.ReplaceAll(program, `\`, "/")), ".exe")
	if name == "" {
		name = program
	}
	programs = append(programs, name)
	// The check spares the usual names the compilation of the pattern.
	if name != "python3" && strings.ContainsAny(name, "0123456789") {
		if match := versioned().FindStringSubmatch(name); match != nil {
			// Python keeps its major version: 2 and 3 are different languages.
			if name = match[1]; name == "python" || name == "pypy" {
				name += match[2]
			}
			programs = append(programs, name)
		}
	}
	switch name {
	case "python":
		programs = append(programs, "python3")
	case "nodejs":
		programs = append(programs, "node")
	}
	return slices.Compact(programs)
}
