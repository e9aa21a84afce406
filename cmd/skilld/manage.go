package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"skilld/client"
	"skilld/internal/text"
	"skilld/skills"
	"skilld/skills/scan"
)

func manageCommands(f *flags) []*cobra.Command {
	commands := []*cobra.Command{
		installCommand(f),
		{
			Use:     "installed",
			Short:   "List the installed skills with their origins and content hashes",
			Example: "  skilld skills installed --skills ./skills",
			Args:    arguments(0, 0),
			RunE:    f.withAPI(f.listInstalled),
		},
		changeCommand(f, "rollback", "rolled back", "Return to the version that the last install replaced", api.RollBackSkill),
		changeCommand(f, "remove", "removed", "Delete a skill of the custom source", api.RemoveSkill),
		changeCommand(f, "enable", "enabled", "Scan a skill, and enable it", api.EnableSkill),
		changeCommand(f, "disable", "disabled", "Hide a skill from all callers and scripts", api.DisableSkill),
	}
	for _, cmd := range commands {
		f.addCaller(cmd)
		_ = cmd.Flags().MarkHidden("profile") // the operator may manage under any
	}
	return commands
}

func addFetchFlags(cmd *cobra.Command, options *skills.FetchOptions) {
	cmd.Flags().StringVar(&options.Ref, "ref", "", "`NAME` of a git branch or tag, or a commit's full hash")
	cmd.Flags().StringVar(&options.Path, "path", "", "the skill's `FOLDER`, where there are several")
}

func installCommand(f *flags) *cobra.Command {
	var options skills.FetchOptions
	var force bool
	cmd := &cobra.Command{
		Use:   "install FROM",
		Short: "Install a skill from a folder, an archive, a URL or a git repository",
		Example: `  skilld skills install --skills ./skills ./report.skill
  skilld skills install --skills ./skills https://github.com/OWNER/REPO/tree/main/skills/report
  skilld skills install --skills ./skills OWNER/REPO --ref v2 --path skills/report --force`,
		Args: arguments(1, 1),
		RunE: f.withAPI(func(ctx context.Context, a api, args []string) error {
			// The fetch is made here, so that a daemon needs no host path, network or git.
			bundle, err := skills.Fetch(ctx, args[0], options)
			if err != nil {
				return err
			}
			var archive bytes.Buffer
			if err := bundle.Pack(&archive); err != nil {
				return err
			}
			skill, err := a.InstallSkill(ctx, &archive, client.InstallOptions{Force: force, Origin: text.Printable(bundle.Origin, "")})
			if err != nil {
				return err
			}
			notePlugin(bundle)
			if !skill.Enabled {
				note("a state file disables it; `skilld skills enable` changes that")
			}
			return f.printChange("installed", skill, true)
		}),
	}
	addFetchFlags(cmd, &options)
	cmd.Flags().BoolVar(&force, "force", false, "replace a skill of the same name, which is kept for a rollback")
	return cmd
}

func notePlugin(bundle *skills.Bundle) {
	if bundle.InPlugin {
		note("the skill is taken out of a plugin, without the plugin's shared files; if it uses them, give the plugin's folder to --skills instead")
	}
}

func changeCommand(f *flags, name, done, short string, change func(api, context.Context, string) (*client.ManagedSkill, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:     name + " SKILL",
		Short:   short,
		Example: "  skilld skills " + name + " --skills ./skills report",
		Args:    arguments(1, 1),
		RunE: f.withAPI(func(ctx context.Context, a api, args []string) error {
			skill, err := change(a, ctx, args[0])
			if err != nil {
				return err
			}
			return f.printChange(done, skill, name == "rollback")
		}),
	}
	if name != "enable" { // it completes enabled skills only
		cmd.ValidArgsFunction = f.completeSkill(false)
	}
	return cmd
}

func (f *flags) printChange(done string, skill *client.ManagedSkill, withOrigin bool) error {
	if f.json {
		return printJSON(skill)
	}
	for _, found := range skill.Findings {
		note("scan: %s", scan.Finding{
			Rule: found.Rule, Severity: scan.Severity(found.Severity), File: found.File, Line: found.Line, Message: found.Message, Excerpt: found.Excerpt,
		})
	}
	rows := [][]string{{fmt.Sprintf("%s %s (%s)", done, skill.Name, skill.ID)}}
	if withOrigin && skill.SHA256 != "" {
		rows = append(rows, []string{"  origin", cmp.Or(skill.Origin, "-")}, []string{"  sha256", skill.SHA256})
	}
	return printTable(rows)
}

func (f *flags) listInstalled(ctx context.Context, a api, _ []string) error {
	list, err := a.InstalledSkills(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "INSTALLED", "ROLLBACK", "SHA256", "ORIGIN"}}
	for _, s := range list.Skills {
		rollback := map[bool]string{true: "yes", false: "no"}[s.CanRollBack]
		rows = append(rows, []string{s.Name, s.Installed.Local().Format(time.DateTime), rollback, fmt.Sprintf("%.12s", s.SHA256), s.Origin})
	}
	return f.print(list, rows)
}
