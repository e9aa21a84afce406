package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/manifest"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/internal/text"
	"skilld/sandbox"
	"skilld/skills"
)

// pythonPackages is also named in support's sitecustomize.py.
const pythonPackages = "/.skilld-python"

// wanted is a set of packages that a script asks for.
type wanted struct {
	*manifest.Manifest
	skill *skills.Skill // nil for a command
	image string
}

// wantedBy returns the sets of a script, or of commands when skill is nil. An
// error in one installer's files leaves the other's set.
func wantedBy(skill *skills.Skill, script string, settings config.Settings) (list []wanted, err error) {
	dir := ""
	if skill != nil {
		dir = skill.Dir
	}
	found, err := manifest.Read(dir, script, settings.Packages.Pip, settings.Packages.NPM)
	for _, m := range found {
		list = append(list, wanted{m, skill, settings.Image})
	}
	if err != nil {
		err = refusal.Invalid.Errorf("invalid_manifest", "the packages of %s cannot be prepared: %w", nameOf(skill), err)
	}
	return list, err
}

func nameOf(skill *skills.Skill) string {
	if skill == nil {
		return "commands"
	}
	return skill.ID()
}

func (w wanted) id(image *images.Image) string {
	return image.PackagesID(installers[w.Installer].interpreter, w.Hash())
}

func (w wanted) remedy() string {
	if w.skill == nil {
		return "`skilld images prepare`"
	}
	return "`skilld images prepare " + text.ShellWord(w.skill.ID()) + "`"
}

// attachPackages adds the sets that are there to a sandbox that is being
// prepared, and returns the others. With install set, it makes those first.
func (s *Session) attachPackages(ctx context.Context, b *backend, p *prepared, list []wanted, install bool) (absent []wanted, err error) {
	var attached []string
	for _, w := range list {
		set, err := s.service.state.Images.Packages(w.id(p.image))
		if errors.Is(err, fs.ErrNotExist) && install {
			set, _, err = s.install(ctx, b, p.image, w, io.Discard)
		} else if errors.Is(err, fs.ErrNotExist) {
			absent = append(absent, w)
			continue
		}
		if err != nil {
			return nil, err
		}
		p.packages = append(p.packages, set)
		// A look at a whole skill can bring a set for each script.
		if slices.Contains(attached, w.Installer) {
			continue
		}
		attached = append(attached, w.Installer)
		mount := sandbox.Mount{Source: set.Dir, Target: pythonPackages}
		if w.Installer == manifest.NPM {
			// ES modules ignore NODE_PATH, but both kinds look in each folder above a script.
			mount.Target = path.Join(path.Dir(s.snap.Config.SkillsPath), "node_modules")
			p.env.Prepend("PATH", ":", mount.Target+"/.bin")
		} else {
			p.env.Prepend("PATH", ":", pythonPackages+"/bin")
			p.env.Prepend("PYTHONPATH", ":", pythonPackages)
			items, _ := os.ReadDir(set.Dir)
			p.pythonStartUp = p.pythonStartUp || slices.ContainsFunc(items, func(item fs.DirEntry) bool { return filepath.Ext(item.Name()) == ".pth" })
		}
		p.extras = append(p.extras, mount)
	}
	return absent, nil
}

// wantedByAll returns the sets of all of a skill's scripts, each once.
func (s *Session) wantedByAll(profile string, skill *skills.Skill) (all []wanted, err error) {
	if skill == nil {
		if settings := s.snap.Config.Resolve(profile, "", ""); settings.Commands {
			return wantedBy(nil, "", settings)
		}
		return nil, nil
	}
	settings := s.snap.Config.Resolve(profile, skill.Name, skill.ID())
	files, err := skill.Files(settings.Scripts)
	seen := map[string]bool{}
	for _, script := range files.Scripts {
		list, bad := wantedBy(skill, script, settings)
		if err == nil {
			err = bad
		}
		for _, w := range list {
			if hash := w.Hash(); !seen[hash] {
				seen[hash], all = true, append(all, w)
			}
		}
	}
	return all, err
}

