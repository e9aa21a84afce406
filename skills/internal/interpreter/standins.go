package interpreter

import (
	"path"
	"slices"
	"strings"
)

// IsTypeScript reports whether a file's name is that of a TypeScript script.
func IsTypeScript(name string) bool {
	return slices.Contains(byExtension(name), "tsx")
}

// withStandIns adds to the commands of a #! line those that do the same on an image
// where the line's program is missing, would download another, or is too old.
// The commands do not have the script yet.
func withStandIns(commands [][]string, location string) [][]string {
	last := commands[len(commands)-1]
	program, args := last[0], last[1:]
	if program == "npx" || program == "bunx" {
		for len(args) > 0 && (args[0] == "-y" || args[0] == "--yes") {
			args = args[1:]
		}
		if len(args) == 0 {
			return commands
		}
		program, _, _ = strings.Cut(args[0], "@")
		if args = args[1:]; !slices.Contains([]string{"bun", "tsx", "ts-node"}, program) {
			return commands
		}
		direct := [][]string{slices.Concat([]string{program}, args)}
		return append(withStandIns(direct, location), commands...)
	}
	switch {
	case program == "ts-node" || program == "ts-node-esm":
		return append(commands, []string{"tsx"}) // the flags are about type checks, which tsx does not make
	case path.Base(program) == "node" && IsTypeScript(location):
		// Tsx takes Node's flags, and a Node that needs tsx refuses these.
		args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
			return arg == "--experimental-strip-types" || arg == "--experimental-transform-types"
		})
		return slices.Insert(commands, 0, slices.Concat([]string{"tsx"}, args))
	}
	return commands
}
