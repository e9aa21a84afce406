package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skilld/client"
)

// localShellTimeout takes the place of the configured timeout, which is meant for scripts.
const localShellTimeout = "8h"

func shellCommand(f *flags) *cobra.Command {
	request := client.Request{Command: "exec bash"}
	cmd := &cobra.Command{
		Use:   "shell [flags]",
		Short: "Open an interactive shell in a sandbox",
		Long: `Open an interactive shell in a fresh sandbox, or in a session's. It gets what a
command does, so the configuration must have ` + "`commands: true`" + `. With no daemon, it
lasts for up to 8 hours unless --timeout is given.` + exitStatuses,
		Example: `  skilld shell --config skilld.yaml --skill pdf --dir .
  skilld shell --socket /tmp/skilld.sock --session $id`,
		Args: arguments(0, 0),
		PreRun: func(*cobra.Command, []string) {
			if f.Socket == "" {
				f.Limits.Timeout = cmp.Or(f.Limits.Timeout, localShellTimeout)
			}
		},
		RunE: f.withAPI(func(ctx context.Context, a api, _ []string) error {
			request.Workspace, request.Limits = f.workspace, f.Limits
			result, err := onTerminal(ctx, a, request)
			if err != nil {
				return err
			}
			// The last error on a terminal is seldom why its shell ended, so only a limit has its hint.
			if result.Status == client.StatusOK || result.Status == client.StatusFailed {
				result.Hint = ""
			}
			if f.explain(request, result); exitStatusOf(result) != 0 {
				return exitStatusOf(result)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&request.Skill, "skill", "", "open it in the context of this `SKILL`")
	cmd.Flags().StringVar(&request.Session, "session", "", "open it in the session with this `ID`")
	cmd.Flags().StringVar(&request.Cwd, "cwd", "", "start in this container `PATH`")
	_ = cmd.RegisterFlagCompletionFunc("skill", f.completeSkill(false))
	f.addCaller(cmd)
	f.addPlace(cmd)
	f.addSandbox(cmd)
	f.addLimits(cmd)
	return cmd
}

// onTerminal joins our terminal, if we have one, to the sandbox's by plain streams. Ours
// is raw meanwhile, so that the sandbox's interprets each key.
func onTerminal(ctx context.Context, a api, request client.Request) (*client.Result, error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	keys, typed := io.Pipe()
	defer keys.Close()
	request.Terminal = &client.Terminal{}
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		before, err := term.MakeRaw(fd)
		if err != nil {
			return nil, err
		}
		defer func() { _ = term.Restore(fd, before) }()
		resized := make(chan os.Signal, 1)
		signal.Notify(resized, syscall.SIGWINCH)
		request.Terminal.Columns, request.Terminal.Rows, _ = term.GetSize(fd)
		go func() {
			for range resized {
				if columns, rows, err := term.GetSize(fd); err == nil {
					fmt.Fprintf(typed, "\x1b[8;%d;%dt", rows, columns)
				}
			}
		}()
	}
	go func() {
		_, err := io.Copy(typed, os.Stdin)
		typed.CloseWithError(err)
	}()
	return a.Stream(ctx, request, client.Streams{Stdin: keys, Stdout: output{ctx, fail, os.Stdout}, Stderr: output{ctx, fail, os.Stderr}})
}
