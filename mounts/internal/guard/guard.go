// Package guard says which file operations a mount allows. The gate and the
// file API both ask it, so a script and a caller get the same verdicts.
//
// It judges clean, absolute container paths with no symlink before the last
// name, and does no I/O. Every refusal is an [*Error]. What an interrupt rule holds
// gives [Pending] until its [Approver] has answered.
package guard

import (
	"path"
	"slices"
	"syscall"

	"skilld/internal/subpath"
	"skilld/policy"
)

// Guard holds the restrictions on one mount. The zero Guard allows everything.
// It is safe for concurrent use while its fields stay unchanged.
//
// The three lists hold container paths, existing or not. A listed path, and
// each folder above it, cannot be renamed, removed or replaced (EBUSY), and
// nothing but a folder can be made in its place.
type Guard struct {
	Rules    *policy.Rules
	ReadOnly bool // every write fails with EROFS

	ReadOnlyTrees []string // writes at or beneath these fail with EROFS
	Pinned        []string // can always be looked up, as a mount point must
	Hidden        []string // with all beneath them: ENOENT, not listed, cannot be made

	// Roots, when set, are the folders of one parent, which is the top of the mount.
	// That can always be listed and never changed, and shows nothing else.
	Roots []string

	Denials   *Recorder  // may be nil
	Approvals *Approvals // may be nil
}

// What a [Denial] names when no rule is the cause.
const (
	causeReadOnly  = "the mount is read-only"
	causeProtected = "the path is protected"
)

// Error is a refusal. It unwraps to its Errno.
type Error struct {
	Denial
	Errno syscall.Errno
}

func (e *Error) Error() string {
	if e.Errno == syscall.ENOENT {
		return e.Errno.Error()
	}
	return e.String()
}

func (e *Error) Unwrap() error { return e.Errno }

// Quiet returns a guard that gives the same verdicts, but records none and asks no approver.
func (g *Guard) Quiet() *Guard {
	quiet := *g
	quiet.Denials, quiet.Approvals = nil, nil
	return &quiet
}

func (g *Guard) refuse(errno syscall.Errno, op policy.Operation, p, rule string) error {
	d := Denial{Operation: op, Path: p, Rule: rule}
	if errno != syscall.ENOENT {
		g.Denials.Record(d)
	}
	return &Error{d, errno}
}

func (g *Guard) ask(op policy.Operation, p string) error {
	if d := g.Rules.Decide(op, p); d.Interrupts() {
		return g.approve(d)
	} else if !d.Allowed() {
		return g.refuse(syscall.EACCES, op, p, d.By.String())
	}
	return nil
}

// readable reports whether p may be read, if only with an approval.
func (g *Guard) readable(p string) bool {
	d := g.Rules.Decide(policy.Read, p)
	return d.Allowed() || d.Interrupts()
}

func (g *Guard) mayPermitBeneath(op policy.Operation, dir string) bool {
	return g.Rules.MayAllowBeneath(op, dir) || g.Rules.MayInterruptBeneath(op, dir)
}

// Hides reports whether p must seem not to exist. Ask it before touching the host.
func (g *Guard) Hides(p string) bool {
	return inAny(p, g.Hidden) || g.Roots != nil && !g.isTop(p) && !inAny(p, g.Roots)
}

func (g *Guard) isTop(p string) bool { return g.Roots != nil && p == path.Dir(g.Roots[0]) }

// Lookup judges a stat or readlink of p, or a step through it, once p is known
// to exist. That is no read: it is refused only in a folder beneath which
// nothing can be allowed. A missing path is ENOENT whatever the rules say, so
// that an attempt to make it is refused as the write that it is.
func (g *Guard) Lookup(p string) error {
	if g.Hides(p) {
		return g.refuse(syscall.ENOENT, policy.Read, p, "")
	}
	if g.readable(p) || aboveAny(p, g.Pinned) {
		return nil
	}
	dir := path.Dir(p)
	if g.mayPermitBeneath(policy.Read, dir) || (!g.ReadOnly && g.mayPermitBeneath(policy.Write, dir)) {
		return nil
	}
	return g.ask(policy.Read, p)
}

