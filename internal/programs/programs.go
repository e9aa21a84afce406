// Package programs says where a sandbox looks for a command's program.
package programs

import (
	"path"
	"strings"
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

// MissingError means that none of the programs exists.
type MissingError struct{ Programs []string }

func (e *MissingError) Error() string {
	return "no such program in the sandbox: " + strings.Join(e.Programs, ", ")
}

// Missing is the error for commands of which no program exists.
func Missing(commands [][]string) error {
	missing := &MissingError{}
	for _, command := range commands {
		missing.Programs = append(missing.Programs, command[0])
	}
	return missing
}
