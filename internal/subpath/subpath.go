// Package subpath compares clean paths by their text alone, in whole segments:
// /a/b lies within /a, and /ab does not. Resolve symlinks first where they matter.
package subpath

import "strings"

// Within reports whether name is dir, or lies beneath it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
