package daemon

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/daemon/internal/state"
	"skilld/internal/version"
)

// Health reports the backend that runs scripts, or why none can.
func (s *Service) Health(ctx context.Context) (health *client.Health, err error) {
	err = s.backends.use(func(b *backend) error {
		features, err := featuresOf(s.snapshot(), ctx, b)
		health = &client.Health{Status: "ok", Version: version.String(), Backend: b.name, EnforcedBy: features.EnforcedBy}
		return err
	})
	return health, err
}

// Announce is for a daemon's start. It tries a real sandbox, which settles the
// choice of backend, and logs what the operator should know.
func (s *Service) Announce(ctx context.Context) {
	session, _ := s.Local(Local{})
	s.logProblems(session.snap)
	err := s.backends.use(func(b *backend) error {
		_, p, err := session.try(ctx, b, false, "true")
		if err != nil {
			return err
		}
		s.backends.chosen.Store(b)
		s.state.Log.Info("sandboxes work", "backend", b.name, "image", p.image.Name, "limits", p.features.EnforcedBy)
		if p.features.Cgroups != nil {
			s.state.Log.Warn("limits are enforced by a watchdog", "because", p.features.Cgroups)
		}
		return nil
	})
	if err != nil {
		s.state.Log.Error("a trial run failed; runs will be refused until this is mended", "error", err)
	}
}

func (s *Service) logProblems(g *state.Snapshot) {
	var found findings
	checkSkillKeys(g, &found)
	for _, f := range found {
		s.state.Log.Warn("configuration", "at", f.Subject, "problem", f.Message)
	}
	for _, p := range g.Catalog.Snapshot().Problems {
		s.state.Log.Warn("skills", "path", cmp.Or(p.HostPath, p.Path), "line", p.Line, "problem", p.Message)
	}
	if len(g.Sources) == 0 {
		s.state.Log.Warn(noSources)
	}
}

// Doctor tries real sandboxes, and says what works and the remedy for the rest.
// A finding is an error only if it keeps scripts from running as configured.
func (s *Session) Doctor(ctx context.Context) []Finding {
	var found findings
	found.add(levelOK, "state", "%s", s.service.state.Dir)
	var inUse *backend
	failed := map[*backend]int{}
	for _, b := range s.service.backends.all {
		_, p, err := s.try(ctx, b, false, "true")
		switch {
		case err != nil:
			failed[b] = len(found)
			found.add(levelWarning, b.name, "%v", err)
		case inUse == nil && slices.Contains(s.service.backends.candidates, b):
			inUse = b
			found.add(levelOK, b.name, "runs scripts, on the image %s", p.image.Name)
			s.examine(ctx, b, p, &found)
		default:
			found.add(levelOK, b.name, "works, and is not in use")
		}
	}
	for _, b := range s.service.backends.candidates {
		if inUse == nil {
			found[failed[b]].Level = levelError
		}
	}
	v := s.skills()
	found.add(levelOK, "skills", "%d loaded", len(v.Skills))
	for _, p := range s.problems(v) {
		found.add(levelWarning, "skills", "%s", p)
	}
	checkSkillKeys(s.snap, &found)
	if inUse != nil {
		s.service.backends.chosen.Store(inUse)
		s.checkSkills(ctx, v, &found)
	}
	return found
}

// examine looks into the backend in use. It asks inside the sandbox, since the
// host may have what the image lacks.
func (s *Session) examine(ctx context.Context, b *backend, p *prepared, found *findings) {
	if p.features.Cgroups != nil {
		found.add(levelWarning, "limits", "enforced by a watchdog, which reacts later than the kernel: %v", p.features.Cgroups)
	} else {
		found.add(levelOK, "limits", "enforced by %s", p.features.EnforcedBy)
	}
	if _, _, err := s.try(ctx, b, true, "mkdir", "probe"); err != nil {
		found.add(levelWarning, "gate", "rules that plain mounts cannot express will be refused: %v", cmp.Or(p.features.Views, err))
	} else {
		found.add(levelOK, "gate", "FUSE works, so any rule can be enforced")
	}
	for _, program := range []string{"bash", "python3", "node"} {
		out, _, err := s.try(ctx, b, false, program, "--version")
		if err == nil {
			firstLine, _, _ := strings.Cut(out, "\n")
			found.add(levelOK, program, "%s", firstLine)
			continue
		}
		causes := []string{err.Error()}
		for _, searched := range p.image.Programs {
			if searched.Name == program {
				causes = append(causes, searched.PassedOver...)
			}
		}
		found.add(levelWarning, program, "%s; install it in the image %s to run such scripts", strings.Join(causes, "; "), p.image.Name)
	}
}

// checkSkills adds a finding for each enabled skill.
func (s *Session) checkSkills(ctx context.Context, v *state.View, found *findings) {
	programs := map[string]bool{}
	for _, skill := range v.Skills {
		if !skill.Enabled {
			continue
		}
		c, err := s.check(ctx, v, skill, programs)
		if err != nil {
			found.add(levelWarning, skill.ID(), "cannot be checked: %v", err)
			continue
		}
		if c.Ready {
			found.add(levelOK, skill.ID(), "ready on the image %s", c.Image)
		}
		for _, need := range c.Missing {
			found.add(levelWarning, skill.ID(), "not ready: %s", need.Message)
		}
		if lines := c.lines(yaml.FlowStyle); lines != "" {
			found.add(levelWarning, skill.ID(), "add to the configuration: %s", lines)
		}
	}
}
