package admin

import (
	"fmt"
	"slices"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/internal/refusal"
	"skilld/skills"
	"skilld/skills/scan"
)

const (
	maxFindings     = 200 // in an answer
	maxFindingsTold = 5   // in a refusal
)

// scanner applies the key `scan` to the skills that one change puts in force.
type scanner struct {
	config.Manage
	findings []client.ScanFinding
}

func (s *scanner) approve(name, dir string) error {
	if s.Scan == "off" {
		return nil
	}
	findings, err := scan.Dir(dir)
	if err != nil {
		return err
	}
	for _, f := range findings[:min(len(findings), maxFindings-len(s.findings))] {
		s.findings = append(s.findings, client.ScanFinding{
			Rule: f.Rule, Severity: string(f.Severity), File: f.File, Line: f.Line, Message: f.Message, Excerpt: f.Excerpt,
		})
	}
	if s.Scan == "warn" || !scan.Blocks(findings) {
		return nil
	}
	remedy := "it has no content hash for an exception, as `skilld skills pack` would refuse it"
	if hash, err := skills.Hash(dir); err == nil {
		if slices.Contains(s.ScanExceptions, hash) {
			return nil
		}
		remedy = fmt.Sprintf("if it is harmless, add this to the configuration: scan: {exceptions: [{sha256: %s}]}", hash)
	}
	var lines []string
	for _, f := range findings {
		if scan.Blocks([]scan.Finding{f}) && len(lines) < maxFindingsTold {
			lines = append(lines, f.String())
		}
	}
	return refusal.Forbidden.Errorf("scan_blocked", "the scanner blocks skill %q:\n  %s\n%s", name, strings.Join(lines, "\n  "), remedy)
}
