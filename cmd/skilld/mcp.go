package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"skilld/client"
	"skilld/daemon"
	"skilld/daemon/mcpapi"
	"skilld/mounts"
	"skilld/policy"
)

func mcpCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve one MCP client on stdin and stdout",
		Long: `Serve one MCP client on stdin and stdout, alone or in front of a daemon.

The client gets a workspace of its own, unless --workspace names one. That is
removed at the end, or a day later if it holds outputs.`,
		Example: `  skilld mcp --skills ~/skills --dir ~/project
  skilld mcp --socket /tmp/skilld.sock`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Not even a last error may go to stdout, which is the protocol's.
			defer func() { f.json = false }()
			// A client that has gone must not end us before we clean up.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			if f.Socket == "" {
				f.LongLived = true
				return f.withService(f.mcpInProcess)(cmd, args)
			}
			if f.Limits != (client.Limits{}) {
				return usageError(cmd, errors.New("limits cannot go with --socket: the daemon's own configuration decides"))
			}
			return f.withAPI(func(ctx context.Context, a api, _ []string) error {
				return mcpapi.Serve(ctx, os.Stdin, os.Stdout, func() (mcpapi.API, error) { return a, nil }, f.workspace)
			})(cmd, args)
		},
	}
	cmd.Flags().StringVar(&f.LogLevel, "log-level", "", "`LEVEL` of the log on stderr: trace, debug, info, warn, error or off")
	f.addCaller(cmd)
	f.addPlace(cmd)
	f.addSandbox(cmd)
	f.addLimits(cmd)
	return cmd
}

func (f *flags) mcpInProcess(ctx context.Context, service *daemon.Service, _ []string) error {
	// The operator gets the cause of a bad --dir now. The model never would.
	operator, err := service.Local(f.Local)
	if err == nil {
		_, err = operator.Explain(daemon.Scope{}, policy.Read, mounts.WorkspaceDir)
	}
	if err != nil {
		return err
	}
	defer startMaintenance(service)()
	return mcpapi.Serve(ctx, os.Stdin, os.Stdout, func() (mcpapi.API, error) { return service.Delegate(mcpapi.Transport, f.Local) }, f.workspace)
}
