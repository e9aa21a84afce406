package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"skilld/daemon"
	"skilld/policy"
)

func policyCommand(f *flags) *cobra.Command {
	check := &cobra.Command{
		Use:   "check",
		Short: "Find rules that do not do what they seem to, and run the `expect` assertions",
		Long: `Find rules that can never fire, denied folders whose contents stay open, and
skills that are listed but unreadable, and run the configuration's ` + "`expect`" + `
assertions. The exit status is 1 if there is an error.`,
		Example: "  skilld policy check --config skilld.yaml",
		Args:    arguments(0, 0),
		RunE: f.withService(func(_ context.Context, s *daemon.Service, _ []string) error {
			findings, err := s.CheckPolicy()
			if err != nil {
				return err
			}
			if len(findings) == 0 && !f.json {
				fmt.Println("ok: no problem found")
			}
			return f.printFindings(findings)
		}),
	}
	explain := &cobra.Command{
		Use:       "explain OPERATION PATH",
		Short:     "Give the verdict on a read or write of a container path, and its cause",
		Example:   "  skilld policy explain --config skilld.yaml write /mnt/user-data/workspace/.env",
		Args:      arguments(2, 2),
		ValidArgs: []string{"read", "write"},
	}
	scope := f.addScope(explain)
	explain.RunE = f.withSession(func(_ context.Context, s *daemon.Session, args []string) error {
		operation := policy.Operation(strings.ToLower(args[0]))
		e, err := s.Explain(scope(), operation, args[1])
		if err != nil {
			return err
		}
		verdict := e.Verdict()
		return f.print(map[string]any{
			"verdict": verdict, "operation": operation, "path": e.Path, "cause": e.Cause, "mount": e.Mount, "gate": e.Gate, "enforced_by": e.How,
		}, [][]string{{string(verdict) + ":", string(operation) + " " + e.Path}, {"cause:", e.Cause}, {"enforced by:", e.How}})
	})
	return group("policy", "Test and explain the read and write rules", check, explain)
}
