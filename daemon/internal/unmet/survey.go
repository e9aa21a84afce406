package unmet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/deps"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/internal/needs/names"
	"skilld/internal/refusal"
	"skilld/skills"
)

// survey is one call of a [Finder].
type survey struct {
	*Finder
	caller *resolve.Caller
	fresh  bool
	leave  func() // ends the turn in the queue, once there is one
}

// environment is what the scripts of one or more groups start in.
type environment struct {
	settings  config.Settings
	manifests []*manifest.Manifest
	questions map[question]bool // and then their answers
	err       error
}

type answerKey struct {
	environment [sha256.Size]byte
	question
}

// placed is a group with its environment.
type placed struct {
	*environment
	checks     []check
	unprepared []*manifest.Manifest
}

// on makes the reports on one backend.
func (s *survey) on(ctx context.Context, b *provision.Backend, list []*skills.Skill, all []*demands) []Report {
	defer func() {
		if s.leave != nil {
			s.leave()
			s.leave = nil
		}
	}()
	reports, byImage := make([]Report, len(list)), map[string][]int{}
	for i, d := range all {
		reports[i] = Report{Skill: list[i], Needs: d.needs, Scripts: d.scripts}
		byImage[d.settings.Image] = append(byImage[d.settings.Image], i)
	}
	for image, members := range byImage {
		base, err := b.Open(ctx, s.caller, image)
		if err != nil {
			for _, i := range members {
				reports[i].Err = err
			}
			continue
		}
		environments, groups := map[[sha256.Size]byte]*environment{}, map[int][]placed{}
		for _, i := range members {
			groups[i], reports[i].Err = s.place(base, all[i], environments)
		}
		for key, e := range environments {
			// Waiting for the queue once more would end the same way.
			if e.err = err; err == nil {
				e.err = s.answer(ctx, base, key, e)
			}
			if s.leave == nil || refusal.Code(e.err) == refusal.BackendUnavailable {
				err = e.err
			}
		}
		for _, i := range members {
			reports[i].fill(base.Image.Name, all[i], groups[i])
		}
		base.Image.Close()
	}
	return reports
}

// place finds the environments of a skill's groups, and adds the questions to them.
func (s *survey) place(base *provision.Base, d *demands, environments map[[sha256.Size]byte]*environment) (groups []placed, _ error) {
	// Of the settings, only these show in a probe.
	settings := config.Settings{Mounts: d.settings.Mounts, Env: d.settings.Env, Permissions: d.settings.Permissions}
	for _, g := range d.groups {
		packages, err := deps.Prepared(s.caller, base, g.manifests)
		if err != nil {
			return nil, err
		}
		// Thousands of sets cannot all stay open.
		packages.Close()
		kind := fmt.Sprintf("%p %s %s %s %s", s.caller.Snapshot, base.Backend.Name, base.Image.Name, base.Image.Digest, settings.Hash())
		for _, set := range packages.Sets {
			kind += " " + set.Dir
		}
		key := sha256.Sum256([]byte(kind))
		if environments[key] == nil {
			environments[key] = &environment{settings: settings, manifests: g.manifests, questions: map[question]bool{}}
		}
		p := placed{environment: environments[key], checks: slices.Clone(g.checks)}
		if !g.idle {
			p.unprepared = packages.Unprepared
		}
		for _, m := range p.unprepared {
			if program := deps.Program(m); program != "" {
				need := programNeed([]string{program}, "")
				need.Declared = true
				p.checks = append(p.checks, check{Lack: need})
			}
		}
		for i, c := range p.checks {
			p.checks[i].ways = c.waysWith(packages)
			for _, q := range slices.Concat(p.checks[i].ways...) {
				p.questions[q] = false
			}
		}
		groups = append(groups, p)
	}
	return groups, nil
}

// answer fills in an environment's answers, from the cache or from sandboxes.
func (s *survey) answer(ctx context.Context, base *provision.Base, key [sha256.Size]byte, e *environment) (err error) {
	var open []question
	for q := range e.questions {
		if answer, known := s.answers.get(answerKey{key, q}); known && !s.fresh {
			e.questions[q] = answer
		} else if q.askable() {
			open = append(open, q)
		}
	}
	if len(open) == 0 {
		return nil
	}
	if s.leave == nil {
		if s.leave, err = s.Runner.Queue.Enter(ctx, s.caller.Identity.Profile, min(run.ProbeMemory, s.caller.Settings(nil).Limits.Memory)); err != nil {
			return err
		}
	}
	probe := run.Probe{Caller: s.caller, Base: base, Settings: e.settings, NoSkills: true}
	if probe.Packages, err = deps.Prepared(s.caller, base, e.manifests); err != nil {
		return err
	}
	defer probe.Packages.Close()
	for some := range slices.Chunk(open, maxQuestions) {
		answers, err := ask(ctx, s.Runner, probe, some)
		if err != nil {
			return err
		}
		maps.Copy(e.questions, answers)
		for q, answer := range answers {
			s.answers.put(answerKey{key, q}, answer)
		}
	}
	return nil
}

