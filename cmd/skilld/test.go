package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"skilld/client"
	"skilld/cmd/skilld/internal/cases"
	"skilld/daemon"
	"skilld/internal/refusal"
	"skilld/skills"
)

// testRun is one `skilld test`.
type testRun struct {
	*flags
	runner        cases.Runner
	junit, filter string
}

func testCommand(f *flags) *cobra.Command {
	t := &testRun{flags: f}
	cmd := &cobra.Command{
		Use:   "test [flags] [DIR]",
		Short: "Run each skill's tests/cases.yaml in real sandboxes",
		Long: `Run each skill's tests/cases.yaml in real sandboxes, with no daemon.

DIR is a skill or a folder of skills, by default the current folder. Where
--skills or the configuration gives sources, DIR picks from their skills.

The exit status is 1 if a case fails or cannot be read or run, and 125 if there
is no case to run.`,
		Example: `  skilld test ./skills
  skilld test --config skilld.yaml --junit report.xml
  skilld test --run 'csv-summary/.*stdin' ./skills`,
		Args:              arguments(0, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE:              t.start,
	}
	f.addProfile(cmd)
	f.addSandbox(cmd)
	f.addLimits(cmd)
	cmd.Flags().StringVar(&t.junit, "junit", "", "also write a JUnit XML report to `FILE`")
	cmd.Flags().StringVar(&t.filter, "run", "", "run only the cases whose SKILL/NAME this `REGEXP` matches")
	cmd.Flags().IntVarP(&t.runner.Jobs, "jobs", "j", runtime.GOMAXPROCS(0), "`NUMBER` of cases to run at once")
	return cmd
}

func (t *testRun) start(cmd *cobra.Command, args []string) (err error) {
	if t.runner.Jobs < 1 {
		return usageError(cmd, errors.New("--jobs must be at least 1"))
	}
	if t.runner.Filter, err = regexp.Compile(t.filter); err != nil {
		return usageError(cmd, fmt.Errorf("--run: %w", err))
	}
	sources, err := t.sources()
	if err != nil {
		return err
	}
	dir := ""
	if len(args) > 0 {
		dir = args[0]
	}
	if len(sources) == 0 {
		t.Skills, dir = []string{cmp.Or(dir, ".")}, ""
		if sources, err = skills.ParseSources(t.Skills); err != nil {
			return err
		}
	}
	found, err := findSkills(sources, dir)
	if err != nil {
		return err
	}
	t.LiteralArgs = true
	return t.withSession(func(ctx context.Context, s *daemon.Session, _ []string) error {
		return t.run(ctx, s, found)
	})(cmd, nil)
}

func (t *testRun) run(ctx context.Context, s *daemon.Session, found []foundSkill) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	list, err := s.Skills(ctx)
	if err != nil {
		return err
	}
	var all []cases.Skill
	for _, skill := range found {
		c := cases.Skill{Name: skill.Name, ID: skill.ID(), Dir: skill.Dir, Broken: skill.broken}
		switch i := slices.IndexFunc(list.Skills, func(s client.Skill) bool { return s.ID == c.ID }); {
		case i < 0:
			c.Skip = "the profile may not use the skill"
		case !list.Skills[i].Enabled:
			c.Skip = "the skill is disabled"
		case list.Skills[i].Shadowed:
			c.Name = c.ID
		}
		all = append(all, c)
	}
	// An earlier report must not pass for this one, and a bad path shows at once.
	if err := t.writeJUnit(nil); err != nil {
		return err
	}
	t.runner.Service, t.runner.Done = s, t.print
	results := t.runner.Run(ctx, all)
	if err := t.writeJUnit(results); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return exitStatus(exitCanceled)
	}
	return t.conclude(results, len(found))
}

func (t *testRun) writeJUnit(results []cases.Result) error {
	if t.junit == "" {
		return nil
	}
	report, err := cases.JUnit(results)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(t.junit), 0o777)
	}
	if err == nil {
		err = os.WriteFile(t.junit, report, 0o666)
	}
	if err != nil {
		return refusal.Invalid.Errorf("invalid_usage", "--junit: %w", err)
	}
	return nil
}

func (t *testRun) print(result cases.Result) {
	annotations := os.Stderr
	if !t.json {
		annotations = os.Stdout
		fmt.Print(result.Text())
	}
	if os.Getenv("GITHUB_ACTIONS") != "true" {
		return
	}
	file, _ := filepath.Abs(result.File)
	if rel, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), file); err == nil && filepath.IsLocal(rel) {
		file = rel
	} else {
		file = result.File
	}
	fmt.Fprint(annotations, result.Annotation(file))
}

func (t *testRun) conclude(results []cases.Result, skillCount int) error {
	summary := cases.Count(results)
	switch {
	case len(results) == 0 && t.filter != "":
		return refusal.NotFound.Errorf("no_cases", "no case's SKILL/NAME matches %q", t.filter)
	case len(results) == 0:
		return refusal.NotFound.Errorf("no_cases", "no case to run: of %d skill(s), none has a tests/cases.yaml", skillCount)
	case summary.Skipped == len(results):
		return refusal.NotFound.Errorf("no_cases", "no case to run: all %d were skipped", len(results))
	}
	report := fmt.Append(nil, summary)
	if t.json {
		data, err := json.MarshalIndent(map[string]any{"ok": summary.OK(), "summary": summary, "cases": results}, "", "  ")
		if err != nil {
			return err
		}
		// The same JSON, with nothing that GitHub's runner takes for a command.
		report = bytes.ReplaceAll(data, []byte("##["), []byte(`##\u005b`))
	}
	_, err := fmt.Printf("%s\n", report)
	return exitOnFailure(err, !summary.OK())
}
