package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"skilld/client"
)

func needsCommand(f *flags) *cobra.Command {
	return &cobra.Command{
		Use:               "needs [SKILL]",
		Short:             "Read from their files which packages, programs, variables and hosts skills need",
		Example:           "  skilld skills needs --skills ./skills csv-to-markdown",
		Args:              arguments(0, 1),
		ValidArgsFunction: f.completeSkill(false),
		RunE:              f.withAPI(f.showNeeds),
	}
}

func (f *flags) showNeeds(ctx context.Context, a api, args []string) error {
	list, err := a.Needs(ctx, strings.Join(args, ""))
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(list)
	}
	rows := [][]string{{"SKILL", "KIND", "NAME", "WHEN", "EVIDENCE", "NOTES"}}
	for _, s := range list.Skills {
		before := len(rows)
		add := func(kind string, needs []client.Requirement) {
			for _, r := range needs {
				rows = append(rows, []string{s.ID, kind, r.Name, r.When, r.Evidence, remarks(r)})
			}
		}
		add("pip", s.Pip)
		add("npm", s.NPM)
		add("program", s.Programs)
		add("env", s.Env)
		add("host", s.Hosts)
		if len(rows) == before {
			rows = append(rows, []string{s.ID, "none", "", "", "", ""})
		}
	}
	err = printTable(rows)
	for _, s := range list.Skills {
		for _, reason := range s.Incomplete {
			note("warning: %q may need more: %s", s.ID, reason)
		}
	}
	return err
}

func remarks(r client.Requirement) string {
	var words []string
	add := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	add(r.Optional, "optional")
	add(r.Guessed, "guessed")
	add(r.Secret, "secret")
	add(len(r.Alternatives) > 0, "or "+strings.Join(r.Alternatives, " or "))
	return strings.Join(words, ", ")
}