// fill completes a report from the answers.
func (r *Report) fill(image string, d *demands, groups []placed) {
	for _, g := range groups {
		r.Err = cmp.Or(r.Err, g.err)
	}
	if r.Err != nil {
		return
	}
	r.Image, r.BadManifest = image, d.badManifest
	type need struct {
		kind Kind
		name string
	}
	// What no script needs at its start is met if any of the skill's environments has it.
	lacks, met := map[need]*Lack{}, map[need]bool{}
	var order []need
	for _, g := range groups {
		for _, m := range g.unprepared {
			if !slices.ContainsFunc(r.Unprepared, func(other *manifest.Manifest) bool { return other.Hash() == m.Hash() }) {
				r.Unprepared = append(r.Unprepared, m)
			}
		}
		for _, c := range g.checks {
			n := need{c.Kind, path.Base(c.Name)}
			if c.Kind != Program {
				n.name = c.Name
			}
			pending, found := g.verdict(c)
			if found {
				met[n] = met[n] || c.script == ""
				continue
			}
			l := lacks[n]
			if l == nil {
				l = &Lack{Kind: c.Kind, Requirement: c.Requirement, Pending: pending}
				l.Scripts, lacks[n], order = nil, l, append(order, n)
			}
			if l.Declared = l.Declared || c.Declared; c.script != "" {
				if len(l.Scripts) == 0 {
					l.Requirement, l.Pending = c.Requirement, pending
					l.Scripts = nil
				}
				l.Scripts, l.Pending = append(l.Scripts, c.script), l.Pending && pending
			} else if len(l.Scripts) == 0 {
				l.Pending = l.Pending || pending
			}
		}
	}
	for _, n := range order {
		if l := lacks[n]; len(l.Scripts) > 0 || !met[n] {
			l.Scripts = slices.Compact(slices.Sorted(slices.Values(l.Scripts)))
			r.Lacks = append(r.Lacks, *l)
		}
	}
}

// verdict says whether a need is met now, and if not, whether an unprepared set will meet it.
func (g placed) verdict(c check) (pending, found bool) {
	candidates := slices.Concat([]string{c.Name}, c.Alternatives)
	// Where TypeScript has its runner prepared, the image's node is one that cannot run it.
	if c.Kind == Program && c.script != "" && slices.ContainsFunc(g.unprepared, func(m *manifest.Manifest) bool { return slices.Contains(candidates, m.Runner) }) {
		return true, false
	}
	for _, way := range c.ways {
		if !slices.ContainsFunc(way, func(q question) bool { return !g.questions[q] }) {
			return false, true
		}
	}
	return c.Kind != Variable && slices.ContainsFunc(g.unprepared, func(m *manifest.Manifest) bool {
		return slices.ContainsFunc(candidates, func(name string) bool { return brings(m, c.Kind, name) })
	}), false
}

// PackageOf returns the name under which an installer has a need, or "".
func PackageOf(installer string, kind Kind, name string) string {
	switch program, _ := names.LookProgram(path.Base(name)); {
	case kind == Program:
		return map[string]string{manifest.Pip: program.Pip, manifest.NPM: program.NPM, manifest.Conda: program.Conda}[installer]
	case kind == Pip && installer == manifest.Conda:
		return names.CondaForPip(name)
	case string(kind) == installer:
		return name
	}
	return ""
}

// brings reports whether a manifest names the package that has a need. All its formats have names as words.
func brings(m *manifest.Manifest, kind Kind, name string) bool {
	wanted := names.Normalize(cmp.Or(PackageOf(m.Installer, kind, name), name))
	if kind != Program && (kind == NPM) != (m.Installer == manifest.NPM) {
		return false
	}
	apart := func(c rune) bool { return strings.ContainsRune(" \t\r\n\"',;:=<>!~[]{}()*", c) }
	for _, content := range m.Files {
		for word := range strings.FieldsFuncSeq(string(content), apart) {
			if len(word) == len(wanted) && names.Normalize(word) == wanted {
				return true
			}
		}
	}
	return false
}
