package mounts

import (
	"slices"

	"skilld/internal/subpath"
	"skilld/mounts/internal/paths"
	"skilld/sandbox"
)

// Attachable reports whether the layout can be planned with no Workspace, and
// get one later from [Plan.Attach].
func (l Layout) Attachable() bool {
	return l.Dir == "" && !slices.ContainsFunc(l.Mounts, func(m Mount) bool {
		return slices.ContainsFunc(workspaceTargets[:], func(target string) bool { return subpath.Within(m.Container, target) })
	})
}

// Attach gives a workspace to a plan that was made without one and is not yet in
// use, and returns the mounts for [sandbox.Sandbox.Attach]. It reports false if
// the workspace holds something protected or cannot be examined, and so needs a plan of its own.
func (p *Plan) Attach(w Workspace) ([]sandbox.Mount, bool) {
	sources, host := w.folders(), paths.Host{}
	for i, folder := range sources {
		r := host.Resolve(folder)
		sources[i] = r.End
		if r.Fault() != nil || slices.ContainsFunc(p.guarded, func(path string) bool { return subpath.Within(path, sources[i]) }) {
			return nil, false
		}
	}
	var mounts []sandbox.Mount
	for i, target := range workspaceTargets {
		e := p.entries[target]
		e.source = sources[i]
		p.add(e)
		mounts = append(mounts, e.mount(p.budget))
	}
	return mounts, true
}
