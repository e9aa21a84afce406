package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skilld/daemon"
	"skilld/internal/text"
)

func prepareCommand(f *flags) *cobra.Command {
	var options daemon.PrepareOptions
	var verbose bool
	cmd := &cobra.Command{
		Use:   "prepare [SKILL]",
		Short: "Install the pip, npm and conda packages of a skill, or of all",
		Long: "Install the pip, npm and conda packages of a skill, or of all, in a sandbox that reaches only the\n" +
			"package index. Later runs find them with no network. One failure does not stop the rest,\n" +
			"and the exit status is then 1.",
		Example:           "  skilld images prepare --skills ./skills\n  skilld images prepare --upgrade --lock packages.lock",
		Args:              arguments(0, 1),
		ValidArgsFunction: f.completeSkill(false),
		RunE: f.withSession(func(ctx context.Context, s *daemon.Session, args []string) error {
			if options.Skill = append(args, "")[0]; verbose {
				options.Log = printableWriter{}
			}
			if !f.json || term.IsTerminal(int(os.Stderr.Fd())) {
				options.Progress = showProgress()
			}
			outcomes, err := s.PreparePackagesWith(ctx, options)
			if outcomes == nil {
				return err
			}
			return cmp.Or(err, f.printPrepared(outcomes))
		}),
	}
	cmd.Flags().BoolVar(&options.Upgrade, "upgrade", false, "take the newest versions that fit; runs under way keep the old ones")
	cmd.Flags().StringVar(&options.LockFile, "lock", "", "install the versions in this `FILE`, and add those that it lacks")
	cmd.Flags().BoolVar(&verbose, "verbose", false, "show the installers' output")
	f.addProfile(cmd)
	f.addSandbox(cmd)
	return cmd
}

func showProgress() func(n, of int, o daemon.PreparedPackages) {
	began := map[string]time.Time{}
	return func(n, of int, o daemon.PreparedPackages) {
		switch {
		case o.Status == "":
			began[o.Skill] = time.Now()
			note("[%d/%d] %s: installing the %s packages", n, of, o.Skill, o.Installer)
		case o.Error != "":
			note("[%d/%d] %s: failed", n, of, o.Skill)
		default:
			note("[%d/%d] %s: done in %.0fs", n, of, o.Skill, time.Since(began[o.Skill]).Seconds())
		}
	}
}

// printableWriter shows an installer's output, which must not drive the terminal.
type printableWriter struct{}

func (printableWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(os.Stderr, text.Printable(string(p), "\n\t"))
	return len(p), err
}

func (f *flags) printPrepared(outcomes []daemon.PreparedPackages) error {
	count := map[string]int{}
	for _, o := range outcomes {
		count[o.Status]++
	}
	failed := count["failed"] > 0
	if f.json {
		return exitOnFailure(printJSON(map[string]any{"ok": !failed, "packages": outcomes}), failed)
	}
	if len(outcomes) == 0 {
		note("there are no packages to prepare")
		return nil
	}
	rows := [][]string{{"SKILL", "INSTALLER", "FROM", "IMAGE", "STATUS"}}
	for _, o := range outcomes {
		if len(o.Missing) > 0 {
			o.Status += ": the index lacks " + strings.Join(o.Missing, ", ")
		}
		rows = append(rows, []string{o.Skill, o.Installer, strings.Join(o.From, ", "), o.Image, o.Status})
		if len(o.Changes) > 0 {
			note("the %s packages of %s changed: %s", o.Installer, o.Skill, strings.Join(o.Changes, ", "))
		}
		for _, remark := range append(o.Notes, o.Error) {
			if remark != "" {
				note("%s", remark)
			}
		}
	}
	err := printTable(rows)
	var summary []string
	for _, status := range []string{"installed", "cached", "failed"} {
		if count[status] > 0 {
			summary = append(summary, fmt.Sprint(count[status], " ", status))
		}
	}
	note("%s", strings.Join(summary, ", "))
	return exitOnFailure(err, failed)
}