// Read judges opening p for reading, executing it, or listing it.
func (g *Guard) Read(p string) error {
	if g.Hides(p) {
		return g.refuse(syscall.ENOENT, policy.Read, p, "")
	}
	if g.isTop(p) {
		return nil
	}
	return g.ask(policy.Read, p)
}

// Shows reports whether p appears in a listing. It records nothing.
func (g *Guard) Shows(p string) bool {
	return !g.Hides(p) && (g.readable(p) || slices.Contains(g.Roots, p))
}

// Write judges a change to the content, mode or times of an existing p.
func (g *Guard) Write(p string) error {
	switch {
	case g.Hides(p):
		return g.refuse(syscall.ENOENT, policy.Write, p, "")
	case g.ReadOnly || g.isTop(p):
		return g.refuse(syscall.EROFS, policy.Write, p, causeReadOnly)
	case inAny(p, g.ReadOnlyTrees):
		return g.refuse(syscall.EROFS, policy.Write, p, causeProtected)
	}
	return g.ask(policy.Write, p)
}

// Create judges making p, or putting something new in its place. The parent
// folder's own verdict plays no part.
func (g *Guard) Create(p string, folder bool) error {
	switch hidden := g.Hides(p); {
	case hidden && g.ReadOnly:
		return g.refuse(syscall.EROFS, policy.Write, p, causeReadOnly)
	case hidden:
		return g.refuse(syscall.EACCES, policy.Write, p, causeProtected)
	case folder:
		return g.Write(p)
	}
	// A symlink in place of a parent folder would redirect a protected path.
	return g.Remove(p)
}

// Remove judges deleting p, a file or an empty folder.
func (g *Guard) Remove(p string) error {
	if err := g.Write(p); err != nil {
		return err
	}
	if aboveAny(p, g.Pinned) || aboveAny(p, g.ReadOnlyTrees) || aboveAny(p, g.Hidden) {
		return g.refuse(syscall.EBUSY, policy.Write, p, causeProtected)
	}
	return nil
}

// Link judges giving the file at from the further name to. It asks no approver, since
// the other name would outlast the run, and lead later ones past the rule.
func (g *Guard) Link(from, to string) error {
	unasked := *g
	unasked.Approvals = nil
	return unasked.move(from, to)
}

// move judges showing the file at from at to.
func (g *Guard) move(from, to string) error {
	if err := g.Write(from); err != nil {
		return err
	}
	if err := g.Create(to, false); err != nil {
		return err
	}
	if g.readable(to) {
		return g.ask(policy.Read, from)
	}
	return nil
}

// Walk calls visit with the relative path of everything beneath a folder,
// whatever the rules say of it, and follows no symlink. It stops at the first
// error, its own or visit's. A nil Walk stands for what is not a folder.
type Walk func(visit func(rel string) error) error

// Rename judges moving from, with all beneath it, onto to. It can also return
// an error of the walk's.
func (g *Guard) Rename(from, to string, beneath Walk) error {
	if err := g.Remove(from); err != nil {
		return err
	}
	if err := g.move(from, to); err != nil {
		return err
	}
	if beneath == nil || g.movesFreely(from, to) {
		return nil
	}
	return beneath(func(rel string) error { return g.move(from+"/"+rel, to+"/"+rel) })
}

// Exchange judges swapping a and b, as RENAME_EXCHANGE does.
func (g *Guard) Exchange(a, b string, beneathA, beneathB Walk) error {
	if err := g.Rename(a, b, beneathA); err != nil {
		return err
	}
	return g.Rename(b, a, beneathB)
}

// movesFreely reports whether no content could stop a folder's allowed rename.
func (g *Guard) movesFreely(from, to string) bool {
	uniform := func(op policy.Operation, dir string) bool {
		same, _ := g.Rules.Uniform(op, dir)
		return same && g.Rules.Decide(op, dir).Allowed()
	}
	return uniform(policy.Write, from) && uniform(policy.Write, to) && uniform(policy.Read, from)
}

// inAny reports whether p is one of the paths, or beneath one.
func inAny(p string, paths []string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return subpath.Within(p, other) })
}

// aboveAny reports whether p is one of the paths, or a folder above one.
func aboveAny(p string, paths []string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return subpath.Within(other, p) })
}
