package mounts

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"

	"skilld/internal/refusal"
	"skilld/mounts/internal/paths"
)

// holding yields each bind whose source holds a host path, with the container
// path that it has there, even if a deeper entry covers that.
func (p *Plan) holding(host string) iter.Seq2[*entry, string] {
	return func(yield func(*entry, string) bool) {
		for dir := range paths.Upwards(path.Dir(host)) {
			for _, e := range p.byHost[dir] {
				if !e.hidden && dir != host && !yield(e, paths.Rebase(host, dir, e.target)) {
					return
				}
			}
		}
	}
}

// exposed reports whether a script can write to a folder that is not skilld's.
func (p *planner) exposed() bool {
	return p.Dir != "" || slices.ContainsFunc(p.Layout.Mounts, func(m Mount) bool { return m.Writable })
}

func (p *planner) protect() error {
	// Both map a host path to whether it is a folder.
	secret, readOnly := map[string]bool{}, map[string]bool{}
	var absent []paths.Resolution
	exposed := p.exposed()
	for _, item := range p.Protected {
		if item.Host == "" || item.As != Secret && !exposed {
			continue
		}
		r := p.resolve(item.Host)
		p.toPin = append(p.toPin, r.Visited...)
		switch {
		case p.fault != nil:
			return p.fault
		case errors.Is(r.Err, fs.ErrPermission):
			// A script that owns the closed folder could open it.
			secret[path.Dir(r.Failed)] = true
		case r.Err != nil && !item.Optional:
			absent = append(absent, r)
		case r.Err != nil:
		case item.As == Secret:
			secret[r.End] = r.Dir
		case item.As == ReadOnly:
			readOnly[r.End] = r.Dir
		}
	}
	if exposed {
		for _, s := range p.Skills {
			readOnly[s.Host] = true
			p.toPin = slices.AppendSeq(p.toPin, paths.Upwards(s.Host))
		}
		for _, s := range p.PluginFiles {
			readOnly[s.Host] = s.Dir
			p.toPin = slices.AppendSeq(p.toPin, paths.Upwards(s.Host))
		}
	}
	if err := p.protectMountsInside(secret, readOnly); err != nil {
		return err
	}
	maps.Copy(secret, p.invisible)
	p.overmount(secret, true)
	p.overmount(readOnly, false)
	p.guarded = slices.AppendSeq(slices.AppendSeq(p.guarded, maps.Keys(secret)), maps.Keys(readOnly))
	for _, r := range absent {
		p.guarded = append(p.guarded, r.Failed)
	}
	return p.checkAbsent(absent)
}

// protectMountsInside deals with the mounts that lie inside a protected path.
func (p *planner) protectMountsInside(secret, readOnly map[string]bool) error {
	visible := map[string]bool{}
	for _, s := range p.Skills {
		if s.Visible {
			visible[s.Host] = true
		}
	}
	for _, e := range p.sorted() {
		if e.role == workspaceRole {
			continue
		}
		inVisible := false // the nearest skill decides
		for dir := range paths.Upwards(e.source) {
			if _, ok := secret[dir]; ok {
				return refusal.Forbidden.Errorf("protected_path", "cannot mount %q at %q: %q is private to skilld", e.source, e.target, dir)
			}
			if _, ok := readOnly[dir]; ok && e.writable {
				e.writable, e.protected = false, true
			}
			inVisible = inVisible || visible[dir]
			e.hidden = e.hidden || p.invisible[dir] && !inVisible
		}
		if e.hidden && e.target == WorkspaceDir {
			return refusal.Forbidden.Errorf("protected_path", "the working folder %q lies in a skill that is disabled or not allowed", p.Dir)
		}
	}
	return nil
}

// overmount hides host paths, or makes them read-only, wherever a mount shows them.
// A guard also learns of those that a deeper mount covers: the kernel drops a
// mount that lies on FUSE when a lookup of its mount point fails.
func (p *planner) overmount(hosts map[string]bool, hide bool) {
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		for e, container := range p.holding(host) {
			top := p.cover(container)
			covered := top.role == overmountRole && top.enforcer == e.enforcer
			if covered || top.target == container && hide || !hide && !e.writable {
				continue
			}
			if hide {
				e.guard.Hidden = append(e.guard.Hidden, container)
			} else {
				e.guard.ReadOnlyTrees = append(e.guard.ReadOnlyTrees, container)
			}
			if top == e {
				p.add(&entry{
					source: host, target: container, role: overmountRole, dir: hosts[host],
					hidden: hide, protected: true, governed: e.governed, enforcer: e.enforcer,
				})
			}
		}
	}
}

// checkAbsent refuses a plan in which a script could create a protected path:
// a mount can cover only what exists.
func (p *planner) checkAbsent(absent []paths.Resolution) error {
	for _, r := range absent {
		for e, container := range p.holding(r.Failed) {
			if e.writable && p.cover(container) == e {
				return refusal.Conflict.Errorf("protected_path_missing",
					"%q does not exist, and a script could create it through the writable mount at %q; create it, or move it out of %q",
					r.End, e.target, e.source)
			}
		}
	}
	return nil
}

// pin holds each name on the way to a protected path, a mount's source or a
// mount point, wherever a script could otherwise move it.
func (p *planner) pin() error {
	done := map[string]bool{}
	for _, host := range p.toPin {
		if done[host] {
			continue
		}
		done[host], p.guarded = true, append(p.guarded, host)
		for e, container := range p.holding(host) {
			top := p.cover(container)
			if !e.writable || top.role == overmountRole {
				continue
			}
			e.guard.Pinned = append(e.guard.Pinned, container)
			if top == e {
				p.pins[container] = host
			}
		}
	}
	return nil
}
