package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"skilld/daemon"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/skills"
)

func validateCommand(f *flags) *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "validate [FOLDER|SKILL...]",
		Short: "Check skills against the Agent Skills specification, and their links",
		Long: `Check skills against the Agent Skills specification, and their links.
With no argument it checks all sources, or else the working folder. The exit status is 1 if any is invalid.`,
		Example: "  skilld skills validate ./skills\n  skilld skills validate --skills ./skills csv-summary",
		RunE: func(cmd *cobra.Command, args []string) error {
			folders, err := f.foldersToValidate(cmd, args)
			if err != nil {
				return err
			}
			all := []skills.Validation{}
			for _, folder := range folders {
				some, err := skills.Validate(folder)
				if err != nil {
					return err
				}
				all = append(all, some...)
			}
			return f.printValidations(all, strict)
		},
	}
	cmd.Flags().BoolVar(&strict, "fail-on-warning", false, "count a skill with a warning as invalid")
	return cmd
}

func (f *flags) foldersToValidate(cmd *cobra.Command, args []string) (folders []string, err error) {
	configured := len(f.Skills) > 0 || f.Config != ""
	if len(args) == 0 && configured {
		folders, err = ask(f, (*daemon.Service).SkillFolders)
		if err == nil && len(folders) == 0 {
			err = refusal.NotFound.Errorf("skill_not_found", "the sources hold no skill")
		}
		return folders, err
	}
	if len(args) == 0 {
		args = []string{"."}
	}
	for _, arg := range args {
		switch info, err := os.Stat(arg); {
		case err == nil && info.IsDir():
		case err == nil && strings.EqualFold(info.Name(), "SKILL.md"):
			arg = filepath.Dir(arg)
		case err == nil:
			return nil, usageError(cmd, fmt.Errorf("%s is neither a folder nor a SKILL.md", arg))
		case !regular.Absent(err):
			return nil, err
		case !configured:
			return nil, refusal.NotFound.Errorf("skill_not_found", "there is no folder %q; to name a skill, give --skills or --config", arg)
		default:
			if arg, err = f.folderOf(arg); err != nil {
				return nil, err
			}
		}
		folders = append(folders, arg)
	}
	return folders, nil
}

func (f *flags) printValidations(all []skills.Validation, strict bool) (err error) {
	invalid := 0
	for i, v := range all {
		if all[i].Valid = v.Valid && (!strict || len(v.Problems) == 0); !all[i].Valid {
			invalid++
		}
	}
	if f.json {
		err = printJSON(map[string]any{"ok": invalid == 0, "skills": all})
	} else {
		for _, v := range all {
			for _, p := range v.Problems {
				p.Message = string(p.Severity) + ": " + p.Message
				fmt.Println(text.Printable(p.String(), ""))
			}
		}
		_, err = fmt.Printf("%d of %d valid\n", len(all)-invalid, len(all))
	}
	return exitOnFailure(err, invalid > 0)
}
