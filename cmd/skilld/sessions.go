package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skilld/client"
	"skilld/internal/refusal"
	"skilld/internal/relay"
)

func sessionsCommand(f *flags) *cobra.Command {
	var skill string
	open := &cobra.Command{
		Use:     "open",
		Short:   "Start a session, and print its id",
		Example: "  id=$(skilld sessions open --socket /tmp/skilld.sock)\n  skilld exec --socket /tmp/skilld.sock --session $id 'python3 -m http.server &'",
		Args:    arguments(0, 0),
		RunE: f.withDaemon(func(ctx context.Context, c *client.Client, _ []string) error {
			session, err := c.OpenSession(ctx, client.SessionRequest{Workspace: f.workspace, Skill: skill, Limits: f.Limits})
			if err != nil {
				return err
			}
			return f.print(session, [][]string{{session.ID}})
		}),
	}
	open.Flags().StringVar(&skill, "skill", "", "give it the image, packages and variables of this `SKILL`")
	open.Flags().StringVar(&f.workspace, "workspace", "", "use the workspace `NAME`, whose files are kept")
	f.addLimits(open)
	commands := []*cobra.Command{open, {
		Use:   "list",
		Short: "List open sessions",
		Args:  arguments(0, 0),
		RunE:  f.withDaemon(f.listSessions),
	}, {
		Use:   "forward ID [LOCAL:]PORT",
		Short: "Forward a local port to one of a session's, for a browser",
		Long: `Forward a port of 127.0.0.1 to one of a session's, until Ctrl-C. LOCAL is PORT unless
it is given; 0 takes a free one. Every user of this machine can connect to it.`,
		Example: "  skilld sessions forward --socket /tmp/skilld.sock $id 8080:8000",
		Args:    arguments(2, 2),
		RunE:    f.withDaemon(f.forward),
	}, {
		Use:   "end ID...",
		Short: "End sessions, with all their processes",
		Args:  arguments(1, -1),
		RunE: f.withDaemon(func(ctx context.Context, c *client.Client, ids []string) error {
			for _, id := range ids {
				if err := c.EndSession(ctx, id); err != nil {
					return err
				}
			}
			return nil
		}),
	}}
	for _, cmd := range commands {
		f.addCaller(cmd)
	}
	return group("sessions", "Manage a daemon's sandboxes that last", commands...)
}

// withDaemon is withAPI for what only a daemon has.
func (f *flags) withDaemon(use func(ctx context.Context, c *client.Client, args []string) error) runE {
	return func(cmd *cobra.Command, args []string) error {
		if f.Socket == "" {
			return refusal.Invalid.Errorf("daemon_required", "a session lives in a daemon; start `skilld serve`, and give its --socket")
		}
		return f.withAPI(func(ctx context.Context, a api, args []string) error { return use(ctx, a.(*client.Client), args) })(cmd, args)
	}
}

func (f *flags) listSessions(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Sessions(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "WORKSPACE", "SKILL", "LAST USED", "EXPIRES"}}
	for _, s := range list.Sessions {
		rows = append(rows, []string{s.ID, s.Workspace, s.Skill, s.LastUsed.Local().Format(time.DateTime), s.Expires.Local().Format(time.DateTime)})
	}
	return f.print(list, rows)
}

func (f *flags) forward(ctx context.Context, c *client.Client, args []string) error {
	id := args[0]
	local, remote, both := strings.Cut(args[1], ":")
	if !both {
		remote = local
	}
	port, err := strconv.ParseUint(remote, 10, 16)
	if err != nil {
		return refusal.Invalid.Errorf("invalid_usage", "%.40q is not a port; write 8000, or 8080:8000 for the local port 8080", remote)
	}
	// Only a server may be missing yet. Any other refusal ends the command.
	dial := func() (io.ReadWriteCloser, error) {
		server, err := c.DialPort(ctx, id, int(port))
		if refused, ok := errors.AsType[*client.Error](err); ok && refused.Code == "port_unreachable" {
			note("%v", err)
			return nil, nil
		}
		return server, err
	}
	if server, err := dial(); err != nil {
		return err
	} else if server != nil {
		server.Close()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", local))
	if err != nil {
		return fmt.Errorf("%w; give another local port, as in 0:%d", err, port)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { listener.Close() })
	url := "http://" + listener.Addr().String()
	if err := f.print(map[string]string{"url": url}, [][]string{{url}}); err != nil {
		return err
	}
	for {
		browser, err := listener.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		go func() {
			defer browser.Close()
			if server, err := dial(); err != nil {
				fail(err)
			} else if server != nil {
				defer server.Close()
				relay.Join(browser, browser, server, server)
			}
		}()
	}
}
