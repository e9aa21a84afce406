package resolve

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/state"
	"skilld/daemon/internal/workspace"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/skills"
)

// NoSources is the remedy for a configuration that has no skill at all.
const NoSources = "no skill source is configured: run `skilld init`, or give --skills DIR, or `sources` in the configuration"

// Skills returns the caller's skills as they are now, with a lease on their folders.
func (c *Caller) Skills() (_ *state.View, release func()) {
	return c.Snapshot.Lease(c.Identity.Profile)
}

// Settings returns those of a skill's scripts, or of commands when skill is nil.
func (c *Caller) Settings(skill *skills.Skill) config.Settings {
	return c.Snapshot.Settings(c.Identity.Profile, skill)
}

// Lookup finds a skill that the caller may run.
func (c *Caller) Lookup(v *state.View, name string) (*skills.Skill, error) {
	skill, err := v.Lookup(name)
	if err != nil && len(c.Snapshot.Sources) == 0 {
		return nil, fmt.Errorf("%w; %s", err, NoSources)
	}
	return skill, err
}

// Find is Lookup, except that the operator also finds a disabled skill.
func (c *Caller) Find(v *state.View, name string) (*skills.Skill, error) {
	skill, err := c.Lookup(v, name)
	if refusal.Code(err) == refusal.SkillDisabled && c.Operator {
		return v.Find(name)
	}
	return skill, err
}

// Problems lists those of a view's skills.
func (c *Caller) Problems(v *state.View) []client.Problem {
	list := []client.Problem{}
	if len(c.Snapshot.Sources) == 0 {
		list = append(list, client.Problem{Severity: string(skills.Warning), Path: "sources", Message: NoSources})
	}
	for _, p := range v.Problems {
		if c.Operator && p.HostPath != "" {
			p.Path = p.HostPath
		}
		list = append(list, client.Problem{Severity: string(p.Severity), Path: p.Path, Line: p.Line, Message: p.Message})
	}
	return list
}

// Plan plans the mounts of a skill's scripts, or without a name those of a command.
func (c *Caller) Plan(v *state.View, w *workspace.Workspace, name string) (_ *mounts.Plan, err error) {
	var skill *skills.Skill
	if name != "" {
		if skill, err = v.Find(name); err != nil {
			return nil, err
		}
	}
	return c.Snapshot.Plan(v, c.Settings(skill), w, c.Dir)
}

// SkillsChangedSince returns the host folders of the run's skills that are gone,
// or were made or moved since then.
func (s *Spec) SkillsChangedSince(then time.Time) (folders []string) {
	then = then.Add(-50 * time.Millisecond) // a file's clock is coarse
	for _, skill := range s.Layout.Skills {
		var st unix.Stat_t
		if unix.Stat(skill.Host, &st) != nil || time.Unix(st.Ctim.Unix()).After(then) {
			folders = append(folders, skill.Host)
		}
	}
	return folders
}

// WithoutSkills returns the spec with those folders not mounted, but still read-only
// wherever else they show. The run's own skill stays, and so does one that is hidden.
func (s *Spec) WithoutSkills(folders []string) *Spec {
	fewer := *s
	fewer.Layout.Skills, fewer.Layout.Protected = nil, slices.Clip(s.Layout.Protected)
	for _, skill := range s.Layout.Skills {
		if skill.Visible && slices.Contains(folders, skill.Host) && (s.Skill == nil || s.Skill.Dir != skill.Host) {
			fewer.Layout.Protected = append(fewer.Layout.Protected, mounts.Protected{Host: skill.Host, As: mounts.ReadOnly, Optional: true})
		} else {
			fewer.Layout.Skills = append(fewer.Layout.Skills, skill)
		}
	}
	return &fewer
}
