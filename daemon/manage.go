package daemon

import (
	"context"
	"io"

	"skilld/client"
	"skilld/daemon/internal/admin"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/deps"
	"skilld/images"
	"skilld/skills"
)

// InstallSkill installs an archive in the custom source. The service fetches
// nothing: the command line does, with the operator's own rights.
func (s *Session) InstallSkill(ctx context.Context, archive io.Reader, options client.InstallOptions) (*client.ManagedSkill, error) {
	return admin.Apply(s.caller, audit.SkillInstall, "", func(c *admin.Change) (skills.Installed, error) {
		return c.InstallArchive(ctx, archive, options, s.service.options.Skills, s.service.Reload)
	})
}

// RemoveSkill deletes a skill of the custom source, and returns what it was.
func (s *Session) RemoveSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return admin.Apply(s.caller, audit.SkillRemove, name, func(c *admin.Change) (skills.Installed, error) { return c.Remove(ctx, name) })
}

// RollBackSkill returns to the version that the last install replaced.
func (s *Session) RollBackSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return admin.Apply(s.caller, audit.SkillRollback, name, func(c *admin.Change) (skills.Installed, error) { return c.Rollback(ctx, name) })
}

// EnableSkill enables a skill in every state file that disables it.
func (s *Session) EnableSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return admin.Apply(s.caller, audit.SkillEnable, name, func(c *admin.Change) (skills.Installed, error) { return c.SetEnabled(ctx, name, true) })
}

// DisableSkill disables a skill for all callers.
func (s *Session) DisableSkill(ctx context.Context, name string) (*client.ManagedSkill, error) {
	return admin.Apply(s.caller, audit.SkillDisable, name, func(c *admin.Change) (skills.Installed, error) { return c.SetEnabled(ctx, name, false) })
}

// InstalledSkills lists the skills that were installed, with their origins.
func (s *Session) InstalledSkills(context.Context) (*client.InstalledList, error) {
	return admin.List(s.caller)
}

// PreparedPackages is the outcome for one set of a skill's packages.
type PreparedPackages = deps.Outcome

// PreparePackages installs what a skill needs, or without a name what all enabled
// skills and commands do. One failure does not stop the rest. The installers'
// output goes to log.
func (s *Session) PreparePackages(ctx context.Context, name string, log io.Writer) ([]PreparedPackages, error) {
	return s.PreparePackagesWith(ctx, PrepareOptions{Skill: name, Log: log})
}

// PrepareOptions say what [Session.PreparePackagesWith] does.
type PrepareOptions = deps.Options

// PreparePackagesWith is [Session.PreparePackages] with upgrades, a lock file and progress.
// If only the lock file cannot be written, the error comes with the outcomes.
func (s *Session) PreparePackagesWith(ctx context.Context, options PrepareOptions) ([]PreparedPackages, error) {
	return s.service.deps.Prepare(ctx, s.caller, options)
}

// PrunePackages deletes the sets that no skill or command of any profile would
// use. A set that was made for a skill outside these sources stays for as long
// as that skill's folder does, since another configuration may use it.
func (s *Session) PrunePackages() ([]images.PackagesInfo, error) {
	return s.service.deps.Prune(s.caller)
}
