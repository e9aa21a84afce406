package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skilld/daemon"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/subpath"
	"skilld/skills"
)

// foundSkill is a skill's folder on the host, whatever its state.
type foundSkill struct {
	*skills.Skill
	broken string // why it does not load
}

// sources returns those of --skills, or else those of the configuration.
func (f *flags) sources() ([]skills.Source, error) {
	if len(f.Skills) > 0 || f.Config == "" {
		return skills.ParseSources(f.Skills)
	}
	return ask(f, (*daemon.Service).Sources)
}

// findSkills returns the skills of the sources by ID: all, or those beneath dir.
func findSkills(sources []skills.Source, dir string) ([]foundSkill, error) {
	catalog, err := skills.NewCatalog(skills.Options{Sources: sources})
	if err != nil {
		return nil, err
	}
	defer catalog.Close()
	snapshot, release := catalog.Acquire()
	cobra.OnFinalize(release) // the folders are read until the command ends
	var found []foundSkill
	for _, skill := range snapshot.Skills {
		found = append(found, foundSkill{Skill: skill})
	}
	for _, skill := range snapshot.Failed {
		why := "see `skilld skills list`"
		for _, p := range snapshot.Problems {
			if p.Severity == skills.Error && p.Source == skill.Source && p.Folder == skill.Folder {
				why = p.String()
			}
		}
		found = append(found, foundSkill{skill, why})
	}
	// A source or folder that cannot be searched may hold any number of skills.
	for _, p := range snapshot.Problems {
		p.Path = cmp.Or(p.HostPath, p.Path)
		owns := func(s foundSkill) bool { return s.Source == p.Source && s.Folder == p.Folder }
		switch {
		case p.Source == "" || slices.ContainsFunc(found, owns):
		case p.Severity == skills.Error && p.Folder == "":
			return nil, refusal.Invalid.Errorf("invalid_source", "%s", p)
		default:
			note("%s: %s", p.Severity, p)
		}
	}
	slices.SortFunc(found, func(a, b foundSkill) int { return strings.Compare(a.ID(), b.ID()) })
	if dir == "" {
		return found, nil
	}
	return beneath(found, sources, dir)
}

// beneath keeps the skills that lie in dir, or are linked from there.
func beneath(found []foundSkill, sources []skills.Source, dir string) ([]foundSkill, error) {
	top, err := filepath.Abs(dir)
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		return nil, refusal.Invalid.Errorf("invalid_usage", "%w", err)
	}
	roots := map[string]string{}
	for _, source := range sources {
		if roots[source.Name], err = filepath.EvalSymlinks(source.Path); err != nil && !regular.Absent(err) {
			return nil, err
		}
	}
	found = slices.DeleteFunc(found, func(s foundSkill) bool {
		return !subpath.Within(s.Dir, top) && !subpath.Within(filepath.Join(roots[s.Source], s.Folder), top)
	})
	if len(found) == 0 {
		return nil, refusal.NotFound.Errorf("skill_not_found", "no skill of the sources lies in %s; to make that folder the source, give it with --skills", dir)
	}
	return found, nil
}

// folderOf returns the host folder of a skill of the sources.
func (f *flags) folderOf(name string) (folder string, err error) {
	err = f.useService(func(s *daemon.Service) error {
		folder, err = s.SkillFolder(name)
		return err
	})
	return folder, err
}
