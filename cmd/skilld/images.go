package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skilld/daemon"
	"skilld/images"
)

func imagesCommand(f *flags) *cobra.Command {
	// Each command prints the images that it added, found or deleted.
	printing := func(do func(ctx context.Context, s *daemon.Service, args []string) ([]images.Info, error)) runE {
		return f.withService(func(ctx context.Context, s *daemon.Service, args []string) error {
			list, err := do(ctx, s, args)
			if err != nil {
				return err
			}
			return f.printImages(list)
		})
	}
	return group("images", "Manage the OCI images that scripts run on, and skills' packages", &cobra.Command{
		Use:     "pull [NAME]",
		Short:   "Fetch an image from its registry (default " + images.Default + ")",
		Example: "  skilld images pull python:3.13-slim",
		Args:    arguments(0, 1),
		RunE: printing(func(ctx context.Context, s *daemon.Service, args []string) ([]images.Info, error) {
			info, err := s.Images().Pull(ctx, append(args, images.Default)[0], progress())
			return []images.Info{info}, err
		}),
	}, &cobra.Command{
		Use:     "import FILE [NAME]",
		Short:   "Add an image from `docker save`, an OCI layout or a root file system tar",
		Example: "  docker save my-skills | skilld images import /dev/stdin\n  skilld images import rootfs.tar debian:local",
		Args:    arguments(1, 2),
		RunE: printing(func(ctx context.Context, s *daemon.Service, args []string) ([]images.Info, error) {
			info, err := s.Images().Import(ctx, args[0], append(args, "")[1], progress())
			return []images.Info{info}, err
		}),
	}, &cobra.Command{
		Use:   "list",
		Short: "List the stored images",
		Args:  arguments(0, 0),
		RunE: printing(func(_ context.Context, s *daemon.Service, _ []string) ([]images.Info, error) {
			return s.Images().List()
		}),
	}, &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a name away, and delete its image unless that has another or is in use",
		Args:  arguments(1, 1),
		RunE: printing(func(_ context.Context, s *daemon.Service, args []string) ([]images.Info, error) {
			return s.Images().Remove(args[0])
		}),
	}, pruneCommand(f), prepareCommand(f))
}

func pruneCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the images that have no name, and the packages that no skill asks for",
		Args:  arguments(0, 0),
		RunE: f.withService(func(_ context.Context, s *daemon.Service, _ []string) error {
			session, err := s.Local(daemon.Local{})
			if err != nil {
				return err
			}
			list, imagesErr := s.Images().Prune()
			sets, err := session.PrunePackages()
			if err := cmp.Or(imagesErr, err); err != nil {
				return err
			}
			if f.json {
				return printJSON(map[string]any{"images": append([]images.Info{}, list...), "packages": append([]images.PackagesInfo{}, sets...)})
			}
			for _, set := range sets {
				note("deleted the %s packages %s (%s)", set.Installer, set.ID, size(set.Size))
			}
			return f.printImages(list)
		}),
	}
	f.addSandbox(cmd)
	return cmd
}

func (f *flags) printImages(list []images.Info) error {
	rows := [][]string{{"NAME", "DIGEST", "SIZE", "ADDED"}}
	for _, info := range list {
		name := cmp.Or(info.Name, "<none>")
		if info.Engine != "" {
			name += " (from " + info.Engine + ")"
		}
		rows = append(rows, []string{name, info.Digest, size(info.Size), info.Added.Local().Format(time.DateTime)})
	}
	return f.print(map[string]any{"images": append([]images.Info{}, list...)}, rows)
}

// progress reports each percent on a terminal, and each tenth elsewhere.
func progress() images.Progress {
	step, end, shown := int64(10), "\n", int64(-1)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		step, end = 1, "\x1b[K\r"
	}
	return func(done, total int64) {
		if percent := 100 * done / max(total, 1); percent/step != shown {
			shown = percent / step
			fmt.Fprintf(os.Stderr, "skilld: %d%% of %s%s", percent, size(total), end)
		}
	}
}
