package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skilld/client"
)

func approvalsCommand(f *flags) *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List what waits for an approver, the oldest first",
		Example: "  SKILLD_TOKEN=$(cat reviewer.token) skilld approvals list --socket /tmp/skilld.sock --wait 1m",
		Args:    arguments(0, 0),
	}
	wait := list.Flags().Duration("wait", 0, "if nothing waits, wait this `TIME` for something to")
	list.RunE = f.withAPI(func(ctx context.Context, a api, _ []string) error {
		list, err := a.Approvals(ctx, *wait)
		if err != nil {
			return err
		}
		rows := [][]string{{"ID", "EXPIRES", "PROFILE", "RUN", "SKILL", "OPERATION", "PATH", "RULE", "FOLDER", "VARIABLES", "RUNNING"}}
		for _, a := range list.Approvals {
			rows = append(rows, []string{
				a.ID, a.Expires.Local().Format(time.TimeOnly), a.Profile, cmp.Or(a.Run, "-"), cmp.Or(a.Skill, "-"),
				a.Operation, strconv.Quote(a.Path), a.Rule, quoted(a.Cwd), quoted(slices.Concat(a.EnvNames, a.SecretNames, a.ExportedNames)...), running(a),
			})
		}
		return f.print(list, rows)
	})
	f.addCaller(list)
	return group("approvals", "Decide what the runs of other profiles wait for", list,
		f.decideCommand(client.DecisionAllow, "Allow an operation for the rest of its run"),
		f.decideCommand(client.DecisionDeny, "Deny an operation for the rest of its run"))
}

// running quotes a run's command line whole, since that is what the approver judges.
func running(a client.Approval) string {
	return quoted(append([]string{cmp.Or(a.Command, a.Script)}, a.Args...)...)
}

func quoted(texts ...string) string {
	if strings.Join(texts, "") == "" {
		return "-"
	}
	var words []string
	for _, text := range texts {
		words = append(words, strconv.Quote(text))
	}
	return strings.Join(words, " ")
}

func (f *flags) decideCommand(decision, short string) *cobra.Command {
	cmd := &cobra.Command{Use: decision + " ID", Short: short, Args: arguments(1, 1)}
	answer := client.Answer{Decision: decision}
	cmd.Flags().StringVar(&answer.Scope, "scope", client.ScopePath, "`SCOPE` of the answer: path, or rule for all that the same rule matches in that run")
	cmd.Flags().StringVar(&answer.Reason, "reason", "", "`TEXT` for the audit log and, with a denial, for the caller")
	cmd.RunE = f.withAPI(func(ctx context.Context, a api, args []string) error {
		decided, err := a.Decide(ctx, args[0], answer)
		if err != nil {
			return err
		}
		return f.print(decided, [][]string{{decided.ID, decided.Decision, decided.Operation, strconv.Quote(decided.Path)}})
	})
	f.addCaller(cmd)
	return cmd
}
