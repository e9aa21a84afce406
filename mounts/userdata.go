package mounts

import (
	"os"
	"path"
	"slices"
	"strings"

	"skilld/internal/subpath"
	"skilld/mounts/internal/gate"
	"skilld/mounts/internal/guard"
	"skilld/policy"
	"skilld/sandbox"
)

// A rename or hard link cannot cross mounts, so the working folder, uploads and
// outputs share one: the folder that holds them, at [UserData]. Each keeps its own
// entry and guard in the plan, and one that needs other treatment, such as
// [Layout.Dir] or a read-only one, is mounted on top.
//
// A mount point would pin the three, but it would also end the sharing. The gate
// keeps them in place. On a plain mount only their parent's mode does, which a
// script can change. So their host paths are never resolved, and nothing whose
// safety rests on a pin lies in a shared mount.

var userDataTargets = workspaceTargets[:3:3]

// checkSharing sets p.mayShare. It comes before mount points are added to p.toPin.
func (p *planner) checkSharing() error {
	source := p.Workspace.UserData
	// Such a mount would need a mount point in the parent, or would lie under it.
	beside := func(m Mount) bool {
		inside := func(target string) bool { return subpath.Within(m.Container, target) }
		return overlap(m.Container, UserData) && !slices.ContainsFunc(userDataTargets, inside)
	}
	protected := func(host string) bool { return source != "" && subpath.Within(host, p.userData) }
	p.mayShare = p.ShareUserData && (source != "" || p.Workspace == Workspace{}) &&
		!slices.ContainsFunc(p.Layout.Mounts, beside) && !slices.ContainsFunc(slices.Concat(p.toPin, p.guarded), protected)
	return nil
}

// share chooses the folders that share a mount, once each has its enforcer. They
// are those that a script can write to. If one of them needs the gate, all get it.
func (p *planner) share() error {
	var folders []*entry
	var gated *enforcer
	for _, target := range userDataTargets {
		e := p.entries[target]
		if !p.mayShare || e.role != workspaceRole || e.writesDenied ||
			e.gated && !p.Rules.MayAllowBeneath(policy.Write, target) && !p.Rules.MayInterruptBeneath(policy.Write, target) {
			continue
		}
		// Moving the folder aside would leave the path of a mount in it unguarded.
		if !e.gated && len(e.nested) > 0 && !p.allowsAllIn(target) {
			continue
		}
		if folders = append(folders, e); e.gated && gated == nil {
			gated = e.enforcer
		}
	}
	if len(folders) < 2 || mayBeBypassed(folders, p.userData) {
		return nil
	}
	// On a plain mount nothing would keep a script to the rules beside the folders.
	if gated == nil && !p.allowsAllIn(UserData, userDataTargets...) {
		return nil
	}
	p.shared = folders
	for _, e := range folders {
		if gated != nil && !e.gated {
			e.gated, e.by = true, gated.by
		}
	}
	return nil
}

// mayBeBypassed reports whether a folder that is mounted on top of the shared ones
// could also be reached through them, since the volume ignores letter case.
func mayBeBypassed(shared []*entry, userData string) bool {
	if len(shared) == len(userDataTargets) || userData == "" {
		return false
	}
	parent, name := path.Split(userData)
	if strings.ToUpper(name) == name {
		return false
	}
	_, err := os.Lstat(parent + strings.ToUpper(name))
	return err == nil
}

func (p *planner) allowsAllIn(dir string, except ...string) bool {
	allows := func(op policy.Operation) bool {
		uniform, _ := p.Rules.Uniform(op, dir, except...)
		return uniform && p.Rules.Decide(op, dir).Allowed()
	}
	return allows(policy.Read) && allows(policy.Write)
}

// sharedMount returns the mount of p.shared.
func (p *Plan) sharedMount() sandbox.Mount {
	view := func() sandbox.View {
		first := p.shared[0]
		g := &guard.Guard{Rules: first.guard.Rules, Denials: &p.denials, Approvals: &p.approvals, Roots: userDataTargets, Pinned: userDataTargets}
		for _, e := range p.shared {
			g.Pinned = slices.Concat(g.Pinned, e.guard.Pinned)
		}
		return &gate.Gate{Source: p.userData, Target: UserData, Guard: g, Budget: p.budget}
	}
	m := sandbox.Mount{Source: p.userData, Target: UserData, Writable: true}
	if p.shared[0].gated {
		m.View = view()
	} else {
		m.Fallback = view
	}
	return m
}

// sources returns the host path of each of a workspace's folders, given how to
// resolve one. A script can put a symlink in place of those in w.UserData.
func (w Workspace) sources(resolve func(string) string) (userData string, folders []string) {
	if w.UserData != "" {
		userData = resolve(w.UserData)
	}
	folders = w.folders()
	for i, folder := range folders {
		if userData != "" && i < len(userDataTargets) {
			folders[i] = path.Join(userData, path.Base(userDataTargets[i]))
		} else if folder != "" {
			folders[i] = resolve(folder)
		}
	}
	return userData, folders
}