// PreparedPackages is the outcome for one set of a skill's packages.
type PreparedPackages struct {
	// Skill is source/folder, or "commands".
	Skill     string   `json:"skill"`
	Installer string   `json:"installer,omitempty"`
	From      []string `json:"from,omitempty"`
	Image     string   `json:"image,omitempty"`
	ID        string   `json:"id,omitempty"`
	// Status is installed, cached or failed.
	Status string   `json:"status"`
	Notes  []string `json:"notes,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// PreparePackages installs what a skill needs, or without a name what all enabled
// skills and commands do. One failure does not stop the rest. The installers'
// output goes to log.
func (s *Session) PreparePackages(ctx context.Context, name string, log io.Writer) ([]PreparedPackages, error) {
	if s.local == nil {
		return nil, refusal.Forbidden.Errorf("admin_required", "only the operator prepares packages")
	}
	v := s.skills()
	chosen := append(slices.DeleteFunc(slices.Clone(v.Skills), func(skill *skills.Skill) bool { return !skill.Enabled }), nil)
	if name != "" {
		skill, err := s.findForOperator(v, name)
		if err != nil {
			return nil, err
		}
		chosen = []*skills.Skill{skill}
	}
	outcomes := []PreparedPackages{}
	for _, skill := range chosen {
		list, err := s.wantedByAll(s.caller.Profile, skill)
		if err != nil {
			outcomes = append(outcomes, PreparedPackages{Skill: nameOf(skill), Status: "failed", Error: err.Error()})
		}
		for _, w := range list {
			outcome := PreparedPackages{Skill: nameOf(skill), Installer: w.Installer, From: w.From, Notes: w.Notes}
			if err := s.service.backends.use(func(b *backend) error { return s.prepareSet(ctx, b, w, log, &outcome) }); err != nil {
				outcome.Status, outcome.Error = "failed", err.Error()
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, nil
}

func (s *Session) prepareSet(ctx context.Context, b *backend, w wanted, log io.Writer, outcome *PreparedPackages) error {
	if _, err := featuresOf(s.snap, ctx, b); err != nil {
		return err
	}
	image, err := s.imageFor(b, w.image)
	if err != nil {
		return err
	}
	defer image.Close()
	outcome.Image, outcome.ID, outcome.Status = image.Name, w.id(image), "cached"
	set, built, err := s.install(ctx, b, image, w, log)
	if err != nil {
		return err
	}
	if built {
		outcome.Status = "installed"
	}
	return set.Close()
}

// PrunePackages deletes the sets that no skill or command of any profile would
// use. A set that was made for a skill outside these sources stays for as long
// as that skill's folder does, since another configuration may use it.
func (s *Session) PrunePackages() ([]images.PackagesInfo, error) {
	needed, known := map[string]bool{}, map[string]bool{"": s.snap.Config.File != ""}
	for _, sc := range s.snap.Scopes() {
		if sc.Skill != "" {
			continue
		}
		for _, skill := range append(slices.Clone(s.snap.View(sc.Profile).Skills), nil) {
			list, err := s.wantedByAll(sc.Profile, skill)
			if skill != nil {
				// A slip in a manifest should not cost what was installed before it.
				known[skill.Dir] = err == nil
			}
			for _, w := range list {
				s.addIDs(needed, w)
			}
		}
	}
	deleted, err := s.service.state.Images.PrunePackages(func(info images.PackagesInfo) bool {
		_, err := os.Stat(info.Skill)
		return !needed[info.ID] && (known[info.Skill] || info.Skill != "" && errors.Is(err, fs.ErrNotExist))
	})
	if err != nil {
		return deleted, fmt.Errorf("prune packages: %w", err)
	}
	return deleted, nil
}

// addIDs adds the ID that a set has on each backend.
func (s *Session) addIDs(ids map[string]bool, w wanted) {
	for _, b := range s.service.backends.all {
		if image, err := s.imageFor(b, w.image); err == nil {
			ids[w.id(image)] = true
			image.Close()
		}
	}
}
