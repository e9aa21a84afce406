package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"skilld/daemon"
	"skilld/daemon/httpapi"
	"skilld/internal/version"
)

func serveCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API on a Unix socket",
		Long: `Serve the HTTP API on a Unix socket.

SIGHUP reloads the configuration. SIGTERM or Ctrl-C stops taking requests and
waits for the runs under way; a second one cancels them.`,
		Example: `  skilld serve --skills ./skills --socket /tmp/skilld.sock &
  curl --unix-socket /tmp/skilld.sock http://skilld/v1/skills`,
		Args:   arguments(0, 0),
		PreRun: func(*cobra.Command, []string) { f.LongLived = true },
		RunE:   f.withService(f.serve),
	}
	cmd.Flags().StringVar(&f.Socket, "socket", "", "listen at this `PATH` (default skilld.sock in the state folder)")
	cmd.Flags().StringVar(&f.LogLevel, "log-level", "", "`LEVEL`: trace, debug, info, warn, error or off")
	f.addSandbox(cmd)
	f.addLimits(cmd)
	return cmd
}

func (f *flags) serve(drain context.Context, service *daemon.Service, _ []string) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt, syscall.SIGPIPE)
	listener, err := httpapi.Listen(service.Socket())
	if err != nil {
		return err
	}
	defer listener.Close()
	service.Announce(drain)
	f.Logger.Info("listening", "socket", service.Socket().Path, "version", version.String())
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady)

	abort, cancelRuns := context.WithCancel(context.Background())
	defer cancelRuns()
	served := make(chan error, 1)
	go func() { served <- httpapi.Serve(drain, abort, listener, service, f.Logger) }()
	for tidy, draining := time.Tick(time.Minute), false; ; {
		select {
		case err := <-served:
			return err
		case <-tidy:
			service.Tidy()
		case received := <-signals:
			switch {
			case received == syscall.SIGPIPE: // the log's reader has gone
			case received == syscall.SIGHUP:
				service.Reload()
			case draining:
				f.Logger.Info("canceling the runs under way")
				cancelRuns()
			default:
				draining = true
				_, _ = systemd.SdNotify(false, systemd.SdNotifyStopping)
				f.Logger.Info("draining; a second signal cancels the runs under way")
			}
		}
	}
}
