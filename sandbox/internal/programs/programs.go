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
