package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
)

func workspacesCommand(f *flags) *cobra.Command {
	commands := []*cobra.Command{{
		Use:   "list",
		Short: "List workspaces, and the kept outputs of runs that had none",
		Args:  arguments(0, 0),
		RunE:  f.withAPI(f.listWorkspaces),
	}, {
		Use:     "remove NAME...",
		Short:   "Delete workspaces with all their files",
		Example: "  skilld workspaces remove chat-1",
		Args:    arguments(1, -1),
		RunE: f.withAPI(func(ctx context.Context, a api, names []string) error {
			for _, name := range names {
				if err := a.RemoveWorkspace(ctx, name); err != nil {
					return err
				}
			}
			return nil
		}),
	}, {
		Use:     "get NAME PATH",
		Short:   "Print a workspace's file",
		Example: "  skilld workspaces get chat-1 /mnt/user-data/outputs/report.pdf > report.pdf",
		Args:    arguments(2, 2),
		RunE: f.withAPI(func(ctx context.Context, a api, args []string) error {
			file, err := a.ReadFile(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(os.Stdout, file)
			return err
		}),
	}, {
		Use:     "put NAME PATH",
		Short:   "Write stdin to a workspace's file",
		Example: "  skilld workspaces put chat-1 /mnt/user-data/uploads/sales.csv < sales.csv",
		Args:    arguments(2, 2),
		RunE: f.withAPI(func(ctx context.Context, a api, args []string) error {
			reader, writer := io.Pipe() // so that Ctrl-C ends a wait for input
			defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
			go func() {
				_, err := io.Copy(writer, os.Stdin)
				writer.CloseWithError(err)
			}()
			info, err := a.WriteFile(ctx, args[0], args[1], reader)
			if err == nil && f.json {
				return printJSON(info)
			}
			return err
		}),
	}}
	for _, cmd := range commands {
		f.addCaller(cmd)
	}
	return group("workspaces", "Manage the files that runs keep", commands...)
}

func (f *flags) listWorkspaces(ctx context.Context, a api, _ []string) error {
	list, err := a.Workspaces(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "PROFILE", "SIZE", "LAST USED", "EXPIRES"}}
	for _, w := range list.Workspaces {
		expires := "never"
		if !w.Expires.IsZero() {
			expires = w.Expires.Local().Format(time.DateTime)
		}
		rows = append(rows, []string{w.Name, w.Profile, size(w.Size), w.LastUsed.Local().Format(time.DateTime), expires})
	}
	return f.print(list, rows)
}
