package daemon

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Readiness says whether a skill has what its files ask for. It asks inside a
// sandbox, since the host may have what the image lacks. It installs nothing.
func (s *Session) Readiness(ctx context.Context, name string) (*client.Readiness, error) {
	v := s.skills()
	skill, err := s.findForOperator(v, name)
	if err != nil {
		return nil, s.public(err)
	}
	leave, err := s.service.queue.Enter(ctx, s.caller.Profile, min(256<<20, s.snap.Config.Resolve(s.caller.Profile, skill.Name, skill.ID()).Limits.Memory))
	if err != nil {
		return nil, s.public(err)
	}
	defer leave()
	c, err := s.check(ctx, v, skill, map[string]bool{})
	if err != nil {
		return nil, s.public(err)
	}
	c.Config = c.lines(0)
	return &c.Readiness, nil
}

// checkup is the look at one skill.
type checkup struct {
	*Session
	client.Readiness
	skill    *skills.Skill
	settings config.Settings
	// add holds the keys that the skill's entry in the configuration should have.
	add map[string]any
}

func (c *checkup) lacks(kind, name, format string, args ...any) {
	c.Missing = append(c.Missing, client.Need{Kind: kind, Name: name, Message: fmt.Sprintf(format, args...)})
}

// check notes in found which programs each kind of sandbox has, so that looking at
// many skills takes few sandboxes.
func (s *Session) check(ctx context.Context, v *state.View, skill *skills.Skill, found map[string]bool) (*checkup, error) {
	c := &checkup{Session: s, skill: skill, settings: s.snap.Config.Resolve(s.caller.Profile, skill.Name, skill.ID()), add: map[string]any{}}
	c.Readiness = client.Readiness{Skill: skill.ID(), Image: c.settings.Image, Missing: []client.Need{}}
	if err := checkGrantee(v, skill, c.settings); err != nil {
		c.lacks("grant", skill.Name, "%v", err)
	}
	if _, err := grants.NewNetwork(c.settings.Network, c.snap.Config.UpstreamProxy); err != nil {
		c.lacks("grant", "ca_file", "%v", s.public(err))
	}
	c.checkVariables()
	err := s.service.backends.use(func(b *backend) error { return c.checkImage(ctx, b, found) })
	if refusal.Code(err) == refusal.ImageNotFound {
		c.lacks("image", c.settings.Image, "%v", err)
	} else if err != nil {
		return nil, err
	}
	c.Ready = len(c.Missing) == 0
	return c, nil
}

func (c *checkup) checkVariables() {
	for _, secret := range c.settings.Secrets {
		if _, err := secret.Value(); err != nil {
			c.lacks("secret", secret.Name, "the secret %s is granted, but %v", secret.Name, err)
		}
	}
	secrets := map[string]any{}
	for _, name := range c.skill.Requirements().Variables {
		granted := slices.ContainsFunc(c.settings.Secrets, func(s config.Secret) bool { return s.Name == name })
		// What cannot be granted is set by skilld, or is no variable.
		if !granted && grants.CheckVariable(name) == nil {
			c.lacks("secret", name, "the variable %s is not granted; grant it, or pass it with each request", name)
			secrets[name], c.add["secrets"] = map[string]string{"env": name}, secrets
		}
	}
}

func (c *checkup) checkImage(ctx context.Context, b *backend, found map[string]bool) error {
	if _, err := featuresOf(c.snap, ctx, b); err != nil {
		return err
	}
	image, err := c.imageFor(b, c.settings.Image)
	if err != nil {
		return err
	}
	defer image.Close()
	list, badManifest := c.wantedByAll(c.caller.Profile, c.skill)
	kind := fmt.Sprintln(b.name, image.Name, c.settings.Mounts)
	var absent []wanted
	for _, w := range list {
		if set, err := c.service.state.Images.Packages(w.id(image)); err == nil {
			kind += set.ID
			set.Close()
		} else {
			absent = append(absent, w)
		}
	}
	programs := c.programs()
	for _, w := range absent {
		programs = append(programs, installers[w.Installer].command[:1])
	}
	if err := c.probe(ctx, b, list, slices.Concat(programs...), kind, found); err != nil {
		return err
	}

	c.Image = image.Name
	if badManifest != nil {
		c.lacks("packages", "manifest", "%v", badManifest)
	}
	for _, w := range absent {
		if !c.snap.Config.Dependencies.OnFirstUse {
			c.lacks("packages", w.Installer, "the %s packages of %s are not prepared; run %s", w.Installer, strings.Join(w.From, ", "), w.remedy())
		}
	}
	for _, alternatives := range programs {
		name := path.Base(alternatives[0])
		told := slices.ContainsFunc(c.Missing, func(n client.Need) bool { return n.Kind == "program" && n.Name == name })
		if !told && !slices.ContainsFunc(alternatives, func(program string) bool { return found[kind+program] }) {
			c.lacks("program", name, "the image %s has no %s; install it there, or give the skill an image that has it", image.Name, strings.Join(alternatives, " or "))
			c.add["image"] = "IMAGE-WITH-THESE-PROGRAMS"
		}
	}
	return nil
}

// programs lists what the frontmatter asks for, and the scripts' interpreters.
func (c *checkup) programs() [][]string {
	programs := c.skill.Requirements().Programs
	files, _ := c.skill.Files(c.settings.Scripts)
	for _, name := range files.Scripts {
		script, err := c.skill.Script(name, c.settings.Scripts)
		if err != nil || script.Commands[0][0] == script.Location {
			continue
		}
		var alternatives []string
		for _, command := range script.Commands {
			alternatives = append(alternatives, command[0])
		}
		programs = append(programs, alternatives)
	}
	return programs
}

// probe asks a sandbox of the skill for the programs that found does not tell of.
func (c *checkup) probe(ctx context.Context, b *backend, packages []wanted, programs []string, kind string, found map[string]bool) error {
	programs = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(programs))), func(program string) bool {
		_, known := found[kind+program]
		return known
	})
	if len(programs) == 0 {
		return nil
	}
	const script = `for p do if command -v -- "$p" >/dev/null; then printf y; else printf n; fi; done`
	out, _, err := c.tryWith(ctx, b, trial{settings: c.settings, packages: packages}, append([]string{"sh", "-c", script, "sh"}, programs...))
	if err != nil {
		return err
	}
	if len(out) != len(programs) {
		return refusal.TooLarge.Errorf("request_too_large", "the skill %s asks for too many programs to check", c.skill.Name)
	}
	for i, program := range programs {
		found[kind+program] = out[i] == 'y'
	}
	return nil
}

// lines returns the configuration that would meet the needs, in one of YAML's styles.
func (c *checkup) lines(style yaml.Style) string {
	if len(c.add) == 0 {
		return ""
	}
	// A new `secrets` replaces the one in force. Only the operator may know its sources.
	if secrets, ok := c.add["secrets"].(map[string]any); ok && c.local != nil {
		for _, s := range c.settings.Secrets {
			if secrets[s.Name] = (map[string]string{"env": s.Env}); s.File != "" {
				secrets[s.Name] = map[string]string{"file": s.File}
			}
		}
	}
	return configLines(c.skill, c.add, style)
}
