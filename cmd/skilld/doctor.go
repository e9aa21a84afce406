package main

import (
	"context"

	"github.com/spf13/cobra"

	"skilld/daemon"
)

func doctorCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Try real sandboxes, and say what works and the remedy for what does not",
		Long:    "Try real sandboxes, and say what works and the remedy for what does not.\nThe exit status is 1 if no script can run.",
		Example: "  skilld doctor --skills ./skills",
		Args:    arguments(0, 0),
		RunE: f.withSession(func(ctx context.Context, s *daemon.Session, _ []string) error {
			return f.printFindings(s.Doctor(ctx))
		}),
	}
	f.addProfile(cmd)
	f.addSandbox(cmd)
	return cmd
}
