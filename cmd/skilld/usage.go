package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"skilld/internal/refusal"
	"skilld/internal/suggest"
)

func usageError(cmd *cobra.Command, err error) error {
	return refusal.Invalid.Errorf("invalid_usage", "%w\nusage: %s (see %s --help)", err, cmd.UseLine(), cmd.CommandPath())
}

// arguments wants between least and most arguments; most is -1 for any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("%s needs more arguments", cmd.Name()))
		case most >= 0 && len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// group is a command that only holds others. Cobra would answer an unknown one
// with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, sub := range commands {
			names = append(names, sub.Name())
		}
		return refusal.Invalid.Errorf("invalid_usage", "%s has no command %q, only %s%s",
			cmd.CommandPath(), args[0], strings.Join(names, ", "), suggest.DidYouMean(args[0], names))
	}}
	cmd.AddCommand(commands...)
	return cmd
}
