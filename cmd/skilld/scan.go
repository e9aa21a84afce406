package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skilld/cmd/skilld/internal/cases"
	"skilld/daemon"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/suggest"
	"skilld/internal/version"
	"skilld/skills"
	"skilld/skills/scan"
)

func scanCommand(f *flags) *cobra.Command {
	var format, failOn string
	cmd := &cobra.Command{
		Use:   "scan [flags] [DIR|SKILL...]",
		Short: "Look for signs of malice in skills, without running them",
		Long: `Look for signs of malice in skills, without running them.

DIR is a skill or a folder of skills, and SKILL is a name in the sources. With
neither, all skills of the sources are scanned. The findings are advice: the
sandbox is the boundary.

The exit status is 1 if a finding is as grave as --fail-on.`,
		Example: `  skilld skills scan ./downloads/pdf-tools
  skilld skills scan --skills ./skills --format sarif >scan.sarif`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.json && !cmd.Flags().Changed("format") {
				format = "json"
			}
			if !slices.Contains([]string{"text", "json", "sarif"}, format) {
				return usageError(cmd, fmt.Errorf("--format is text, json or sarif, not %q", format))
			}
			if !slices.Contains([]string{"high", "medium", "low", "never"}, failOn) {
				return usageError(cmd, fmt.Errorf("--fail-on is high, medium, low or never, not %q", failOn))
			}
			reports, err := f.scanAll(cmd, args)
			if err == nil {
				err = printScans(reports, format)
			}
			return exitOnFailure(err, failOn != "never" && slices.ContainsFunc(reports, func(r scan.Report) bool {
				// The gravest finding comes first.
				return len(r.Findings) > 0 && r.Findings[0].Severity.AtLeast(scan.Severity(failOn))
			}))
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "`FORMAT` of the report: text, json or sarif")
	cmd.Flags().StringVar(&failOn, "fail-on", "high", "least `SEVERITY` that makes the exit status 1: high, medium, low or never")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"text", "json", "sarif"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions([]string{"high", "medium", "low", "never"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *flags) scanAll(cmd *cobra.Command, args []string) (reports []scan.Report, err error) {
	if len(args) == 0 {
		args = []string{""}
	}
	var exceptions []string
	if f.Config != "" {
		if exceptions, err = ask(f, (*daemon.Service).ScanExceptions); err != nil {
			return nil, err
		}
	}
	seen := map[string]bool{}
	for _, arg := range args {
		found, err := f.skillsToScan(cmd, arg)
		if err != nil {
			return nil, err
		}
		for _, skill := range found {
			if err := cmd.Context().Err(); err != nil {
				return nil, err
			}
			if seen[skill.Dir] {
				continue
			}
			seen[skill.Dir] = true
			findings, err := scan.Dir(skill.Dir)
			if err != nil {
				return nil, err
			}
			if len(findings) > 0 && len(exceptions) > 0 {
				if hash, err := skills.Hash(skill.Dir); err == nil && slices.Contains(exceptions, hash) {
					note("%s: an exception covers its %d finding(s)", skill.Name, len(findings))
					findings = nil
				}
			}
			reports = append(reports, scan.Report{
				Skill: skill.Name, Path: cases.Shown(skill.Dir), Blocked: scan.Blocks(findings), Findings: append([]scan.Finding{}, findings...),
			})
		}
	}
	return reports, nil
}

// skillsToScan takes a folder, a skill's name or ID, or "" for all skills.
func (f *flags) skillsToScan(cmd *cobra.Command, arg string) ([]foundSkill, error) {
	if info, err := os.Stat(arg); err != nil && !regular.Absent(err) {
		return nil, err
	} else if err == nil && info.IsDir() {
		dir, err := filepath.Abs(arg)
		if err == nil {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if err != nil {
			return nil, err
		}
		// As one source, so that no skill beside public/ and custom/ is left out.
		found, err := findSkills([]skills.Source{{Name: "public", Path: dir}}, "")
		if err == nil {
			found, err = addUndiscovered(dir, found)
		}
		if err == nil && len(found) == 0 {
			found = []foundSkill{{Skill: &skills.Skill{Name: filepath.Base(dir), Dir: dir}}}
		}
		return found, err
	}
	sources, err := f.sources()
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 && arg == "" {
		return nil, usageError(cmd, errors.New("give a folder, --skills DIR, or `sources` in the configuration"))
	}
	all, err := findSkills(sources, "")
	if err != nil {
		return nil, err
	}
	var names []string
	var found []foundSkill
	for _, skill := range all {
		if names = append(names, skill.Name); arg == "" || strings.EqualFold(arg, skill.Name) || arg == skill.ID() {
			found = append(found, skill)
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case arg == "":
		return nil, refusal.NotFound.Errorf("skill_not_found", "the sources have no skill to scan")
	}
	return nil, refusal.NotFound.Errorf("skill_not_found", "%q is neither a folder nor a skill of the sources%s", arg, suggest.DidYouMean(arg, names))
}

// addUndiscovered adds the skills that discovery skips and other agents load, as
// in .claude/skills.
func addUndiscovered(dir string, found []foundSkill) ([]foundSkill, error) {
	err := filepath.WalkDir(dir, func(name string, item fs.DirEntry, err error) error {
		if err == nil && item.IsDir() {
			covers := func(s foundSkill) bool { return s.Dir == name }
			if slices.Contains([]string{".git", ".skilld", "node_modules"}, item.Name()) || slices.ContainsFunc(found, covers) {
				return fs.SkipDir
			}
			if _, err = os.Stat(filepath.Join(name, "SKILL.md")); err == nil {
				found = append(found, foundSkill{Skill: &skills.Skill{Name: item.Name(), Dir: name}})
				return fs.SkipDir
			}
		}
		switch {
		case regular.Absent(err):
			return nil
		case errors.Is(err, fs.ErrPermission):
			note("warning: %s is not scanned: permission denied", name)
			return fs.SkipDir
		}
		return err
	})
	return found, err
}

func printScans(reports []scan.Report, format string) error {
	switch format {
	case "json":
		return printJSON(map[string]any{"skills": reports})
	case "sarif":
		return printJSON(scan.SARIF(reports, version.String()))
	}
	counts, blocked := map[scan.Severity]int{}, 0
	for _, report := range reports {
		for _, finding := range report.Findings {
			finding.File = filepath.Join(report.Path, finding.File)
			// To GitHub's runner, a line that starts so is a command.
			if strings.HasPrefix(strings.TrimSpace(finding.File), "::") {
				finding.File = "./" + finding.File
			}
			fmt.Println(cases.Printable(finding.String(), ""))
			counts[finding.Severity]++
		}
		if report.Blocked {
			blocked++
		}
	}
	_, err := fmt.Printf("%d skill(s) scanned, %d blocked; findings: %d high, %d medium, %d low\n",
		len(reports), blocked, counts[scan.High], counts[scan.Medium], counts[scan.Low])
	return err
}
