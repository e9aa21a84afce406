package mounts

import (
	"errors"
	"fmt"
	"syscall"

	"skilld/internal/refusal"
	"skilld/internal/subpath"
	"skilld/mounts/internal/guard"
	"skilld/policy"
)

// Denial is one operation that the gate refused: its Operation, its container
// Path, and the deciding Rule or another cause.
type Denial = guard.Denial

// Denials returns what the gates of [Plan.Mounts] have refused so far, each
// once, and whether there was more than is kept. A plain mount reports nothing.
func (p *Plan) Denials() (denials []Denial, more bool) { return p.denials.Denials() }

// TakeDenials is [Plan.Denials] for a sandbox of many commands: it forgets what it returns.
func (p *Plan) TakeDenials() (denials []Denial, more bool) { return p.denials.Take() }

// ReadOnlyCauses names each mount that was asked for as writable and is not, with
// the cause. A write there fails with EROFS, which no gate reports.
func (p *Plan) ReadOnlyCauses() (causes []string) {
	for _, e := range p.sorted() {
		switch {
		case e.role == overmountRole || e.hidden:
		case e.writesDenied:
			causes = append(causes, fmt.Sprintf("%s is read-only by the rule %s", e.target, e.by))
		case e.protected:
			causes = append(causes, e.target+" is read-only because it lies in a skill source or a skill")
		}
	}
	return causes
}

// Explanation says what a script gets for one operation on one path.
type Explanation struct {
	Path    string // where the path leads, after symlinks
	Allowed bool
	Cause   string // the rule, the mount's mode or the protection, in words
	Mount   string // the container path of the mount; empty in the image
	Gate    bool   // the gate enforces the verdict, not a plain mount
	How     string // which of the two it is and why, in words
	// Interrupts says that what is not Allowed waits for an approver, who may allow it.
	Interrupts bool
}

// Verdict returns Allow, Deny or Interrupt.
func (x Explanation) Verdict() policy.Mode {
	switch {
	case x.Allowed:
		return policy.Allow
	case x.Interrupts:
		return policy.Interrupt
	}
	return policy.Deny
}

// Explain gives the verdict on a container path, which need not exist.
func (p *Plan) Explain(op policy.Operation, container string) (Explanation, error) {
	if op != policy.Read && op != policy.Write {
		return Explanation{}, refusal.Invalid.Errorf("invalid_operation", "the operation %q is neither read nor write", op)
	}
	container, err := p.files.Absolute(container)
	if err != nil {
		return Explanation{}, err
	}
	r := p.resolveInside(container)
	if err := r.Fault(); err != nil {
		return Explanation{}, fmt.Errorf("cannot examine %q: %w", r.Failed, err)
	}
	x := Explanation{Path: r.End}
	e := p.cover(x.Path)
	if e == nil && subpath.Within(x.Path, p.skillsPath) {
		e = &entry{target: p.skillsPath, governed: true, enforcer: p.skills}
		e.hidden = x.Path != p.skillsPath && !p.leadsToMount(x.Path)
	}
	if e == nil {
		x.Allowed = op == policy.Read || subpath.Within(x.Path, "/dev/shm") || x.Path == "/dev/null"
		x.Cause, x.How = "rules do not govern the image, which is read-only but for /dev/shm and /dev/null", "the image"
		return x, nil
	}
	x.Mount, x.Gate, x.How = e.target, e.gated, e.how()
	judge := e.guard.Quiet().Read
	if op == policy.Write {
		judge = e.guard.Quiet().Write
	}
	refused, _ := errors.AsType[*guard.Error](judge(x.Path))
	x.Allowed = refused == nil && !e.hidden
	decision := e.guard.Rules.Decide(op, x.Path)
	switch {
	case e.hidden:
		x.Cause = "the path is hidden: it is private to skilld, or of no skill that this caller may use"
	case refused != nil && refused.Errno == syscall.EROFS && e.protected:
		x.Cause = "the path is protected: it is a skill source, a skill or configuration"
	case refused != nil && refused.Errno != syscall.EACCES:
		x.Cause = refused.Rule
	case decision.By.Rule != nil:
		x.Cause, x.Interrupts = decision.By.String(), decision.Interrupts()
	case !e.governed:
		x.Cause = "rules do not govern " + e.target
	default:
		x.Cause = "no rule matches, and the mount's mode allows it"
	}
	return x, nil
}

func (f *enforcer) how() string {
	switch {
	case f.gated && f.by.Rule != nil:
		return fmt.Sprintf("the gate, since no plain mount is exact for %s", f.by)
	case f.gated:
		return "the gate, which is asked for on every mount"
	case f.writesDenied:
		return fmt.Sprintf("a plain read-only mount, since %s leaves nothing in it writable", f.by)
	}
	return "a plain mount, since no rule restricts it"
}
