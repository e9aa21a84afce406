package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skilld/client"
)

func runsCommand(f *flags) *cobra.Command {
	var options client.OutputOptions
	logs := &cobra.Command{
		Use:     "logs ID",
		Short:   "Print a run's output",
		Long:    "Print a run's stdout and stderr on those of this command. With --json, print one\nevent a line, whose offset says where to go on.",
		Example: "  skilld runs logs --socket /tmp/skilld.sock --follow ID",
		Args:    arguments(1, 1),
	}
	follow := logs.Flags().BoolP("follow", "f", false, "go on until the run is done")
	logs.Flags().Int64Var(&options.Offset, "offset", 0, "skip this `NUMBER` of bytes of both streams together")
	logs.RunE = f.withAPI(func(ctx context.Context, a api, args []string) error {
		options.NoFollow = !*follow
		return f.printOutput(ctx, a, args[0], options)
	})
	commands := []*cobra.Command{{
		Use:   "list",
		Short: "List submitted runs, the newest first",
		Args:  arguments(0, 0),
		RunE:  f.withAPI(f.listRuns),
	}, logs, {
		Use:   "wait ID",
		Short: "Wait for a run, and exit as it did",
		Long:  "Wait for a run, and exit as it did. With --json, print it with its result." + exitStatuses,
		Args:  arguments(1, 1),
		RunE:  f.withAPI(f.waitForRun),
	}, {
		Use:   "cancel ID",
		Short: "End a run",
		Args:  arguments(1, 1),
		RunE: f.withAPI(func(ctx context.Context, a api, args []string) error {
			run, err := a.Cancel(ctx, args[0])
			if err != nil {
				return err
			}
			return f.print(run, [][]string{{run.ID, run.Status}})
		}),
	}}
	for _, cmd := range commands {
		f.addCaller(cmd)
	}
	return group("runs", "Follow the runs that were started with --detach", commands...)
}

// detach submits a run with all of stdin, and prints its id.
func (f *flags) detach(ctx context.Context, a api, request client.Request, key string) (err error) {
	const maxStdin = 8 << 20 // the daemon refuses what is past it
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		defer context.AfterFunc(ctx, func() { os.Exit(exitCanceled) })()
		if request.StdinBase64, err = io.ReadAll(io.LimitReader(os.Stdin, maxStdin+1)); err != nil {
			return fmt.Errorf("read stdin: %w", err)
		}
	}
	run, err := a.Submit(ctx, request, key)
	if err != nil {
		return err
	}
	return f.print(run, [][]string{{run.ID}})
}

func (f *flags) listRuns(ctx context.Context, a api, _ []string) error {
	list, err := a.Runs(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "STATE", "SUBMITTED", "WHAT"}}
	for _, run := range list.Runs {
		what := strings.TrimSpace(run.Skill + " " + cmp.Or(run.Script, run.Command))
		rows = append(rows, []string{run.ID, cmp.Or(run.Status, run.State), run.Submitted.Local().Format(time.DateTime), what})
	}
	return f.print(list, rows)
}

func (f *flags) printOutput(ctx context.Context, a api, id string, options client.OutputOptions) error {
	write := client.Streams{Stdout: os.Stdout, Stderr: os.Stderr}.Pass
	if f.json {
		write = func(e client.Event) error { return json.NewEncoder(os.Stdout).Encode(e) }
	}
	for e, err := range a.Output(ctx, id, options) {
		if err == nil {
			err = write(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *flags) waitForRun(ctx context.Context, a api, args []string) (err error) {
	run := &client.Run{}
	for run.State != client.StateDone {
		if run, err = a.Run(ctx, args[0], client.RunOptions{Wait: time.Minute, NoOutput: !f.json}); err != nil {
			return err
		}
	}
	if run.Error != nil {
		return run.Error
	}
	if f.json {
		err = printJSON(run)
	} else {
		f.explain(client.Request{Workspace: run.Result.Workspace}, run.Result)
	}
	if status := exitStatusOf(run.Result); err == nil && status != 0 {
		return status
	}
	return err
}
