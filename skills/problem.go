package skills

import (
	"fmt"

	"skilld/internal/regular"
)

// Severity says what a [Problem] costs.
type Severity string

// The severities.
const (
	Warning Severity = "warning" // all that was found is usable
	Error   Severity = "error"   // a skill, or many, cannot be used
)

// Problem is something wrong with a skill, a source or a state file.
type Problem struct {
	Severity Severity `json:"severity"`
	// Path is like source/folder/SKILL.md. For a state file it is the base name.
	Path    string `json:"path"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	// Source is empty for a state file, and Folder for a whole source too.
	Source string `json:"source,omitempty"`
	Folder string `json:"folder,omitempty"`
	// HostPath is Path on the host, for the operator's eyes only.
	HostPath string `json:"-"`
}

// String returns "path:line: message", on one line.
func (p Problem) String() string {
	where := printable(p.Path)
	if p.Line > 0 {
		where = fmt.Sprintf("%s:%d", where, p.Line)
	}
	return where + ": " + p.Message
}

// printable quotes a name that could otherwise forge a line or drive a terminal.
func printable(name string) string {
	if quoted := fmt.Sprintf("%q", name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// cause words an error without its host path.
func cause(err error) string { return regular.Cause(err).Error() }
