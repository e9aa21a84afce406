package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/internal/refusal"
	"skilld/skills"
)

// InstallSkill installs an archive in the custom source. The service fetches
// nothing: the command line does, with the operator's own rights.
func (s *Session) InstallSkill(ctx context.Context, archive io.Reader, options client.InstallOptions) (*client.ManagedSkill, error) {
	return s.manage(audit.SkillInstall, "", func(c *change) (skills.Installed, error) {
		bundle, err := skills.ReadArchive(archive, options.Path, options.Origin)
		if err != nil {
			return skills.Installed{}, err
		}
		c.record.Skill, c.record.Origin, c.record.SkillSHA256 = bundle.Name, bundle.Origin, bundle.SHA256
		if err := c.startCustom(); err != nil {
			return skills.Installed{}, err
		}
		return c.Install(ctx, bundle, options.Force)
	})
}

// RemoveSkill deletes a skill of the custom source, and returns what it was.
func (s *Session) RemoveSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return s.manage(audit.SkillRemove, name, func(c *change) (skills.Installed, error) { return c.Remove(ctx, name) })
}

// RollBackSkill returns to the version that the last install replaced.
func (s *Session) RollBackSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return s.manage(audit.SkillRollback, name, func(c *change) (skills.Installed, error) { return c.Rollback(ctx, name) })
}

// EnableSkill enables a skill in every state file that disables it.
func (s *Session) EnableSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return s.manage(audit.SkillEnable, name, func(c *change) (skills.Installed, error) { return c.SetEnabled(ctx, name, true) })
}

// DisableSkill disables a skill for all callers.
func (s *Session) DisableSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return s.manage(audit.SkillDisable, name, func(c *change) (skills.Installed, error) { return c.SetEnabled(ctx, name, false) })
}

// InstalledSkills lists the skills that were installed, with their origins.
func (s *Session) InstalledSkills(context.Context) (*client.InstalledList, error) {
	manager, err := s.manager()
	if err != nil {
		return nil, s.refuse(audit.Record{}, err)
	}
	list := &client.InstalledList{Skills: []client.ManagedSkill{}}
	for _, installed := range manager.List() {
		list.Skills = append(list.Skills, *managedSkill(installed))
	}
	return list, nil
}

// change is one request to manage a skill.
type change struct {
	*skills.Manager
	session *Session
	record  audit.Record
	scanner scanner
}

func (s *Session) manager() (*skills.Manager, error) {
	if s.local == nil && !s.snap.Config.Admin(s.caller.Profile) {
		return nil, refusal.Forbidden.Errorf("admin_required",
			"only a profile with `admin: true` may manage skills, and %q is none; the operator can also use `skilld skills` without --socket", s.caller.Profile)
	}
	return skills.NewManager(s.snap.CatalogOptions())
}

func (s *Session) manage(event audit.Event, name string, do func(*change) (skills.Installed, error)) (_ *client.ManagedSkill, err error) {
	c := &change{session: s, record: audit.Record{Event: event, Caller: s.caller, Skill: name}, scanner: scanner{Manage: s.snap.Config.Manage}}
	if c.Manager, err = s.manager(); err != nil {
		return nil, s.refuse(c.record, err)
	}
	c.Approve = c.scanner.approve
	installed, err := do(c)
	if err != nil {
		return nil, s.refuse(c.record, s.explain(err))
	}
	c.record.Skill, c.record.Origin, c.record.SkillSHA256 = installed.Name, installed.Origin, installed.SHA256
	s.service.state.Record(c.record)
	if s.service.options.LongLived {
		s.service.state.Log.Info(string(event), "profile", s.caller.Profile, "skill", installed.ID, "findings", len(c.scanner.findings))
	}
	result := managedSkill(installed)
	result.Findings = c.scanner.findings
	return result, nil
}

func (s *Session) explain(err error) error {
	if refusal.Code(err) == refusal.SkillNotFound && len(s.snap.Sources) == 0 {
		return fmt.Errorf("%w; %s", err, noSources)
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EBUSY) {
		return refusal.HostError{Err: refusal.Unavailable.Errorf("source_not_writable", "skilld must be able to write to the folder, and rename in it: %w", err)}
	}
	return err
}

// startCustom lets the first install in an empty --skills DIR make DIR/custom.
// With skills in DIR it must not: they would no longer be found.
func (c *change) startCustom() (err error) {
	s := c.session
	flags := s.service.options.Skills
	if len(flags) != 1 || len(s.snap.Sources) != 1 || s.snap.Sources[0].Name == skills.CustomSource {
		return nil
	}
	dir := s.snap.Sources[0].Path
	given, _ := filepath.Abs(flags[0])
	items, err := os.ReadDir(dir)
	holdsSkills := slices.ContainsFunc(items, func(item fs.DirEntry) bool {
		return !strings.HasPrefix(item.Name(), ".") && (!item.Type().IsRegular() || strings.EqualFold(item.Name(), "SKILL.md"))
	})
	if err != nil || given != dir || holdsSkills {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(dir, skills.CustomSource), 0o755); err != nil {
		return err
	}
	if s.service.options.LongLived {
		s.service.Reload()
	}
	options := s.snap.CatalogOptions()
	if options.Sources, err = skills.ParseSources(flags); err != nil {
		return err
	}
	if c.Manager, err = skills.NewManager(options); err == nil {
		c.Approve = c.scanner.approve
	}
	return err
}

func managedSkill(i skills.Installed) *client.ManagedSkill {
	return &client.ManagedSkill{
		Name: i.Name, ID: i.ID, Enabled: i.Enabled, Origin: i.Origin, SHA256: i.SHA256, Installed: i.Time, CanRollBack: i.CanRollBack,
	}
}
