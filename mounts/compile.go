package mounts

import (
	"path"

	"skilld/internal/refusal"
	"skilld/internal/subpath"
	"skilld/mounts/internal/guard"
	"skilld/policy"
)

// enforcer says how one mount, or all of skills_path, keeps its restrictions.
type enforcer struct {
	guard        guard.Guard
	nested       []string // the mounts inside, which have enforcers of their own
	scriptsOnly  bool     // an operator's mount, which the file API does not reach
	gated        bool
	writesDenied bool         // the rules deny every write, so it is mounted read-only
	by           policy.Match // the rule that gates it or denies its writes, if one does
}

// compile chooses between a plain mount and the gate for each governed mount.
func (p *planner) compile() error {
	p.skills.guard.ReadOnly = true
	p.skills.guard.Rules, p.skills.guard.Denials, p.skills.guard.Approvals = p.Rules, &p.denials, &p.approvals
	entries := p.sorted()
	p.chooseForSkills(entries)
	if err := p.checkGate(p.skills, p.skillsPath); err != nil {
		return err
	}
	for _, e := range entries {
		if e.role == skillRole || e.role == overmountRole || e.hidden {
			continue
		}
		e.guard.ReadOnly, e.guard.Denials = !e.writable, &p.denials
		if !e.governed {
			continue
		}
		e.guard.Rules, e.guard.Approvals = p.Rules, &p.approvals
		p.choose(e)
		if err := p.checkGate(e.enforcer, e.target); err != nil {
			return err
		}
	}
	return nil
}

// choose keeps a mount plain only if every path that could ever be in it gets
// the same verdicts. A read-only bind over a part would not be exact: allowed
// renames across it, or across its pinned parents, would fail. Nor can a mount
// deny a read, since what it hides looks empty, or wait for an approver.
func (p *planner) choose(e *entry) {
	if readable, by := p.readable(e); !readable {
		e.gated, e.by = true, by
		return
	}
	if e.writable {
		if same, by := p.uniform(policy.Write, e); !same {
			e.gated, e.by = true, by
			return
		}
		if d := p.Rules.Decide(policy.Write, e.target); d.Interrupts() {
			e.gated, e.by = true, d.By
			return
		}
	}
	e.gated = p.ForceGate
	if d := p.Rules.Decide(policy.Write, e.target); e.writable && !e.gated && !d.Allowed() {
		e.writesDenied, e.by = true, d.By
	}
}

// chooseForSkills decides for all skills at once. One gate costs less than many,
// and it can leave an unreadable skill out of its source's listing.
func (p *planner) chooseForSkills(entries []*entry) {
	p.skills.gated = p.ForceGate
	if readable, _ := p.readable(&entry{target: p.skillsPath, dir: true, enforcer: p.skills}); readable {
		return
	}
	// The rules may touch only skills that this run does not have.
	for _, e := range entries {
		if e.role != skillRole {
			continue
		}
		readable, by := p.readable(e)
		for dir := path.Dir(e.target); readable && subpath.Within(dir, p.skillsPath); dir = path.Dir(dir) {
			d := p.Rules.Decide(policy.Read, dir)
			readable, by = d.Allowed(), d.By
		}
		if !readable {
			p.skills.gated, p.skills.by = true, by
			return
		}
	}
}

// readable reports whether all of a mount may be read, or else names a rule.
func (p *planner) readable(e *entry) (bool, policy.Match) {
	if d := p.Rules.Decide(policy.Read, e.target); !d.Allowed() {
		return false, d.By
	}
	return p.uniform(policy.Read, e)
}

func (p *planner) uniform(op policy.Operation, e *entry) (bool, policy.Match) {
	if p.Rules == nil || !e.dir {
		return true, policy.Match{}
	}
	return p.Rules.Uniform(op, e.target, e.nested...)
}

func (p *planner) checkGate(f *enforcer, target string) error {
	switch {
	case !f.gated || p.NoGate == nil:
		return nil
	case f.by.Rule == nil:
		return refusal.Unavailable.Errorf("gate_unavailable", "the gate is asked for on every mount, but %w", p.NoGate)
	}
	return refusal.Unavailable.Errorf("gate_unavailable",
		"the rule %s needs the gate on %s, but %w. Without the gate, rules can only allow reading a whole mount, and allow or deny writing to a whole mount",
		f.by, target, p.NoGate)
}
