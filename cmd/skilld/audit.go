package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skilld/daemon"
	"skilld/internal/text"
)

func auditCommand(f *flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Print the audit log",
		Example: `  skilld audit --since 1h --denied
  skilld audit --skill pdf --event run_end -n 20
  skilld audit --follow --json`,
		Args: arguments(0, 0),
	}
	var filter daemon.AuditFilter
	set := cmd.Flags()
	set.Func("since", "only from this `TIME`: 2h for two hours ago, a date, or an RFC 3339 time", timeFlag(&filter.Since))
	set.Func("until", "only before this `TIME`", timeFlag(&filter.Until))
	set.StringVar((*string)(&filter.Event), "event", "", "only this `EVENT`, such as run_end or refusal")
	set.StringVar(&filter.Profile, "profile", "", "only of the profile `NAME`")
	set.StringVar(&filter.Skill, "skill", "", "only of the skill `NAME`")
	set.StringVar(&filter.Status, "status", "", "only with this `STATUS`, such as timeout")
	set.StringVar(&filter.RunID, "run", "", "only of the run `ID`")
	set.StringVar(&filter.Workspace, "workspace", "", "only of the workspace `NAME`")
	set.BoolVar(&filter.Denied, "denied", false, "only records with denials")
	last := set.UintP("last", "n", 0, "only the last `N` records")
	follow := set.BoolP("follow", "f", false, "go on printing new records")
	cmd.RunE = f.withService(func(ctx context.Context, s *daemon.Service, _ []string) error {
		filter.Last = int(*last)
		return s.Audit(ctx, filter, *follow, f.printAuditEntry)
	})
	return cmd
}

func timeFlag(into *time.Time) func(string) error {
	return func(value string) (err error) {
		if ago, err := time.ParseDuration(value); err == nil {
			*into = time.Now().Add(-ago)
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
			if *into, err = time.ParseInLocation(layout, value, time.Local); err == nil {
				return nil
			}
		}
		return fmt.Errorf("write a time like 90m, %s or %s", time.DateOnly, "2006-01-02T15:04:05Z")
	}
}

func (f *flags) printAuditEntry(entry daemon.AuditEntry) (err error) {
	if entry.Problem != nil {
		note("warning: %v", entry.Problem)
		return nil
	}
	if f.json {
		_, err = fmt.Printf("%s\n", entry.Raw)
		return err
	}
	r := entry.Record
	words := []string{r.Time.Local().Format(time.DateTime), string(r.Event)}
	add := func(key, value string) {
		if strings.ContainsAny(value, " \"=") {
			value = strconv.Quote(value)
		}
		if value != "" {
			words = append(words, key+"="+value)
		}
	}
	add("run", r.RunID)
	add("profile", r.Caller.Profile)
	add("workspace", r.Workspace)
	add("skill", r.Skill)
	add("script", r.Script)
	add("command", r.Command)
	for _, arg := range r.Args {
		add("arg", arg)
	}
	if add("path", r.Path); r.Port != 0 {
		add("port", strconv.Itoa(r.Port))
	}
	if a := r.Approval; a != nil {
		add("approval", a.ID)
		add(a.Operation, a.Path)
		add("decision", a.Decision)
		if add("via", a.Via); a.By != nil {
			add("by", a.By.Profile)
		}
		add("reason", a.Reason)
	}
	add("status", cmp.Or(r.Status, r.ErrorCode))
	for _, d := range r.Denials {
		add("denied", d.Operation+":"+d.Path)
	}
	for _, c := range r.Connections {
		add("connected", c.Target)
	}
	add("error", r.Error)
	_, err = fmt.Println(text.Printable(strings.Join(words, " "), ""))
	return err
}
