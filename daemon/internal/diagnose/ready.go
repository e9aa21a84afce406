package diagnose

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/deps"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Readiness says whether a skill has what its files ask for. Its probes take a turn in the queue.
func Readiness(ctx context.Context, runner *run.Runner, caller *resolve.Caller, name string) (*client.Readiness, error) {
	v, release := caller.Skills()
	defer release()
	skill, err := caller.Find(v, name)
	if err != nil {
		return nil, err
	}
	leave, err := runner.Queue.Enter(ctx, caller.Identity.Profile, min(256<<20, caller.Settings(skill).Limits.Memory))
	if err != nil {
		return nil, err
	}
	defer leave()
	c := &checkup{runner: runner, caller: caller, skill: skill, found: map[string]bool{}}
	if err := c.check(ctx, v); err != nil {
		return nil, err
	}
	c.Config = c.lines(0)
	return &c.Readiness, nil
}

// checkup is the look at one skill.
type checkup struct {
	client.Readiness
	runner   *run.Runner
	caller   *resolve.Caller
	skill    *skills.Skill
	settings config.Settings
	// found notes which programs each kind of sandbox has. Checkups share it, so
	// that looking at many skills takes few sandboxes.
	found map[string]bool
	// add holds the keys that the skill's entry in the configuration should have.
	add map[string]any
}

func (c *checkup) lacks(kind, name, format string, args ...any) {
	c.Missing = append(c.Missing, client.Need{Kind: kind, Name: name, Message: fmt.Sprintf(format, args...)})
}

func (c *checkup) check(ctx context.Context, v *state.View) error {
	c.settings, c.add = c.caller.Settings(c.skill), map[string]any{}
	c.Readiness = client.Readiness{Skill: c.skill.ID(), Image: c.settings.Image, Missing: []client.Need{}}
	if err := resolve.CheckGrantee(v, c.skill, c.settings); err != nil {
		c.lacks("grant", c.skill.Name, "%v", err)
	}
	if _, err := grants.NewNetwork(c.settings.Network, c.caller.Snapshot.Config.UpstreamProxy); err != nil {
		c.lacks("grant", "ca_file", "%v", c.caller.Public(err))
	}
	c.checkVariables()
	err := c.runner.Provisioner.Backends.Try(func(b *provision.Backend) error { return c.checkImage(ctx, b) })
	if refusal.Code(err) == refusal.ImageNotFound {
		c.lacks("image", c.settings.Image, "%v", err)
	} else if err != nil {
		return err
	}
	c.Ready = len(c.Missing) == 0
	return nil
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
		granted = granted || slices.ContainsFunc(c.settings.Env, func(v config.Variable) bool { return v.Name == name })
		// What cannot be granted is set by skilld, or is no variable.
		if !granted && grants.CheckVariable(name) == nil {
			c.lacks("secret", name, "the variable %s is not granted; grant it, or pass it with each request", name)
			secrets[name], c.add["secrets"] = map[string]string{"env": name}, secrets
		}
	}
}

func (c *checkup) checkImage(ctx context.Context, b *provision.Backend) (err error) {
	probe := run.Probe{Caller: c.caller, Settings: c.settings}
	if probe.Base, err = b.Open(ctx, c.caller, c.settings.Image); err != nil {
		return err
	}
	image := probe.Base.Image
	defer image.Close()
	manifests, badManifest := deps.Manifests(c.skill, c.settings)
	if probe.Packages, err = deps.Prepared(c.caller, probe.Base, manifests); err != nil {
		return err
	}
	defer probe.Packages.Close()
	kind, programs := fmt.Sprintln(b.Name, image.Name, c.settings.Mounts), c.programs()
	for _, set := range probe.Packages.Sets {
		kind += set.ID
	}
	for _, m := range probe.Packages.Unprepared {
		programs = append(programs, []string{deps.Program(m)})
	}
	if err := c.lookFor(ctx, probe, slices.Concat(programs...), kind); err != nil {
		return err
	}

	c.Image = image.Name
	if badManifest != nil {
		c.lacks("packages", "manifest", "%v", badManifest)
	}
	for _, m := range probe.Packages.Unprepared {
		if !c.caller.Snapshot.Config.Dependencies.OnFirstUse {
			c.lacks("packages", m.Installer, "the %s packages of %s are not prepared; run %s", m.Installer, strings.Join(m.From, ", "), prepareCommand(c.skill))
		}
	}
	for _, alternatives := range programs {
		name := path.Base(alternatives[0])
		told := slices.ContainsFunc(c.Missing, func(n client.Need) bool { return n.Kind == "program" && n.Name == name })
		// Preparing brings it.
		told = told || slices.ContainsFunc(probe.Packages.Unprepared, func(m *manifest.Manifest) bool { return slices.Contains(alternatives, m.Runner) })
		if !told && !slices.ContainsFunc(alternatives, func(program string) bool { return c.found[kind+program] }) {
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

// lookFor asks a sandbox of the skill for the programs that found does not tell of.
func (c *checkup) lookFor(ctx context.Context, probe run.Probe, programs []string, kind string) error {
	programs = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(programs))), func(program string) bool {
		_, known := c.found[kind+program]
		return known
	})
	if len(programs) == 0 {
		return nil
	}
	const script = `for p do if command -v -- "$p" >/dev/null; then printf y; else printf n; fi; done`
	out, err := c.runner.Probe(ctx, probe, append([]string{"sh", "-c", script, "sh"}, programs...)...)
	if err != nil {
		return err
	}
	if len(out) != len(programs) {
		return refusal.TooLarge.Errorf("request_too_large", "the skill %s asks for too many programs to check", c.skill.Name)
	}
	for i, program := range programs {
		c.found[kind+program] = out[i] == 'y'
	}
	return nil
}

// lines returns the configuration that would meet the needs, in one of YAML's styles.
func (c *checkup) lines(style yaml.Style) string {
	if len(c.add) == 0 {
		return ""
	}
	// A new `secrets` replaces the one in force. Only the operator may know its sources.
	if secrets, ok := c.add["secrets"].(map[string]any); ok && c.caller.Operator {
		for _, s := range c.settings.Secrets {
			if secrets[s.Name] = (map[string]string{"env": s.Env}); s.File != "" {
				secrets[s.Name] = map[string]string{"file": s.File}
			}
		}
	}
	return configLines(c.skill, c.add, style)
}
