// Package programs says where a sandbox looks for a command's program.
package programs

import (
	"path"
	"strings"

	"skilld/sandbox/internal/contract"
)

// Places returns the paths to try for a name, in order.
func Places(name string, env []string) (paths []string) {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	for _, variable := range env {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			for dir := range strings.SplitSeq(list, ":") {
				// A relative entry would find what an earlier run left in the workspace.
				if path.IsAbs(dir) {
					paths = append(paths, dir+"/"+name)
				}
			}
		}
	}
	return paths
}

// Missing is the error for commands of which no program exists.
func Missing(commands [][]string) error {
	missing := &contract.MissingProgramError{}
	for _, command := range commands {
		missing.Programs = append(missing.Programs, command[0])
	}
	return missing
}
