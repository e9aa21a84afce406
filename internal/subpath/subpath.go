// Package subpath compares clean paths by their text alone.
package subpath

import "strings"

// Within reports whether name is dir, or lies beneath it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
