package daemon

import (
	"path/filepath"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/skills"
)

func (s *Service) newCatalog(g *generation) (*skills.Catalog, error) {
	for _, source := range g.sources {
		if searches(source.Path, s.state) {
			return nil, refusal.Invalid.Errorf("invalid_source",
				"the state folder %s lies in the source %s, where what a script writes would pass for a skill; move it with --state", s.state, source.Path)
		}
	}
	options := g.catalogOptions()
	options.Watch = s.options.LongLived
	return skills.NewCatalog(options)
}

func (g *generation) catalogOptions() skills.Options {
	return skills.Options{
		Sources: g.sources, SkillsPath: g.cfg.SkillsPath, StateFile: g.cfg.ExtensionsConfig,
		Language: g.cfg.Manage.Language, Profiles: append(g.cfg.Profiles(), config.DefaultProfile),
	}
}

// SkillFolder returns the host folder of a skill, even of one that did not load.
func (s *Service) SkillFolder(name string) (string, error) {
	return s.current.Load().catalog.Snapshot().Folder(name)
}

// SkillFolders returns the host folders of the sources that hold any skill, or
// that cannot be read.
func (s *Service) SkillFolders() (folders []string) {
	g := s.current.Load()
	all := g.catalog.Snapshot()
	for _, source := range g.sources {
		its := func(s *skills.Skill) bool { return s.Source == source.Name }
		failed := func(p skills.Problem) bool { return p.Source == source.Name && p.Severity == skills.Error }
		if slices.ContainsFunc(all.Skills, its) || slices.ContainsFunc(all.Problems, failed) {
			folders = append(folders, source.Path)
		}
	}
	return folders
}

// searches reports whether discovery in a source reaches a folder. It passes
// over dot folders.
func searches(source, folder string) bool {
	source, _ = filepath.EvalSymlinks(source)
	folder, _ = filepath.EvalSymlinks(folder)
	rel, err := filepath.Rel(source, folder)
	return err == nil && filepath.IsLocal(rel) && (rel == "." || !strings.Contains("/"+rel, "/."))
}

// view is the skills as one profile sees them, at one moment. Their folders are
// not deleted while it is reachable, so a run keeps its view to the end.
type view struct {
	*skills.Snapshot
	all       *skills.Snapshot
	folders   []mounts.Skill
	protected []mounts.Protected
}

func (g *generation) view(profile string) *view {
	all := g.catalog.Snapshot()
	if cached, ok := g.views.Load(profile); ok && cached.(*view).all == all {
		return cached.(*view)
	}
	uses := func(s *skills.Skill) bool { return g.cfg.Uses(profile, s.Name, s.ID()) && s.OnChannel(profile) }
	v := &view{Snapshot: all.Filter(uses), all: all, protected: slices.Clone(g.protected)}
	for _, file := range all.StateFiles {
		// A script that creates one can only disable skills.
		v.protected = append(v.protected, mounts.Protected{Host: file, As: mounts.ReadOnly, Optional: true})
	}
	for _, private := range all.Private {
		v.protected = append(v.protected, mounts.Protected{Host: private, As: mounts.Secret, Optional: true})
	}
	sources := map[string]string{}
	for _, source := range g.sources {
		sources[source.Name], _ = filepath.EvalSymlinks(source.Path)
	}
	for _, s := range slices.Concat(all.Skills, all.Failed) {
		v.folders = append(v.folders, mounts.Skill{Host: s.Dir, Container: s.ContainerDir, Visible: s.Enabled && uses(s)})
		if found := filepath.Join(sources[s.Source], s.Folder); found != s.Dir && sources[s.Source] != s.Dir {
			v.protected = append(v.protected, mounts.Protected{Host: found, As: mounts.ReadOnly, Optional: true})
		}
	}
	g.views.Store(profile, v)
	return v
}
