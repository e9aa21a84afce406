package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"skilld/daemon"
)

func pathCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "path PATH",
		Short: "Map a host path to its container path, or the reverse",
		Example: `  skilld path --skills ./skills ./skills/public/pdf/SKILL.md
  skilld path --workspace chat-1 /mnt/user-data/outputs`,
		Args: arguments(1, 1),
	}
	scope := f.addScope(cmd)
	cmd.RunE = f.withSession(func(_ context.Context, s *daemon.Session, args []string) error {
		mapped, err := s.MapPath(scope(), args[0])
		switch {
		case err != nil:
		case f.json:
			err = printJSON(map[string]string{"path": mapped})
		default:
			_, err = fmt.Println(mapped)
		}
		return err
	})
	return cmd
}
