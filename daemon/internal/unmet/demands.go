package unmet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/internal/needs"
	"skilld/skills"
)

// demands are all that follows from a skill's files and settings. They do not change.
type demands struct {
	stamp       [sha256.Size]byte
	settings    config.Settings
	needs       client.SkillNeeds
	scripts     []string
	groups      []*group
	badManifest error
}

// group is the scripts that have the same manifests, and so one environment.
type group struct {
	key       string
	manifests []*manifest.Manifest
	// idle is set if nothing may run here, as in a skill with no script. Its sets are never prepared.
	idle   bool
	checks []check
}

// check is one need, which is met if all the questions of any one way get a yes.
type check struct {
	Lack
	script string // which cannot start without it, if any
	// commands are that script's, and interpreter is set if the need is for their program.
	commands    [][]string
	interpreter bool
	ways        [][]question // they depend on the prepared sets, so only a survey's copy has them
}

func (s *survey) demandsOf(skill *skills.Skill) *demands {
	settings := s.caller.Settings(skill)
	files, err := skill.Files(settings.Scripts)
	key, stamp := s.caller.Identity.Profile+"\x00"+skill.ID(), stampOf(skill, files, settings)
	if known, ok := s.demands.get(key); ok && known.stamp == stamp && !s.fresh {
		return known
	}
	d := &demands{stamp: stamp, settings: settings, needs: needs.Of(skill, settings.Scripts), scripts: files.Scripts, badManifest: err}
	atStart := map[string][]Lack{}
	for _, need := range d.wanted() {
		for _, script := range need.Scripts {
			atStart[script] = append(atStart[script], need)
		}
	}
	for _, name := range files.Scripts {
		d.groupOf(skill, name).addScript(skill, name, settings, atStart[name])
	}
	if settings.Commands || len(d.groups) == 0 {
		bad := d.badManifest
		if g := d.groupOf(skill, ""); !settings.Commands {
			g.idle, d.badManifest = true, bad
		}
	}
	for _, g := range d.groups {
		for _, need := range slices.Concat(d.declared(skill), d.wanted()) {
			if len(need.Scripts) == 0 {
				g.checks = append(g.checks, check{Lack: need})
			}
		}
	}
	s.demands.put(key, d)
	return d
}

// stampOf changes with any file of a skill, and with its settings.
func stampOf(skill *skills.Skill, files skills.Files, settings config.Settings) [sha256.Size]byte {
	h := sha256.New()
	fmt.Fprintln(h, skill.Dir, skill.ContainerDir, settings.Hash())
	for _, name := range slices.Concat([]string{path.Base(skill.Location)}, files.Scripts, files.Resources) {
		if info, err := os.Stat(filepath.Join(skill.Dir, name)); err == nil {
			fmt.Fprintln(h, name, info.Size(), info.Mode(), info.ModTime().UnixNano())
		}
	}
	return [sha256.Size]byte(h.Sum(nil))
}

// wanted lists the needs, less the variables that are granted, or are not the operator's to set.
func (d *demands) wanted() (list []Lack) {
	add := func(kind Kind, requirements []client.Requirement) {
		for _, r := range requirements {
			if kind != Variable || d.lacksVariable(r.Name) {
				list = append(list, Lack{Kind: kind, Requirement: r})
			}
		}
	}
	add(Pip, d.needs.Pip)
	add(NPM, d.needs.NPM)
	add(Program, d.needs.Programs)
	add(Variable, d.needs.Env)
	return list
}

func (d *demands) lacksVariable(name string) bool {
	return grants.CheckVariable(name) == nil &&
		!slices.ContainsFunc(d.settings.Secrets, func(s config.Secret) bool { return s.Name == name }) &&
		!slices.ContainsFunc(d.settings.Env, func(v config.Variable) bool { return v.Name == name })
}

// declared lists the programs that the frontmatter requires.
func (d *demands) declared(skill *skills.Skill) (list []Lack) {
	for _, alternatives := range skill.Requirements().Programs {
		need := programNeed(alternatives, path.Base(skill.Location))
		need.Declared, need.When = true, client.NeededByDeclaration
		list = append(list, need)
	}
	return list
}

// groupOf returns the group of a script, or that of commands if script is empty.
func (d *demands) groupOf(skill *skills.Skill, script string) *group {
	manifests, err := resolve.Manifests(skill, script, d.settings)
	d.badManifest = cmp.Or(d.badManifest, err)
	key := ""
	for _, m := range manifests {
		key += m.Hash()
	}
	i := slices.IndexFunc(d.groups, func(g *group) bool { return g.key == key })
	if i < 0 {
		i, d.groups = len(d.groups), append(d.groups, &group{key: key, manifests: manifests})
	}
	return d.groups[i]
}

// addScript adds the checks of what a script needs in order to start.
func (g *group) addScript(skill *skills.Skill, name string, settings config.Settings, atStart []Lack) {
	var commands [][]string
	if script, err := skill.Script(name, settings.Scripts); err == nil && script.Commands[0][0] != script.Location {
		commands = script.Commands
		need := programNeed(programsOf(commands), name+":1")
		need.When = client.NeededAtStart
		g.checks = append(g.checks, check{Lack: need, script: name, commands: commands, interpreter: true})
	}
	for _, need := range atStart {
		isInterpreter := func(command []string) bool { return path.Base(command[0]) == path.Base(need.Name) }
		if need.Kind != Program || !slices.ContainsFunc(commands, isInterpreter) {
			g.checks = append(g.checks, check{Lack: need, script: name, commands: commands})
		}
	}
}

func programsOf(commands [][]string) (programs []string) {
	for _, command := range commands {
		programs = append(programs, command[0])
	}
	return programs
}

// waysWith returns the ways to meet a need. A conda set can replace a script's interpreter.
func (c check) waysWith(packages provision.Packages) [][]question {
	if c.commands == nil {
		return waysOf(c.Lack, defaultPython)
	}
	programs := programsOf(packages.Commands(c.commands))
	if c.interpreter {
		return waysOf(programNeed(programs, ""), "")
	}
	pythons := slices.DeleteFunc(programs, func(program string) bool { return len(program) > maxName || !isPython.MatchString(program) })
	return waysOf(c.Lack, cmp.Or(strings.Join(pythons, " "), defaultPython))
}
