// Package scan reads a skill's files for signs of malice, and runs none of
// them. Its findings are advice: the sandbox is the boundary.
package scan

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"
)

// Severity says how sure a finding is to be harmful.
type Severity string

// The severities.
const (
	High   Severity = "high"   // rarely innocent; it blocks
	Medium Severity = "medium" // worth a look
	Low    Severity = "low"    // common in honest skills
)

// AtLeast reports whether s is as grave as other.
func (s Severity) AtLeast(other Severity) bool { return s.rank() >= other.rank() }

func (s Severity) rank() int { return slices.Index([]Severity{Low, Medium, High}, s) }

// Finding is one thing that a rule saw. Its text is safe to print: control
// characters are escaped, and keys are masked.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// File is a slash path inside the scanned folder, or "." for all of it.
	File string `json:"file"`
	// Line starts at 1, and is 0 for a whole file.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	Excerpt string `json:"excerpt,omitempty"`
}

// String returns the finding on one line.
func (f Finding) String() string {
	where := f.File
	if f.Line > 0 {
		where = fmt.Sprintf("%s:%d", where, f.Line)
	}
	line := fmt.Sprintf("%s: %s: %s [%s]", where, f.Severity, f.Message, f.Rule)
	if f.Excerpt != "" {
		line += ": " + f.Excerpt
	}
	return line
}

// Blocks reports whether any finding is grave enough to refuse the skill.
func Blocks(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == High })
}

// limits bound one scan. What lies past one is a finding.
type limits struct {
	fileBytes, totalBytes int64
	entries, depth        int
	time                  time.Duration
}

// Dir scans all that lies beneath path, and returns the gravest findings first.
// It fails only if path cannot be opened: whatever else cannot be read is a
// finding.
func Dir(path string) ([]Finding, error) {
	return scanDir(path, limits{fileBytes: 16 << 20, totalBytes: 256 << 20, entries: 50_000, depth: 64, time: time.Minute})
}

func scanDir(path string, l limits) ([]Finding, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, fmt.Errorf("scan: %w", err)
	}
	defer root.Close()
	w := walk{root: root, limits: l, deadline: time.Now().Add(l.time), counts: map[tally]int{}}
	if err := w.folder(".", 0); err != nil {
		w.unscanned(High, ".", "the scan stopped early: "+err.Error())
	}
	slices.SortStableFunc(w.findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.rank()-a.Severity.rank(), cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
	return w.findings, nil
}
